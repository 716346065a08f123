"""Headers that tell a provider what a request holds, for one that bills or routes by them."""

from ponder.core.paths import JsonObject
from ponder.core.target import Target
from ponder.wire.registry import UPSTREAMS

_IMAGES = ("image", "image_url", "input_image")
_HOLDERS = ("messages", "input", "content", "output")


def marks(body: JsonObject, target: Target) -> dict[str, str]:
    provider, headers = target.provider, {}
    if provider.initiator_header:
        headers[provider.initiator_header] = "agent" if _continues_a_turn(body, target) else "user"
    if provider.image_header and _holds_image(body):
        headers[provider.image_header] = "true"
    return headers


def _continues_a_turn(body: JsonObject, target: Target) -> bool:
    """The model has spoken since a person last did, as in a tool loop."""
    history = body.get("messages", body.get("input"))
    if not isinstance(history, list):
        return False
    for entry in reversed(UPSTREAMS[target.dialect].outline(body)):
        if entry.opens_turn:
            return False
        if history[entry.index].get("role") not in ("system", "developer"):
            return True
    return False


def _holds_image(body: JsonObject) -> bool:
    waiting: list[object] = [body]
    while waiting:
        value = waiting.pop()
        if isinstance(value, list):
            waiting += value
        elif isinstance(value, dict):
            if value.get("type") in _IMAGES:
                return True
            waiting += map(value.get, _HOLDERS)
    return False
