"""Thinking whose text the provider does not give, and the line that front ends show in its place."""

from typing import Literal

from ponder.core.events import ThinkingEnd

Hidden = Literal["undisclosed", "redacted"]

PLACEHOLDERS: dict[Hidden, str] = {
    "undisclosed": "The model thought, and its provider does not show the text.",
    "redacted": "The provider redacted this thinking.",
}


def why_hidden(end: ThinkingEnd) -> Hidden:
    return "redacted" if end.state and "redacted" in end.state.data else "undisclosed"
