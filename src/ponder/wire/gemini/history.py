"""Past thinking in a Gemini request. No client speaks this dialect, so the body is always one that ponder wrote."""

from collections.abc import Callable, Collection

from ponder.core.messages import Entry
from ponder.core.paths import JsonObject, without_path
from ponder.core.target import Target
from ponder.wire.gemini.signatures import FIELD, PLACEHOLDER, with_placeholder

Parts = list[JsonObject]


def outline(body: JsonObject) -> list[Entry]:
    entries = []
    for index, content in enumerate(body["contents"]):
        parts = content["parts"]
        opens_turn = content["role"] == "user" and not any("functionResponse" in part for part in parts)
        is_signed = any(part.get(FIELD, PLACEHOLDER) != PLACEHOLDER for part in parts)
        chars = sum(len(part["text"]) for part in parts if part.get("thought"))
        entries.append(Entry(index, opens_turn, chars if is_signed else None))
    return entries


def without_past_thinking(body: JsonObject, only: Collection[int] | None = None) -> JsonObject:
    return _rewritten(body, _unsigned, only)


def with_placeholder_thinking(body: JsonObject, target: Target) -> JsonObject:
    return _rewritten(body, with_placeholder, None)


def _unsigned(parts: Parts) -> Parts:
    return with_placeholder([without_path(part, FIELD) for part in parts if not part.get("thought")])


def _rewritten(body: JsonObject, rewrite: Callable[[Parts], Parts], only: Collection[int] | None) -> JsonObject:
    chosen = range(len(body["contents"])) if only is None else set(only)
    contents = [
        content | {"parts": rewrite(content["parts"])} if index in chosen else content
        for index, content in enumerate(body["contents"])
    ]
    return body if contents == body["contents"] else body | {"contents": contents}
