"""Bedrock's Converse. A model whose id names Claude follows Claude's rules."""

import json
import re

from tests.support.fakes import claude
from tests.support.fakes.frames import aws_frame
from tests.support.fakes.script import Call, Text
from tests.support.fakes.seen import Refusal, listed, only, require

ROUTE = r"/model/(?P<model>[^/]+)/converse(?P<stream>-stream)?$"
STREAM_TYPE = "application/vnd.amazon.eventstream"
CALL_PREFIX = "tooluse_"

_FIELDS = """messages system inferenceConfig toolConfig guardrailConfig additionalModelRequestFields promptVariables
additionalModelResponseFieldPaths requestMetadata performanceConfig serviceTier outputConfig"""
_CLAUDE_FIELDS = "thinking output_config anthropic_beta top_k context_management tool_choice"
_STOPS = {"end": "end_turn", "tools": "tool_use", "length": "max_tokens", "filter": "content_filtered"}
_MALFORMED = "Malformed input request: extraneous key [{}] is not permitted, please reformat your input and try again."


def _own_fields(seen):
    return seen.body.get("additionalModelRequestFields") or {}


def read(seen, rules):
    body, fields = seen.body, _own_fields(seen)
    seen.cap, seen.stops = seen.at("inferenceConfig.maxTokens"), seen.at("inferenceConfig.stopSequences") or []
    seen.schema = _schema(seen)
    choice = seen.at("toolConfig.toolChoice") or {}
    seen.forced = "any" if "any" in choice else seen.at("toolConfig.toolChoice.tool.name")
    seen.level = fields.get("reasoning_effort") or seen.at("additionalModelRequestFields.reasoning.effort")
    claude.read_effort(seen, fields)
    for spec in (tool["toolSpec"] for tool in seen.at("toolConfig.tools") or [] if "cachePoint" not in tool):
        _check_name(spec["name"], "toolSpec.name")
        require(spec.get("description") != "", "Value at 'toolSpec.description' must have length at least 1")
        seen.tools[spec["name"]] = spec["inputSchema"]["json"]
    for block in body.get("system") or []:
        _read_block(seen, "system", block, (-1, 0))
    for number, message in enumerate(body["messages"]):
        wording = "A conversation must alternate between user and assistant roles. Make sure the conversation "
        wording += "alternates between user and assistant roles and try again."
        wording = wording if number else "A conversation must start with a user message."
        require(message["role"] == ("user", "assistant")[number % 2], wording)
        require(message["content"], f"The content field in the Message object at messages.{number} is empty.")
        for index, block in enumerate(message["content"]):
            _read_block(seen, message["role"], block, (number, index))

    only(body, _FIELDS, _MALFORMED)
    only(body.get("inferenceConfig") or {}, "maxTokens temperature topP stopSequences", _MALFORMED)
    wording = "The toolConfig field must be defined when using toolUse and toolResult content blocks."
    require(seen.tools or not seen.of("call"), wording)
    names = [piece.name for piece in seen.of("document")]
    require(len(names) == len(set(names)), "Messages can't contain duplicate document names.")
    claude.check_pairing(seen)


def _schema(seen):
    text = seen.at("outputConfig.textFormat.structure.jsonSchema.schema")
    return json.loads(text) if text else seen.at("additionalModelRequestFields.output_config.format.schema")


def _check_name(name, place):
    wording = f"Value '{name}' at '{place}' failed to satisfy constraint: Member must satisfy [a-zA-Z0-9_-]{{1,64}}"
    require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), wording)


def _read_block(seen, role, block, place):
    ((kind, value),) = block.items()
    match kind:
        case "text":
            wording = "The text field in the ContentBlock object at messages.{}.content.{} is blank.".format(*place)
            require(value.strip(), wording)
            seen.add(role, "text", value, place=place)
        case "image":
            require(value["format"] in ("png", "jpeg", "gif", "webp"), "The image format is not supported.")
            seen.add(role, "image", value["source"]["bytes"], place=place)
        case "document":
            wording = "The document file name can only contain alphanumeric characters, whitespace characters, "
            require(re.fullmatch(r"[A-Za-z0-9 ()\[\]-]+", value["name"]), wording + "hyphens, and brackets.")
            require(value["format"].isalpha(), "The document format is not supported.")
            seen.add(role, "document", value["source"]["bytes"], name=value["name"], place=place)
        case "reasoningContent" if "redactedContent" in value:
            seen.add(role, "thinking", "", name="redacted", signature=value["redactedContent"], place=place)
        case "reasoningContent":
            inner = value["reasoningText"]
            seen.add(role, "thinking", inner["text"], signature=inner.get("signature"), place=place)
        case "toolUse":
            pattern = "[a-zA-Z0-9_-]{1,64}" if "claude" in seen.model else "[a-zA-Z0-9_.:-]{1,64}"
            require(re.fullmatch(pattern, value["toolUseId"]), f"toolUse.toolUseId: String should match {pattern}")
            require(isinstance(value["input"], dict), "The format of the value at toolUse.input is invalid.")
            seen.add(role, "call", value["input"], id=value["toolUseId"], name=value["name"], place=place)
        case "toolResult":
            text = "".join(each.get("text", "") for each in value["content"])
            seen.add(role, "result", text, id=value["toolUseId"], place=place)
            for image in (each["image"] for each in value["content"] if "image" in each):
                seen.add(role, "image", image["source"]["bytes"], id=value["toolUseId"], place=place)
        case _:
            require(kind == "cachePoint" and value["type"] == "default", _MALFORMED.format(kind))


