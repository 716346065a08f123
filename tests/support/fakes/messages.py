"""Anthropic's Messages."""

import re

from tests.support.fakes import claude
from tests.support.fakes.frames import sse
from tests.support.fakes.ledger import fresh_id
from tests.support.fakes.script import Call, Text
from tests.support.fakes.seen import only, require

ROUTE = r"/v1/messages(/count_tokens)?$"
STREAM_TYPE = "text/event-stream"
CALL_PREFIX = "toolu_"

_COUNT_FIELDS = "model messages system tools tool_choice thinking output_config cache_control context_management"
_FIELDS = f"""{_COUNT_FIELDS} max_tokens stream metadata stop_sequences temperature top_p top_k service_tier container
inference_geo mcp_servers speed safeguards"""
_BLOCK_FIELDS = {
    "text": "text citations cache_control",
    "image": "source cache_control",
    "document": "source title context citations cache_control",
    "thinking": "thinking signature",
    "redacted_thinking": "data",
    "tool_use": "id name input caller cache_control",
    "tool_result": "tool_use_id content is_error cache_control",
}
_STOPS = {"end": "end_turn", "tools": "tool_use", "length": "max_tokens", "filter": "refusal"}
_ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error", 404: "not_found_error"}
_EXTRA = "{}: Extra inputs are not permitted"


def _counts(seen):
    return seen.path.endswith("/count_tokens")


