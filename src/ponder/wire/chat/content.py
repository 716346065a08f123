"""The text and the thinking of a message or a delta, under each name that servers give them."""

from ponder.core.paths import JsonObject
from ponder.wire.fields import objects

SHOWN = "reasoning_content"  # the one form in which clients get thinking
TEXT_FIELDS = (SHOWN, "reasoning", "reasoning_text")
DETAILS = "reasoning_details"


def text_in(content: object) -> str:
    if isinstance(content, str):
        return content
    return "".join(text for part in objects(content) if isinstance(text := part.get("text"), str))


def thinking_in(message: JsonObject) -> str:
    """Servers that send the text under two names send the same text, so the first one found is all of it."""
    for field in TEXT_FIELDS:
        if (text := message.get(field)) and isinstance(text, str):
            return text
    if details := message.get(DETAILS):
        texts = (detail.get("text") or detail.get("summary") for detail in objects(details))
        return "".join(text for text in texts if isinstance(text, str))
    return "".join(text_in(part.get("thinking")) for part in thinking_parts(message.get("content")))


def thinking_parts(content: object) -> list[JsonObject]:
    """Mistral puts the thinking in the list of content."""
    return [part for part in objects(content) if part.get("type") == "thinking"]


def in_one_form(message: JsonObject, thinking: str, text: str) -> JsonObject:
    """A message or a delta with this thinking and this answer in place of its own; itself if they are its own."""
    content = message.get("content")
    renamed = [field for field in TEXT_FIELDS[1:] if message.get(field) and isinstance(message[field], str)]
    changes: JsonObject = {}
    if (message.get(SHOWN) or "") != thinking:
        changes[SHOWN] = thinking
    if (content or "") != text:
        others = [part for part in objects(content) if part.get("type") not in ("text", "thinking")]
        changes["content"] = [{"type": "text", "text": text}, *others] if others else text
    if not changes and not renamed:
        return message
    return {key: value for key, value in message.items() if key not in renamed} | changes
