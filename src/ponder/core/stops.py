"""Stop strings applied to the answer alone, for servers that would also match them inside the thinking."""

from collections.abc import Sequence


class StopCutter:
    def __init__(self, stops: Sequence[str]) -> None:
        self.matched: str | None = None
        self._stops = stops
        self._held = ""

    def feed(self, text: str) -> str:
        """The part of the answer that may go on. What could be the start of a stop string is held back."""
        text = self._held + text
        if found := [(at, stop) for stop in self._stops if (at := text.find(stop)) >= 0]:
            at, self.matched = min(found)
            self._held = ""
            return text[:at]
        starts = range(max(len(text) - max(map(len, self._stops)) + 1, 0), len(text))
        cut = next((at for at in starts if any(stop.startswith(text[at:]) for stop in self._stops)), len(text))
        self._held = text[cut:]
        return text[:cut]

    def end(self) -> str:
        held, self._held = self._held, ""
        return held
