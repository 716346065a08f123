"""Events to a Messages reply."""

from collections.abc import Sequence

from ponder.core.errors import Failure
from ponder.core.events import Ending, Event, Started, TextDelta, ThinkingDelta, ToolStart, Usage
from ponder.core.messages import Message, Text, Thinking, ToolCall
from ponder.core.paths import JsonObject
from ponder.core.receipt import Notes
from ponder.wire.dialect import Exchange
from ponder.wire.frames import Frame
from ponder.wire.messages.blocks import MESSAGE_STOP, PING, Blocks, event_bytes
from ponder.wire.messages.errors import error_body
from ponder.wire.messages.thinking import sealed_block
from ponder.wire.messages.tool_names import client_name
from ponder.wire.turns import arguments_object

_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use", "refusal": "refusal"}


class Writer:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._blocks = Blocks()
        self._started = False
        self._expects_thinking = exchange.thinks

    def write(self, events: Sequence[Event], frame: Frame | None) -> bytes:
        written = b""
        for event in events:
            if not self._started:
                written = self._start(event.usage if type(event) is Started else None)
            if self._expects_thinking and isinstance(event, TextDelta | ToolStart):
                self._expects_thinking = False
            if type(event) is ToolStart:
                event = ToolStart(event.id, client_name(event.name, self._exchange.body))
            written += self._blocks.write(event)
        return written

    def keep_alive(self) -> bytes:
        """Claude Code gives up on a stream of pings after ten minutes, and waits on empty thinking."""
        if self._expects_thinking or self._blocks.open == "thinking":
            return self.write([ThinkingDelta("")], None)
        return self._start() + PING

    def finish(self, ending: Ending, receipt: JsonObject) -> bytes:
        closing = self._start(ending.usage) + self._blocks.close()
        return closing + event_bytes({**message_delta(ending), "ponder": receipt}) + MESSAGE_STOP

    def fail(self, failure: Failure, frame: Frame | None) -> bytes:
        return event_bytes(error_body(failure))

    def _start(self, usage: Usage | None = None) -> bytes:
        if self._started:
            return b""
        self._started = True
        counts = {"input_tokens": 0, **_usage(usage or Usage())}
        message: JsonObject = {**_heading(self._exchange), "content": [], "stop_reason": None, "stop_sequence": None}
        return event_bytes({"type": "message_start", "message": {**message, "usage": counts}})


def message_delta(ending: Ending) -> JsonObject:
    return {"type": "message_delta", "delta": _stop(ending), "usage": _usage(ending.usage)}


def encode_reply(turn: Message, ending: Ending, exchange: Exchange) -> JsonObject:
    content: list[JsonObject] = []
    for part in turn.parts:
        if isinstance(part, Thinking):
            content.append(sealed_block(part))
        elif isinstance(part, Text):
            content.append({"type": "text", "text": part.text})
        elif isinstance(part, ToolCall):
            name, arguments = client_name(part.name, exchange.body), arguments_object(part, Notes())
            content.append({"type": "tool_use", "id": part.id, "name": name, "input": arguments})
    usage = {"input_tokens": 0, **_usage(ending.usage)}
    return {**_heading(exchange), "content": content, **_stop(ending), "usage": usage}


def _heading(exchange: Exchange) -> JsonObject:
    return {"id": f"msg_{exchange.id}", "type": "message", "role": "assistant", "model": exchange.model}


def _stop(ending: Ending) -> JsonObject:
    if ending.reason == "stop" and ending.stop_sequence:
        return {"stop_reason": "stop_sequence", "stop_sequence": ending.stop_sequence}
    return {"stop_reason": _REASONS[ending.reason], "stop_sequence": None}


def _usage(usage: Usage) -> JsonObject:
    """Here `input_tokens` leaves out the cached tokens. The SDKs need a number for the output."""
    cached = (usage.cache_read or 0) + (usage.cache_write or 0)
    counts = {
        "input_tokens": None if usage.input is None else max(usage.input - cached, 0),
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cache_read,
        "output_tokens": usage.output or 0,
        "output_tokens_details": None if usage.thinking is None else {"thinking_tokens": usage.thinking},
    }
    return {name: count for name, count in counts.items() if count is not None}
