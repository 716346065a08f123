"""The items of a request's `input` and a reply's `output`. Nothing here refuses a shape."""

from ponder.core.paths import JsonObject
from ponder.wire.fields import objects

# In the id of every item that ponder writes. No provider has issued such an id, so none is sent one.
OWN_ID_MARK = "_ponder"


def kind_of(item: object) -> str:
    """The item's type, which a message and a reference may leave out."""
    if not isinstance(item, dict):
        return ""
    kind = item.get("type") or ("message" if "role" in item else "item_reference")
    return kind if isinstance(kind, str) else ""


def is_from_model(item: JsonObject) -> bool:
    kind = kind_of(item)
    if kind == "message":
        return item.get("role") == "assistant"
    return kind in ("reasoning", "item_reference", "program", "mcp_approval_request") or kind.endswith("_call")


def string_in(item: JsonObject, key: str) -> str:
    value = item.get(key)
    return value if isinstance(value, str) else ""


def texts_in(parts: object) -> list[str]:
    """The texts of a message's content or a reasoning item's summary."""
    if isinstance(parts, str):
        return [parts]
    texts = (
        string_in(part, "text") or string_in(part, "refusal") or string_in(part, "encrypted_content")
        for part in objects(parts)
    )
    return [text for text in texts if text]


def without_key(item: JsonObject, key: str) -> JsonObject:
    return {name: value for name, value in item.items() if name != key} if key in item else item
