"""Puts a driver's events in the neutral form: no empty delta, one end to each thinking part, no inline tags."""

from collections.abc import Iterable, Iterator

from ponder.core.events import Event, TextDelta, ThinkingDelta, ThinkingEnd
from ponder.core.profile import Profile
from ponder.core.tags import TagSplitter


class Parts:
    def __init__(self, profile: Profile) -> None:
        self.begun = False
        self.thinking_chars = 0
        self._tags = TagSplitter(profile.starts_in_thinking) if profile.inline_tags else None
        self._thinking = False
        self._answer: list[str] = []

    @property
    def answer(self) -> str:
        return "".join(self._answer)

    def add(self, event: Event) -> Iterator[Event]:
        return self._ordered(self._tags.feed(event.text) if self._tags and isinstance(event, TextDelta) else [event])

    def end(self) -> Iterator[Event]:
        yield from self._ordered(self._tags.end() if self._tags else ())
        if self._thinking:
            yield ThinkingEnd()

    def _ordered(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if isinstance(event, TextDelta | ThinkingDelta) and not event.text:
                continue
            self.begun = True
            if isinstance(event, TextDelta):
                self._answer.append(event.text)
                if self._thinking:
                    yield ThinkingEnd()
            elif isinstance(event, ThinkingDelta):
                self.thinking_chars += len(event.text)
            self._thinking = isinstance(event, ThinkingDelta)
            yield event
