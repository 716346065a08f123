"""Takes keys out of a text that quotes them."""

from collections.abc import Iterable

from ponder.core.errors import CUT, LONGEST_QUOTE

HIDDEN = "[hidden]"
SHORTEST_KEY = 8  # placeholders such as "none" and "ollama" are also ordinary words


def without_keys(text: str, keys: Iterable[str]) -> str:
    """Also hides the start of a key, where `quoted` has cut the rest off."""
    longest_first = tuple(sorted((key for key in keys if len(key) >= SHORTEST_KEY), key=len, reverse=True))
    for key in longest_first:
        text = text.replace(key, HIDDEN)
    *cut, last = text.split(CUT)
    return CUT.join([*(_without_key_at_end(piece, longest_first) for piece in cut), last])


def _without_key_at_end(text: str, keys: tuple[str, ...]) -> str:
    for at in range(max(0, len(text) - LONGEST_QUOTE), len(text) - SHORTEST_KEY + 1):
        if any(key.startswith(text[at:]) for key in keys):
            return text[:at] + HIDDEN
    return text