def check(seen, rules, ledger):
    try:
        _check_model(seen, rules, ledger, _own_fields(seen))
    except Refusal as refusal:
        raise Refusal(f"The model returned the following errors: {refusal.message}") from None


def _check_model(seen, rules, ledger, fields):
    for key in rules.refuses:
        require(key not in fields, f"{key}: Extra inputs are not permitted")
    require(rules.past != "refuse" or not seen.of("thinking"), "User messages cannot contain reasoning content.")
    if "claude" not in seen.model:
        if seen.level and rules.levels is not None:
            require(rules.levels, "reasoning_effort: Extra inputs are not permitted")
            require(seen.level in rules.levels, f"reasoning_effort: Input should be {listed(rules.levels, 'or')}")
        return
    if not rules.any_field:
        only(fields, _CLAUDE_FIELDS, "{}: Extra inputs are not permitted")
    config = seen.body.get("inferenceConfig") or {}
    sampling = fields | {"temperature": config.get("temperature", 1), "top_p": config.get("topP", 1)}
    claude.check_effort(seen, rules, fields, sampling, ",".join(fields.get("anthropic_beta", [])))
    claude.check_past(seen, rules, ledger, fields)


def error(refusal):
    return {"message": refusal.message}


def error_frame(refusal):
    headers = {":exception-type": "serviceUnavailableException", ":message-type": "exception"}
    return aws_frame(headers | {":content-type": "application/json"}, error(refusal))


def _block(seen, part, rules):
    """A block whole, and its deltas."""
    if isinstance(part, Text):
        return {"text": part.text}, [{"text": chunk} for chunk in part.chunks]
    if isinstance(part, Call):
        deltas = [{"toolUse": {"input": chunk}} for chunk in (part.chunks if part.arguments else [""])]
        return {"toolUse": {"toolUseId": part.id, "name": part.name, "input": part.arguments}}, deltas
    if part.redacted:
        block = {"reasoningContent": {"redactedContent": part.signature}}
        return block, [block]
    chunks = claude.shown_chunks(part, rules, _own_fields(seen))
    signature = {"signature": part.signature} if "claude" in seen.model else {}
    deltas = [{"reasoningContent": inner} for inner in [*({"text": chunk} for chunk in chunks), signature] if inner]
    return {"reasoningContent": {"reasoningText": {"text": "".join(chunks), **signature}}}, deltas


def _metadata(usage):
    counts = {
        "inputTokens": usage.input - usage.cached,
        "cacheReadInputTokens": usage.cached,
        "cacheWriteInputTokens": 0,
        "outputTokens": usage.output,
        "totalTokens": usage.input + usage.output,
    }
    return {"usage": counts, "metrics": {"latencyMs": 1}}


def whole(seen, reply, rules):
    message = {"role": "assistant", "content": [_block(seen, part, rules)[0] for part in reply.parts]}
    return {"output": {"message": message}, "stopReason": _STOPS[reply.stop], **_metadata(reply.usage)}


def frames(seen, reply, rules):
    def event(kind, **payload):
        headers = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
        return aws_frame(headers, payload | {"p": "abcdefgh"})

    yield event("messageStart", role="assistant")
    for index, part in enumerate(reply.parts):
        if isinstance(part, Call):
            start = {"toolUse": {"toolUseId": part.id, "name": part.name}}
            yield event("contentBlockStart", contentBlockIndex=index, start=start)
        for delta in _block(seen, part, rules)[1]:
            yield event("contentBlockDelta", contentBlockIndex=index, delta=delta)
        yield event("contentBlockStop", contentBlockIndex=index)
    yield event("messageStop", stopReason=_STOPS[reply.stop])
    yield event("metadata", **_metadata(reply.usage))
