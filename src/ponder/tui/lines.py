"""Wrapping and indenting styled text."""

from collections.abc import Sequence
from io import StringIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

CONSOLE = Console(file=StringIO(), markup=False, emoji=False, highlight=False, legacy_windows=False)
_NARROWEST = 8


def wrapped(text: Text, width: int) -> list[Text]:
    return [*text.wrap(CONSOLE, max(width, _NARROWEST), overflow="fold", tab_size=4)]


def prefixed(lines: Sequence[Text], first: Text, rest: Text | None = None) -> list[Text]:
    rest = Text(" " * first.cell_len) if rest is None else rest
    return [Text.assemble(rest if number else first, line) for number, line in enumerate(lines)]


def head(text: str, style: str, width: int, most: int) -> tuple[list[Text], int]:
    """The first lines, and how many more there are. The rest is counted by its length, and never wrapped."""
    cut = (most + 1) * (width + 1)
    lines = wrapped(Text(text[:cut], style), width)
    unwrapped = sum(cell_len(line) // max(width, 1) + 1 for line in text[cut:].splitlines())
    return lines[:most], len(lines[most:]) + unwrapped


def tail(text: str, style: str, width: int, most: int) -> list[Text]:
    """The last lines. The cut moves in steps, so that they do not wrap anew with every word."""
    room = most * max(width, 1)
    start = max(len(text) // room - 1, 0) * room
    start = max(text.rfind("\n", max(start - room, 0), start) + 1, start - room)
    return wrapped(Text(text[start:], style), width)[-most:]
