"""The symbols that the chat draws with, and their stand-ins where there is no Unicode."""

from msgspec import Struct
from rich.text import Text

from ponder.core.terminal import in_ascii
from ponder.tui.records import Header


class Glyphs(Struct, frozen=True):
    unicode: bool = True
    prompt: str = "❯"
    bar: str = "│"
    thumb: str = "┃"
    rule: str = "─"
    bullet: str = "•"
    dot: str = "·"
    folded: str = "▸"
    unfolded: str = "▾"
    chosen: str = "●"
    repair: str = "↻"
    failure: str = "✗"
    stopped: str = "■"
    more: str = "…"
    spinner: str = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"

    def spelled(self, text: str) -> str:
        """For ponder's own words. A message is shown as it was written."""
        return text if self.unicode else in_ascii(text.replace(" · ", " - "))

    def level(self, header: Header) -> str:
        return header.text if self.unicode else header.ascii

    def fitted(self, text: Text, width: int) -> Text:
        if text.cell_len <= width:
            return text
        cut = text.copy()
        cut.truncate(max(width - len(self.more), 0), overflow="crop")
        return cut.append(self.more)


UNICODE = Glyphs()
ASCII = Glyphs(False, ">", "|", "#", "-", "*", "-", "+", "-", "*", "~", "!", "#", "...", "|/-\\")
