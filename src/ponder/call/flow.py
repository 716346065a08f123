"""The events of a reply on their way out: inline thinking is split off, and ponder's own limits are applied."""

from ponder.call.draft import Draft
from ponder.core.events import Event, Started, TextDelta, ThinkingDelta, ThinkingEnd
from ponder.core.limiter import Limiter
from ponder.core.messages import State
from ponder.core.stops import StopCutter
from ponder.core.tags import TagSplitter


class InlineThinking:
    """Splits thinking that is printed inside the text."""

    def __init__(self, draft: Draft, starts_inside: bool) -> None:
        self.splitter = TagSplitter(starts_inside)
        # Only these dialects take plain text back as past thinking.
        self._origin = draft.target.origin if draft.target.dialect in ("chat", "ollama") else None
        self._thought: list[str] = []
        self._begun = False
        self._idle = False

    def sift(self, events: list[Event]) -> list[Event]:
        if self._idle:
            return events
        sifted: list[Event] = []
        for event in events:
            if type(event) is TextDelta and not self._idle:
                self._begun = True
                self._add(self.splitter.feed(event.text), sifted)
                continue
            if type(event) is not Started:
                # The server has split the thinking off itself, or has gone on to a tool call.
                sifted += self.end()
            sifted.append(event)
        return sifted

    def end(self) -> list[Event]:
        held: list[Event] = []
        if self._begun and not self._idle:
            self._add(self.splitter.end(), held)
        self._idle = True
        return held

    def _add(self, pieces: list[ThinkingDelta | ThinkingEnd | TextDelta], events: list[Event]) -> None:
        for piece in pieces:
            if type(piece) is ThinkingDelta:
                self._thought.append(piece.text)
            elif type(piece) is ThinkingEnd and self._origin:
                piece = ThinkingEnd(State(self._origin, {"unsigned": "".join(self._thought)}))
            events.append(piece)


class LimitedThinking:
    """Ends the thinking at a budget or a loop, and joins the continued reply on as if nothing had happened."""

    def __init__(self, origin: str, limiter: Limiter) -> None:
        self.limiter = limiter
        self.prefill: str | None = None  # the thinking to continue after, once it has been ended
        self._origin = origin
        self._echo = ""
        self._further: list[str] = []
        self._over = False

    @property
    def further(self) -> str:
        """A second block of thinking, which some models open after the first has been ended."""
        return "".join(self._further)

    def sift(self, events: list[Event]) -> list[Event]:
        if self._over:
            return events
        return self._until_cut(events) if self.prefill is None else self._joined(events)

    def end(self) -> list[Event]:
        if self._over or self.prefill is None:
            return []
        self._over = True
        return [ThinkingEnd(State(self._origin, {"unsigned": self.prefill + self.further}))]

    def _until_cut(self, events: list[Event]) -> list[Event]:
        passed: list[Event] = []
        for at, event in enumerate(events):
            if type(event) is Started:
                passed.append(event)
            elif type(event) is not ThinkingDelta:
                self._over = True
                return passed + events[at:]
            elif text := self.limiter.feed(event.text):
                passed.append(ThinkingDelta(text))
            if self.limiter.stopped:
                self.prefill = self.limiter.text + self.limiter.closing
                self._echo = "".join(self.prefill.split())
                return [*passed, ThinkingDelta(self.limiter.closing)]
        return passed

    def _joined(self, events: list[Event]) -> list[Event]:
        passed: list[Event] = []
        for at, event in enumerate(events):
            if type(event) is ThinkingDelta:
                # llama.cpp repeats what it was given.
                if self._echo.startswith(squeezed := "".join(event.text.split())) and not self._further:
                    self._echo = self._echo[len(squeezed) :]
                else:
                    self._further.append(event.text)
                    passed.append(event)
            elif type(event) not in (Started, ThinkingEnd):
                return passed + self.end() + events[at:]
        return passed


class StoppedAnswer:
    def __init__(self, stops: tuple[str, ...]) -> None:
        self.cutter = StopCutter(stops)
        self._begun = False

    def sift(self, events: list[Event]) -> list[Event]:
        passed: list[Event] = []
        for event in events:
            if self.cutter.matched:
                break
            if type(event) is not TextDelta:
                passed += (*self.end(), event)
                continue
            # The blank lines after the thinking are not yet the answer.
            text = event.text if self._begun else event.text.lstrip()
            self._begun = self._begun or bool(text)
            if text := self.cutter.feed(text):
                passed.append(TextDelta(text))
        return passed

    def end(self) -> list[Event]:
        return [TextDelta(text)] if (text := self.cutter.end()) else []
