"""Past thinking in a Converse body. The body is always one that `encode_request` wrote."""

from collections.abc import Collection

from ponder.core.messages import Entry
from ponder.core.paths import JsonObject, read_path
from ponder.core.target import Target


def outline(body: JsonObject) -> list[Entry]:
    entries = []
    for index, message in enumerate(body["messages"]):
        blocks = message["content"]
        thoughts = [block["reasoningContent"] for block in blocks if "reasoningContent" in block]
        chars = sum(len(read_path(thought, "reasoningText.text") or "") for thought in thoughts)
        opens_turn = message["role"] == "user" and not any("toolResult" in block for block in blocks)
        entries.append(Entry(index, opens_turn, chars if thoughts else None))
    return entries


def without_past_thinking(body: JsonObject, only: Collection[int] | None = None) -> JsonObject:
    """No message is left empty, since a turn of thinking alone is never encoded."""
    chosen = None if only is None else set(only)
    messages = [
        {**message, "content": [block for block in message["content"] if "reasoningContent" not in block]}
        if chosen is None or index in chosen
        else message
        for index, message in enumerate(body["messages"])
    ]
    return body if messages == body["messages"] else {**body, "messages": messages}


def with_placeholder_thinking(body: JsonObject, target: Target) -> JsonObject:
    """A signature cannot be made up, so there is no placeholder."""
    return body


def continuation(body: JsonObject, thinking: str, target: Target) -> JsonObject | None:
    """Converse does not continue a message of thinking."""
    return None
