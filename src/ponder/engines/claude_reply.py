"""What Claude Code prints during one turn, as events."""

from collections.abc import Iterator

from msgspec import Struct

from ponder.core.events import Ending, Event, StopReason, TextDelta, ThinkingDelta, ThinkingEnd, Usage
from ponder.core.messages import State
from ponder.core.paths import JsonObject
from ponder.engines.program import Program

_STOP_REASONS: dict[str | None, StopReason] = {"max_tokens": "length", "refusal": "refusal"}
_OWN_WORDS = "<synthetic>"  # the model of a message that Claude Code wrote itself, such as an error


class _Block(Struct, frozen=True):
    type: str = ""
    text: str = ""
    thinking: str = ""


class _Message(Struct, frozen=True):
    id: str = ""
    model: str = ""
    content: tuple[_Block, ...] = ()


class _StreamEvent(Struct, frozen=True):
    type: str
    message: _Message = _Message()
    content_block: _Block = _Block()
    delta: _Block = _Block()


class _Details(Struct, frozen=True):
    thinking_tokens: int | None = None


class _Usage(Struct, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    output_tokens_details: _Details | None = None


class _Result(Struct, frozen=True):
    is_error: bool = False
    result: str | None = None
    errors: tuple[str, ...] = ()
    api_error: str | None = None
    api_error_status: int | None = None
    stop_reason: str | None = None
    usage: _Usage | None = None


class Reply:
    def __init__(self, program: Program, origin: str) -> None:
        self._program, self._origin = program, origin
        self.model_changes: list[str] = []  # in the program's words
        self._thought = False
        self._streamed: str | None = None  # the id of the last message that came in deltas
        self._block = ""
        self._unfinished_text = False

    def read(self, line: JsonObject) -> Iterator[Event]:
        if line.get("type") == "stream_event":
            yield from self._read_event(self._program.parsed(line.get("event"), _StreamEvent))
        elif line.get("subtype") == "model_fallback":
            self.model_changes.append(self._program.scrubbed(str(line.get("content") or line.get("fallback_model"))))
        elif line.get("type") == "assistant":
            # After a broken stream Claude Code asks again without streaming, and only the whole message comes.
            message = self._program.parsed(line.get("message"), _Message)
            if message.id != self._streamed and message.model != _OWN_WORDS:
                self._refuse_repeat()
                for block in message.content:
                    yield from self._deltas(block)
                    yield from self._end_block(block.type)

    def end(self, line: JsonObject) -> Ending:
        result = self._program.parsed(line, _Result)
        if result.is_error:
            said = result.result or " ".join(result.errors)
            if result.api_error == "no_credential" or result.api_error_status == 401 or "/login" in said:
                raise self._program.error(f"is not logged in: {said}.", "Run `claude auth login`.")
            raise self._program.error(f"failed: {said}", refusal=said if result.api_error_status in (400, 422) else "")
        return Ending(_STOP_REASONS.get(result.stop_reason, "stop"), self._usage(result.usage))

    def _read_event(self, event: _StreamEvent) -> Iterator[Event]:
        match event.type:
            case "message_start":
                self._refuse_repeat()
                self._streamed = event.message.id
            case "content_block_start":
                self._block = event.content_block.type
            case "content_block_delta":
                self._unfinished_text |= bool(event.delta.text)
                yield from self._deltas(event.delta)
            case "content_block_stop":
                yield from self._end_block(self._block)
            case "message_delta":
                self._unfinished_text = False

    def _deltas(self, block: _Block) -> Iterator[Event]:
        yield ThinkingDelta(block.thinking)
        yield TextDelta(block.text)

    def _end_block(self, kind: str) -> Iterator[Event]:
        if kind in ("thinking", "redacted_thinking"):
            self._thought = True
            yield ThinkingEnd(None if kind == "thinking" else State(self._origin, {"redacted": ""}))

    def _refuse_repeat(self) -> None:
        """Text that was shown cannot be taken back, so a second answer would follow half of the first."""
        if self._unfinished_text:
            raise self._program.error("lost its connection in the middle of the answer.", "Send the message again.")

    def _usage(self, usage: _Usage | None) -> Usage:
        if usage is None:
            return Usage()
        read, written = usage.cache_read_input_tokens, usage.cache_creation_input_tokens
        thinking = usage.output_tokens_details.thinking_tokens if usage.output_tokens_details else None
        # Claude Code prints 0 where its provider gave no count.
        known = thinking if thinking or not self._thought else None
        return Usage(usage.input_tokens + read + written, usage.output_tokens, known, read, written)
