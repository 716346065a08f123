"""Reads a provider's reply, and writes it for the client as it comes."""

from collections.abc import Sequence

from msgspec.structs import replace

from ponder.call.draft import Draft
from ponder.call.fitting import cap_in
from ponder.call.flow import InlineThinking, LimitedThinking, StoppedAnswer
from ponder.core.errors import UpstreamError, broken_reply
from ponder.core.events import Ending, Event, Transcript, Usage
from ponder.core.limiter import Limiter
from ponder.core.paths import JsonObject, with_path
from ponder.wire.dialect import Outlet
from ponder.wire.frames import Frame, frame_object

# What a reader trips over in JSON of the wrong shape.
_MISSHAPEN = (AttributeError, IndexError, KeyError, TypeError, ValueError)


class Reading:
    """The reply to one draft. After ponder has ended the thinking, it goes on with the reply to `continuation`."""

    def __init__(self, draft: Draft, call_id: str, outlet: Outlet | None, guard: bool) -> None:
        self.transcript = Transcript()
        self.ending: Ending | None = None
        self.done = False  # nothing more is wanted of the open response
        self.written: list[bytes] = []  # for the client, and not yet taken
        self.error_frame: Frame | None = None
        self.outlet = outlet
        self.limited = _limited(draft, guard) if draft.limited else None
        self._stopped = StoppedAnswer(draft.stops) if draft.stops else None
        self._draft, self._call_id = draft, call_id
        self._sieves: list[InlineThinking | LimitedThinking | StoppedAnswer] = []
        self._continued = self._has_begun = False
        self._start(draft.plan.thinks and draft.target.profile.starts_in_thinking)

    @property
    def stray_closer(self) -> bool:
        return bool(self._inline and self._inline.splitter.stray_closer)

    @property
    def heard_all(self) -> bool:
        return self.done and self._reader.done

    def feed(self, chunk: bytes) -> None:
        for raw in self._splitter.feed(chunk):
            self._read(raw)
            if self.done:
                return

    def end(self) -> None:
        """The response is over. `ending` stays None where a continuation must follow."""
        for raw in () if self.done else self._splitter.rest():
            self._read(raw)
        if self._is_cut():
            return
        if self._stopped and (stop := self._stopped.cutter.matched):
            self.ending = Ending("stop", stop_sequence=stop)
            return
        try:
            self._finish(*self._reader.end())
        except _MISSHAPEN:
            raise broken_reply("The provider's reply does not have the form of its API.") from None

    def whole(self, data: bytes) -> JsonObject:
        """Reads a reply that was not streamed."""
        body = frame_object(data)
        self._sieves = [sieve for sieve in self._sieves if sieve is not self.limited]
        self.limited = None  # it is too late to end the thinking
        try:
            self._finish(*self._draft.dialect.decode_reply(body, self._draft.target, self._call_id))
        except _MISSHAPEN:
            raise broken_reply("The provider's reply does not have the form of its API.") from None
        return body

    def continuation(self) -> JsonObject:
        """The body of the request for the answer."""
        draft = self._draft
        assert self.limited and self.limited.prefill is not None
        body = draft.dialect.continuation(draft.body, self.limited.prefill, draft.target)
        assert body is not None
        self._continued, self.done = True, False
        self._start(starts_inside=False)
        cap = cap_in(body, draft.dialect.LAYOUT)
        return with_path(body, cap[0], max(cap[1] - self.limited.limiter.tokens, 1)) if cap else body

    def _start(self, starts_inside: bool) -> None:
        draft, target = self._draft, self._draft.target
        if draft.stream:
            self._splitter = draft.dialect.splitter()
            self._reader = draft.dialect.reader(target, self._call_id)
        self._inline = InlineThinking(draft, starts_inside) if target.profile.inline_tags else None
        self._sieves = [sieve for sieve in (self._inline, self.limited, self._stopped) if sieve]

    def _read(self, raw: bytes) -> None:
        frame = self._splitter.parse(raw)
        if not self._has_begun:
            if frame.data is None and not frame.name:
                return  # a relayed comment would begin the client's stream, and a refusal may still follow it
            self._has_begun = True
        try:
            events = self._reader.read(frame)
            for sieve in self._sieves:
                events = sieve.sift(events)
            self._pass_on(events, frame)
        except UpstreamError as error:
            self.error_frame = frame if error.failure.body else None
            raise
        except _MISSHAPEN:
            raise broken_reply("The provider sent an event that does not have the form of its API.") from None
        self.done = self._reader.done
        if not self.done and (self.limited or self._stopped):
            self.done = self._is_cut() or bool(self._stopped and self._stopped.cutter.matched)

    def _is_cut(self) -> bool:
        return self.limited is not None and self.limited.prefill is not None and not self._continued

    def _finish(self, events: list[Event], ending: Ending) -> None:
        for sieve in self._sieves:
            events = sieve.sift(events) + sieve.end()
        self._pass_on(events, None)
        if self._continued and self.limited:
            ending = replace(ending, usage=ending.usage + Usage(output=self.limited.limiter.tokens))
        if self._stopped and (stop := self._stopped.cutter.matched):
            ending = replace(ending, reason="stop", stop_sequence=stop)
        self.ending = ending

    def _pass_on(self, events: Sequence[Event], frame: Frame | None) -> None:
        for event in events:
            self.transcript.add(event)
        if self.outlet and (data := self.outlet.write(events, frame)):
            self.written.append(data)


def _limited(draft: Draft, guard: bool) -> LimitedThinking:
    cap = cap_in(draft.body, draft.dialect.LAYOUT)
    return LimitedThinking(draft.target.origin, Limiter(draft.plan.budget, guard, cap and cap[1]))
