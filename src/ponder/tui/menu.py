"""A list of one-line options."""

from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip
from textual.widgets import OptionList


class Menu(OptionList):
    """The highlighted row is in reverse video, which needs no colour. OptionList's own styles cannot give that."""

    def render_line(self, y: int) -> Strip:
        strip = super().render_line(y)
        if self.scroll_offset.y + y != self.highlighted:
            return strip
        return Strip([Segment(strip.text, Style(color="cyan", reverse=True, meta={"option": self.highlighted}))])
