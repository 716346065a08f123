"""What Chat and Ollama share: function tools, tool results as bare text, and no cache marks."""

from collections.abc import Iterable

from ponder.core.messages import Document, Image, Part, Request, Text, Thinking, Tool, ToolResult
from ponder.core.paths import JsonObject
from ponder.core.receipt import Notes
from ponder.wire.fields import note_dropped


def joined(parts: Iterable[Part]) -> str:
    return "\n\n".join(part.text for part in parts if isinstance(part, Text))


def function_tool(tool: Tool) -> JsonObject:
    function = {"name": tool.name, "description": tool.description or "", "parameters": tool.parameters}
    return {"type": "function", "function": function | {"strict": True} if tool.strict else function}


def made_call_id(call_id: str, position: int) -> str:
    """For a tool call that came without an id."""
    return f"call_{call_id}_{position}"


def result_attachments(result: ToolResult) -> list[Image | Document]:
    return [part for part in result.content if not isinstance(part, Text)]


def result_text(result: ToolResult) -> str:
    return joined(result.content) or (
        "The result is attached to the next message." if result_attachments(result) else ""
    )


def note_unsent(request: Request, notes: Notes, **fields: object) -> None:
    """Notes these fields of the request, and the marks on its parts, as dropped."""
    note_dropped(fields, (), notes)
    parts = [part for message in request.messages for part in message.parts if not isinstance(part, Thinking)]
    if any(part.cache for part in parts) or any(tool.cache for tool in request.tools):
        notes.add("dropped", "cache marks were dropped: this provider's API has no such field")
    if any(isinstance(part, ToolResult) and part.is_error for part in parts):
        notes.add("dropped", "is_error was dropped from a tool result: this provider's API has no such field")
