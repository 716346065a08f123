"""A client's content blocks to neutral parts."""

import base64
from typing import cast

from ponder.core.errors import InvalidArgument, quoted
from ponder.core.messages import Document, Image, Message, Part, Role, Text, Thinking, ToolCall, ToolResult
from ponder.core.paths import JsonObject
from ponder.core.receipt import Notes
from ponder.wire.fields import note_dropped, one_of, optional, placed_objects, required
from ponder.wire.jsontext import dumps
from ponder.wire.messages.thinking import slot_of
from ponder.wire.past import Past

_USER_TYPES = ("text", "image", "document", "search_result", "tool_result")


class ContentDecoder:
    """Also collects the changes that a history makes to the list of tools."""

    def __init__(self, past: Past, notes: Notes) -> None:
        self._past = past
        self._notes = notes
        self.added_tools: list[tuple[JsonObject, str]] = []
        self.removed_tools: set[str] = set()

    def message(self, message: JsonObject, place: str) -> Message:
        role = cast(Role, one_of(message, "role", ("user", "assistant", "system"), place))
        if role == "user" and message.get("content") is None:
            raise InvalidArgument(f"{place}.content: expected a string or a list, but it is missing.")
        return Message(role, self.parts(message, "content", place, role))

    def parts(self, source: JsonObject, key: str, place: str, role: Role) -> tuple[Part, ...]:
        parts = (self._part(block, at, role) for block, at in _blocks(source, key, place))
        return tuple(part for part in parts if part is not None)

    def _part(self, block: JsonObject, place: str, role: Role) -> Part | None:
        match role, required(block, "type", str, place):
            case "assistant", "thinking" | "redacted_thinking":
                return Thinking(optional(block, "thinking", str, place) or "", self._past.open(slot_of(block)))
            case "assistant", "tool_use":
                call_id, name = required(block, "id", str, place), required(block, "name", str, place)
                arguments = dumps(required(block, "input", dict, place)).decode()
                return ToolCall(call_id, name, arguments, _cache(block, place))
            case "user", "tool_result":
                return self._result(block, place)
            case _, "compaction":
                for change, at in placed_objects(block, "tool_changes", place):
                    self._change_tools(change, at)
                return Text(summary) if (summary := optional(block, "content", str, place)) else None
            case _, "tool_addition" | "tool_removal":
                self._change_tools(block, place)
                return None
            case "user", _:
                one_of(block, "type", _USER_TYPES, place)
        return self._content(block, place)

    def _result(self, block: JsonObject, place: str) -> ToolResult:
        content = (self._content(inner, at) for inner, at in _blocks(block, "content", place))
        return ToolResult(
            required(block, "tool_use_id", str, place),
            tuple(part for part in content if part is not None),
            bool(optional(block, "is_error", bool, place)),
            _cache(block, place),
        )

    def _content(self, block: JsonObject, place: str) -> Text | Image | Document | None:
        cache = _cache(block, place)
        if "citations" in block:
            note_dropped({"citations": block["citations"]}, (), self._notes, defaults={"citations": {"enabled": False}})
        match kind := required(block, "type", str, place):
            case "text":
                return Text(text, cache) if (text := required(block, "text", str, place)) else None
            case "image":
                media_type, data, url = _source(block, place, ("base64", "url"))
                return Image(media_type, data, url, cache=cache)
            case "document":
                if block.get("context"):
                    self._notes.add("dropped", "a document's context was dropped: this provider has no such field")
                media_type, data, url = _source(block, place, ("base64", "url", "text", "content"))
                return Document(media_type or "application/pdf", data, url, optional(block, "title", str, place), cache)
            case "search_result":
                heading = f"{required(block, 'title', str, place)} ({required(block, 'source', str, place)})"
                return Text(f"{heading}\n{_joined_text(block, place)}", cache)
            case "tool_reference":
                return Text(f"The tool {required(block, 'tool_name', str, place)} is loaded.\n", cache)
        self._notes.add("dropped", f"a block of type {quoted(kind)} was dropped: this provider has no such content")
        return None

    def _change_tools(self, change: JsonObject, place: str) -> None:
        tool, place = required(change, "tool", dict, place), f"{place}.tool"
        if definition := optional(tool, "definition", dict, place):
            self.added_tools.append((definition, f"{place}.definition"))
        name = optional(definition or tool, "name", str, place) or ""
        if change.get("type") == "tool_removal":
            self.removed_tools.add(name)
        else:
            self.removed_tools.discard(name)


def _blocks(source: JsonObject, key: str, place: str) -> list[tuple[JsonObject, str]]:
    if isinstance(text := source.get(key), str):
        return [({"type": "text", "text": text}, place)]
    return placed_objects(source, key, place)


def _cache(block: JsonObject, place: str) -> JsonObject | None:
    return optional(block, "cache_control", dict, place)


def _joined_text(source: JsonObject, place: str) -> str:
    return "\n".join(required(block, "text", str, at) for block, at in _blocks(source, "content", place))


def _source(block: JsonObject, place: str, kinds: tuple[str, ...]) -> tuple[str | None, str | None, str | None]:
    """The media type, the base64 data and the address. A `file` source lives at Anthropic, so it is refused."""
    source, place = required(block, "source", dict, place), f"{place}.source"
    kind = one_of(source, "type", kinds, place)
    if kind == "url":
        return None, None, required(source, "url", str, place)
    if kind == "base64":
        return required(source, "media_type", str, place), required(source, "data", str, place), None
    text = required(source, "data", str, place) if kind == "text" else _joined_text(source, place)
    return "text/plain", base64.b64encode(text.encode(errors="replace")).decode(), None
