"""The neutral form to a Converse request."""

from ponder.core.messages import Message, Request, Text, Tool
from ponder.core.paths import JsonObject
from ponder.core.receipt import Notes
from ponder.core.target import Target
from ponder.wire.converse.encode_content import ContentEncoder
from ponder.wire.jsontext import dumps
from ponder.wire.narrowing import json_mode_instruction, note_fields_unsent, temperature_up_to_one
from ponder.wire.turns import alternating, with_trimmed_prefill


def encode_request(request: Request, target: Target, notes: Notes) -> JsonObject:
    note_fields_unsent(request, notes, "top_k", "user", "cache_key", "parallel_tools")
    system, turns = alternating(request.messages, target.origin)
    if turns and turns[0].role == "assistant":
        notes.add("opening_added", "a user message was put first: this provider refuses any other opening")
        turns.insert(0, Message("user", (Text("(The conversation begins.)"),)))
    content = ContentEncoder(target, notes)
    inference = {
        "maxTokens": request.max_tokens,
        "temperature": temperature_up_to_one(request, notes),
        "topP": request.top_p,
        "stopSequences": [sequence for sequence in request.stop if sequence] or None,
    }
    sections = {
        "system": content.blocks(Message("system", (*system, *json_mode_instruction(request, notes)))),
        "toolConfig": _tool_config(request, turns, content, notes),
        "inferenceConfig": {name: value for name, value in inference.items() if value is not None},
        "outputConfig": _output_config(request),
    }
    messages = [{"role": turn.role, "content": content.blocks(turn)} for turn in with_trimmed_prefill(turns)]
    return {name: section for name, section in sections.items() if section} | {"messages": messages}


def _tool_config(request: Request, turns: list[Message], content: ContentEncoder, notes: Notes) -> JsonObject | None:
    """Converse has no `none`, and refuses a history that has tool blocks unless the request has tools."""
    called = dict.fromkeys(call.name for turn in turns for call in turn.calls)
    choice = request.tool_choice
    if not request.tools or (choice and choice.mode == "none"):
        if not called:
            return None
        notes.add("tools_declared", "tools stay on offer: this provider refuses past tool calls without them")
    tools = request.tools or [Tool(name, "No longer available. Do not call it.", {}) for name in called]
    config: JsonObject = {"tools": [entry for tool in tools for entry in (_spec(tool), *content.mark(tool.cache))]}
    if request.tools and choice and choice.mode == "required":
        config["toolChoice"] = {"tool": {"name": choice.name}} if choice.name else {"any": {}}
    return config


def _spec(tool: Tool) -> JsonObject:
    spec: JsonObject = {"name": tool.name, "inputSchema": {"json": {"type": "object", **tool.parameters}}}
    if tool.description:
        spec["description"] = tool.description
    if tool.strict:
        spec["strict"] = True
    return {"toolSpec": spec}


def _output_config(request: Request) -> JsonObject | None:
    wanted = request.output_format
    if wanted is None or wanted.schema is None:
        return None
    schema = {"schema": dumps(wanted.schema).decode(), "name": wanted.name or "reply"}
    return {"textFormat": {"type": "json_schema", "structure": {"jsonSchema": schema}}}