def _betas(seen):
    return ",".join(seen.headers.getall("anthropic-beta", []))


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def read(seen, rules):
    body = seen.body
    seen.cap, seen.stops = body.get("max_tokens"), body.get("stop_sequences") or []
    seen.schema = seen.at("output_config.format.schema")
    seen.forced = "any" if seen.at("tool_choice.type") == "any" else seen.at("tool_choice.name")
    for number, tool in enumerate(body.get("tools") or []):
        if tool.get("type", "custom") == "custom":
            wording = f"tools.{number}.custom.name: String should match pattern '^[a-zA-Z0-9_-]{{1,128}}$'"
            require(re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", tool["name"]), wording)
            wording = f"tools.{number}.custom.input_schema.type: Input should be 'object'"
            require(tool["input_schema"].get("type") == "object", wording)
            require(tool["name"] not in seen.tools, "tools: Tool names must be unique.")
            seen.tools[tool["name"]] = tool["input_schema"]
    for block in _blocks(body.get("system") or []):
        _read_block(seen, rules, "system", block, (-1, 0))
    require(body["messages"], "messages: at least one message is required")
    for number, message in enumerate(body["messages"]):
        _read_message(seen, rules, message, number)
    claude.read_effort(seen, body)

    if not rules.any_field:
        only(body, _COUNT_FIELDS if _counts(seen) else _FIELDS, _EXTRA)
    require(_counts(seen) or isinstance(seen.cap, int), "max_tokens: Field required")
    require(seen.tools or not seen.forced, "tool_choice: tools must be given to force one")
    marks = seen.raw.count(b'"cache_control"')
    require(marks <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {marks}.")
    claude.check_pairing(seen)


def _read_message(seen, rules, message, number):
    role = message["role"]
    entry = role == "system" and re.search("mid-conversation-output-config|per-turn-control", _betas(seen))
    if not rules.any_field:
        only(message, "role content output_config" if entry else "role content", f"messages.{number}.{_EXTRA}")
    wording = 'messages: Unexpected role "system". The Messages API accepts a top-level `system` parameter, not '
    takes_system = rules.per_message or "claude-code" in _betas(seen)
    require(role in ("user", "assistant") or takes_system, wording + '"system" as an input message role.')
    if "output_config" in message:
        wording = "output_config.effort requires a model that supports per-turn effort; this model does not"
        require(rules.per_message, wording)
        seen.level = message["output_config"].get("effort")
    wording = f"messages.{number}: all messages must have non-empty content except for the optional final assistant"
    require(message["content"] or role == "system", wording + " message")
    for index, block in enumerate(_blocks(message["content"])):
        _read_block(seen, rules, role, block, (number, index))


def _read_block(seen, rules, role, block, place):
    kind, where = block["type"], "messages.{}.content.{}".format(*place)
    if not rules.any_field:
        require(kind in _BLOCK_FIELDS, f"{where}: Input tag '{kind}' found using 'type' does not match any tag")
        only(block, f"type {_BLOCK_FIELDS[kind]}", f"{where}.{kind}.{_EXTRA}")
    match kind:
        case "text":
            require(block["text"].strip(), "messages: text content blocks must contain non-whitespace text")
            seen.add(role, "text", block["text"], place=place)
        case "image" | "document":
            source = block["source"]
            require(source["type"] == "url" or "/" in source["media_type"], f"{where}.source.media_type: invalid")
            seen.add(role, kind, source["url" if source["type"] == "url" else "data"], place=place)
        case "thinking":
            require("signature" in block, f"{where}.thinking.signature: Field required")
            seen.add(role, "thinking", block["thinking"], signature=block["signature"], place=place)
        case "redacted_thinking":
            seen.add(role, "thinking", "", name="redacted", signature=block["data"], place=place)
        case "tool_use":
            wording = f"{where}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
            require(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), wording)
            require(isinstance(block["input"], dict), f"{where}.tool_use.input: Input should be a valid dictionary")
            seen.add(role, "call", block["input"], id=block["id"], name=block["name"], place=place)
        case "tool_result":
            inner = _blocks(block.get("content") or [])
            seen.add(role, "result", "".join(b.get("text", "") for b in inner), id=block["tool_use_id"], place=place)
            for image in (each for each in inner if each["type"] == "image"):
                seen.add(role, "image", image["source"].get("data"), id=block["tool_use_id"], place=place)


def check(seen, rules, ledger):
    body, version = seen.body, seen.headers.get("anthropic-version")
    require(version, "anthropic-version: header is required")
    for key in (*rules.refuses, *(("temperature", "top_p", "top_k") if version >= "2026-10-21" else ())):
        require(key not in body, _EXTRA.format(key))
    require(0 <= body.get("temperature", 1) <= 1, "temperature: range: 0..1")
    claude.check_effort(seen, rules, body, body, _betas(seen))
    clears = any(edit["type"].startswith("clear_thinking") for edit in seen.at("context_management.edits") or [])
    wording = "`clear_thinking_20251015` strategy requires `thinking` to be enabled or adaptive"
    require(not clears or seen.thinking_under(rules), wording)
    claude.check_past(seen, rules, ledger, body)


def error(refusal):
    kind = _ERROR_TYPES.get(refusal.status, "overloaded_error" if refusal.status == 503 else "api_error")
    return {"type": "error", "error": {"type": kind, "message": refusal.message}}


def error_frame(refusal):
    return sse(error(refusal), "error")


def _block(seen, part, rules):
    """A block whole, as it starts, and its deltas."""
    if isinstance(part, Text):
        deltas = [{"type": "text_delta", "text": chunk} for chunk in part.chunks]
        return {"type": "text", "text": part.text}, {"text": ""}, deltas
    if isinstance(part, Call):
        chunks = ["", *(part.chunks if part.arguments else [])]
        deltas = [{"type": "input_json_delta", "partial_json": chunk} for chunk in chunks]
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}, {"input": {}}, deltas
    if part.redacted:
        return {"type": "redacted_thinking", "data": part.signature}, {}, []
    chunks = claude.shown_chunks(part, rules, seen.body)
    deltas = [{"type": "thinking_delta", "thinking": chunk} for chunk in chunks]
    deltas.append({"type": "signature_delta", "signature": part.signature})
    block = {"type": "thinking", "thinking": "".join(chunks), "signature": part.signature}
    return block, {"thinking": "", "signature": ""}, deltas


def whole(seen, reply, rules):
    usage = reply.usage
    if _counts(seen):
        return {"input_tokens": usage.input}
    return {
        "id": fresh_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": seen.model,
        "content": [_block(seen, part, rules)[0] for part in reply.parts],
        "stop_reason": _STOPS[reply.stop],
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.input - usage.cached,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": usage.cached,
            "output_tokens": usage.output,
            **({} if usage.thinking is None else {"output_tokens_details": {"thinking_tokens": usage.thinking}}),
        },
    }


def frames(seen, reply, rules):
    def event(kind, **data):
        return sse({"type": kind, **data}, kind)

    message = whole(seen, reply, rules)
    inputs = {key: count for key, count in message["usage"].items() if "input" in key}
    outputs = {key: count for key, count in message["usage"].items() if "output" in key}
    started = {"content": [], "stop_reason": None, "usage": inputs | {"output_tokens": 1}}
    yield event("message_start", message=message | started)
    yield event("ping")
    for index, part in enumerate(reply.parts):
        block, emptied, deltas = _block(seen, part, rules)
        yield event("content_block_start", index=index, content_block=block | emptied)
        yield from (event("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield event("content_block_stop", index=index)
    yield event("message_delta", delta={"stop_reason": message["stop_reason"], "stop_sequence": None}, usage=outputs)
    yield event("message_stop")
