"""Claude Code opens its system prompt with a billing line that changes on every request.

Anthropic's API reads it and keeps it from the model. Anywhere else it would void the prompt cache on every call.
"""

import re

from ponder.core.paths import JsonObject, without_path
from ponder.core.receipt import Notes

_LINE = re.compile(r"x-anthropic-billing-header:.*\n*")


def without_billing_line(body: JsonObject, notes: Notes) -> JsonObject:
    system: str | list[object]
    match body.get("system"):
        case str(text) if line := _LINE.match(text):
            system = text[line.end() :]
        case [{"text": str(text)} as first, *others] if line := _LINE.match(text):
            system = [{**first, "text": rest}, *others] if (rest := text[line.end() :]) else others
        case _:
            return body
    notes.add("dropped", "the billing line in system was dropped: it would void this provider's prompt cache")
    return {**body, "system": system} if system else without_path(body, "system")
