"""Recorded exchanges: how to play one, and what it says, read in a way that shares no code with ponder."""

import base64
import json
import re
from urllib.parse import unquote, urlsplit

from botocore.eventstream import EventStreamBuffer

from tests.support.clients import events_of
from tests.support.fakes import DIALECTS, Call, Raw, Reply, Usage

_PROVIDER_TYPES = {
    "anthropic.com": "anthropic",
    "azure.com": "azure",
    "bedrock-runtime": "bedrock",
    "cerebras.ai": "cerebras",
    "deepseek.com": "deepseek",
    "googleapis.com": "google",
    "groq.com": "groq",
    "mistral.ai": "mistral",
    "openai.com": "openai",
    "openrouter.ai": "openrouter",
    "z.ai": "zai",
}


def recorded_providers(fake):
    """A provider of each recorded type, in each dialect that it was recorded in."""
    usual = {"anthropic": ["messages"], "bedrock": ["converse"], "google": ["gemini"]}
    return {
        f"{kind}-{dialect}": fake.provider(dialect, f"{kind}-{dialect}", type=kind, dialect=dialect)
        for kind in (*_PROVIDER_TYPES.values(), "openai-compatible")
        for dialect in usual.get(kind, ["chat", "responses"])
    }


def dialect_of(exchange):
    path = urlsplit(exchange["url"]).path
    return next((name for name, dialect in DIALECTS.items() if re.search(dialect.ROUTE, path)), None)


def model_of(exchange):
    """As a client of the gateway names it."""
    url, dialect = urlsplit(exchange["url"]), dialect_of(exchange)
    kind = next((kind for host, kind in _PROVIDER_TYPES.items() if host in url.netloc), "openai-compatible")
    in_path = re.search(DIALECTS[dialect].ROUTE, url.path).groupdict().get("model")
    return f"{kind}-{dialect}/{unquote(in_path) if in_path else exchange['request']['model']}"


def is_streamed(exchange):
    return isinstance(exchange["response"], str)


def played(exchange):
    """The response as it came; a stream in pieces that end anywhere."""
    if not is_streamed(exchange):
        return Raw(exchange["response"], exchange["status"])
    stream = _stream_bytes(exchange)
    return Raw([stream[at : at + 997] for at in range(0, len(stream), 997)], 200, exchange["content_type"])


def payloads(exchange):
    """The JSON of each frame, or of the one body."""
    if not is_streamed(exchange):
        return [exchange["response"]]
    if dialect_of(exchange) != "converse":
        return events_of(_stream_bytes(exchange))
    frames = EventStreamBuffer()
    frames.add_data(_stream_bytes(exchange))
    return [json.loads(frame.payload) for frame in frames]


def said_in(exchange):
    readers = {"chat": _chat, "responses": _responses, "messages": _messages, "gemini": _gemini, "converse": _converse}
    reply = readers[dialect_of(exchange)](payloads(exchange))
    if inline := re.fullmatch(r"\s*<think>(.*?)</think>\s*(.*)", reply.text, re.DOTALL):
        reply.thinking, reply.text = inline.groups()
    return reply


def values_of(key, tree):
    """Every value under this key, at any depth, in order."""
    if isinstance(tree, dict):
        return [found for name, value in tree.items() for found in ([value] if name == key else values_of(key, value))]
    return [found for value in tree for found in values_of(key, value)] if isinstance(tree, list) else []


def _stream_bytes(exchange):
    response = exchange["response"]
    return base64.b64decode(response) if dialect_of(exchange) == "converse" else response.encode()


def _joined(holders, key):
    return "".join(value for holder in holders if isinstance(value := holder.get(key), str))


def _last_counts(frames, key):
    return {name: count for usage in values_of(key, frames) if usage for name, count in usage.items()}


def _chat(frames):
    messages = [choice.get("delta") or choice.get("message") or {} for each in frames for choice in each["choices"]]
    parts = [part for each in messages if isinstance(each.get("content"), list) for part in each["content"]]
    thinking = _joined(messages, "reasoning_content") or _joined(messages, "reasoning")
    thinking = thinking or "".join(
        values_of("text", values_of("thinking", parts) + values_of("reasoning_details", messages))
    )
    fragments = [fragment for each in messages for fragment in each.get("tool_calls") or []]
    calls = [Call(each["function"]["name"], json.loads(each["function"]["arguments"])) for each in fragments]
    usage = _last_counts(frames, "usage")
    counts = Usage(
        usage["prompt_tokens"],
        usage["completion_tokens"],
        (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
        (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
    )
    return Reply(_joined(messages, "content") + _joined(parts, "text"), thinking, calls, counts)


def _responses(frames):
    response = frames[-1].get("response", frames[-1])
    items, usage = response["output"], response["usage"]
    text, thinking = (
        "".join(values_of("text", [item for item in items if item["type"] == kind]))
        for kind in ("message", "reasoning")
    )
    calls = [Call(item["name"], json.loads(item["arguments"])) for item in items if item["type"] == "function_call"]
    thought, cached = values_of("reasoning_tokens", usage) or [None], values_of("cached_tokens", usage) or [0]
    return Reply(text, thinking, calls, Usage(usage["input_tokens"], usage["output_tokens"], thought[0], cached[0]))


def _messages(frames):
    blocks = frames[0].get("content") or values_of("delta", frames)
    calls = [Call(block["name"], block["input"]) for block in blocks if block.get("type") == "tool_use"]
    usage = _last_counts(frames, "usage")
    cached, thought = usage["cache_read_input_tokens"], values_of("thinking_tokens", usage) or [None]
    read = usage["input_tokens"] + cached + usage["cache_creation_input_tokens"]
    counts = Usage(read, usage["output_tokens"], thought[0], cached)
    return Reply(_joined(blocks, "text"), _joined(blocks, "thinking"), calls, counts)


def _gemini(frames):
    parts = [part for parts in values_of("parts", frames) for part in parts]
    text, thinking = (
        _joined([p for p in parts if p.get("thought", False) == is_thought], "text") for is_thought in (0, 1)
    )
    calls = [Call(call["name"], call["args"]) for call in values_of("functionCall", parts)]
    usage = _last_counts(frames, "usageMetadata")
    thought = usage.get("thoughtsTokenCount")
    return Reply(
        text, thinking, calls, Usage(usage["promptTokenCount"], usage["candidatesTokenCount"] + (thought or 0), thought)
    )


def _converse(frames):
    blocks = values_of("delta", frames) or frames[0]["output"]["message"]["content"]
    thinking = "".join(values_of("text", values_of("reasoningContent", blocks)))
    calls = [Call(call["name"], call["input"]) for call in values_of("toolUse", blocks)]
    usage = _last_counts(frames, "usage")
    return Reply(_joined(blocks, "text"), thinking, calls, Usage(usage["inputTokens"], usage["outputTokens"]))
