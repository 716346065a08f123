"""The level as a chat's header shows it. The server writes it, so that front ends cannot differ."""

from typing import Literal

from msgspec import Struct

from ponder.core.receipt import Receipt, level_of
from ponder.core.terminal import in_ascii
from ponder.sessions.standing import Standing, State, state_of


class Header(Struct, frozen=True):
    state: Literal[State, "thinking"]
    text: str
    ascii: str
    badge: str


def header_of(standing: Standing) -> Header:
    return _header(standing.state, standing.level, standing.badge)


def reply_header(receipt: Receipt) -> Header:
    return _header(state_of(receipt), level_of(receipt), receipt.badge)


def waiting_header(receipt: Receipt) -> Header:
    """Before the first word. A model that was not asked to think is not said to."""
    if receipt.applied in (None, "off"):
        return reply_header(receipt)
    return Header("thinking", "🧠 thinking…", "thinking...", receipt.badge)


def _header(state: State, level: str, badge: str) -> Header:
    if state == "dormant":
        text = f"thinking={level} (dormant)"
        return Header(state, text, text, badge)
    words = f"{level} ({state})" if state in ("unverified", "refused") else level
    return Header(state, f"🧠 {words}", f"effort {in_ascii(words)}", badge)
