"""A reply while it is written: the copy for people, which `thinking_content` governs, and the whole for the model."""

from msgspec.structs import replace

from ponder.config.schema import ThinkingContent
from ponder.core.errors import PonderError
from ponder.core.events import Ending, Event, TextDelta, ThinkingDelta, ThinkingEnd, Transcript
from ponder.core.hidden import why_hidden
from ponder.core.messages import Part, State, Text, Thinking
from ponder.core.receipt import Note, Receipt
from ponder.core.tags import split_stray
from ponder.core.target import Target
from ponder.sessions.standing import wire_of
from ponder.store.sessions_records import Answer, Kept

_BLOCK_GAP = "\n\n"
_REFUSING_STATUSES = (400, 413, 415, 422)
_STOPS = {
    "length": Note("length", "the reply was cut at the output cap"),
    "refusal": Note("refusal", "the provider declined to answer"),
}


class Draft:
    def __init__(self, answer: Answer, content: ThinkingContent) -> None:
        self.answer = answer
        self.captures = content.capture
        self._max_chars = content.max_chars
        self._transcript = Transcript()
        self._target: Target | None = None
        self._block_ended = False

    def add(self, item: Event | Ending) -> None:
        if isinstance(item, Ending):
            if note := _STOPS.get(item.reason):
                self.remark(note)
            return
        self._transcript.add(item)
        if isinstance(item, TextDelta):
            self.answer.text += item.text
        elif isinstance(item, ThinkingDelta):
            self.answer.thinking, self.answer.truncated = self._with_thinking(item.text)
            self._block_ended = False
        elif isinstance(item, ThinkingEnd) and self.captures:
            self._block_ended = True
            self.answer.hidden = why_hidden(item)

    def account(self, receipt: Receipt, target: Target) -> None:
        """Takes each receipt of the call. What a later one adds to the first was not planned, so it gets a line."""
        if earlier := self.answer.receipt:
            added = [note for note in receipt.notes if note not in earlier.notes]
            # A repair or a fallback brings a new plan, whose own notes belong on the receipt alone.
            causes = [note for note in added if note.code.startswith(("repaired_", "fallback"))]
            for note in causes if causes and receipt.outcome == "running" else added:
                self.remark(note)
        self._target = target
        self.answer.receipt, self.answer.context_window = receipt, target.profile.context
        self.answer.wire = wire_of(receipt, target)

    def remark(self, note: Note) -> None:
        if note not in self.answer.meta:
            self.answer.meta = [*self.answer.meta, note]

    def finished(self, stop: PonderError | Note | None, cancelled: bool) -> tuple[Answer, Kept]:
        """Leaves `answer` running: followers may see the end only once it is committed."""
        error = Note(stop.code, str(stop)) if isinstance(stop, PonderError) else stop
        answer = replace(self.answer, error=error, status="error" if error else "cancelled" if cancelled else "done")
        parts = self._without_stray_closer(answer, self._transcript.message().parts)
        receipt = answer.receipt
        if receipt and receipt.thinking_tokens and self.captures:
            answer.hidden = answer.hidden or "undisclosed"
        refused = isinstance(stop, PonderError) and stop.status in _REFUSING_STATUSES and not parts
        return answer, Kept(parts, receipt.applied if receipt else None, refused)

    def _without_stray_closer(self, answer: Answer, parts: tuple[Part, ...]) -> tuple[Part, ...]:
        if not (self._target and self._target.profile.inline_tags and (split := split_stray(answer.text))):
            return parts
        thinking, answer.text = split
        answer.resplit = True
        answer.thinking, answer.truncated = self._with_thinking(thinking)
        found = [Thinking(thinking, State(self._target.origin, {"unsigned": thinking}))] if thinking else []
        return (*(part for part in parts if not isinstance(part, Text)), *found, Text(answer.text))

    def _with_thinking(self, more: str) -> tuple[str, bool]:
        shown = self.answer.thinking
        if not self.captures or self.answer.truncated or not more:
            return shown, self.answer.truncated
        whole = f"{shown}{_BLOCK_GAP}{more}" if shown and self._block_ended else shown + more
        return whole[: self._max_chars], len(whole) > self._max_chars
