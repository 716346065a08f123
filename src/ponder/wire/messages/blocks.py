"""Events to the numbered content blocks of a Messages stream."""

from ponder.core.events import Event, TextDelta, ThinkingDelta, ThinkingEnd, ToolDelta, ToolStart
from ponder.core.messages import State
from ponder.core.paths import JsonObject
from ponder.wire.frames import sse
from ponder.wire.jsontext import dumps
from ponder.wire.past import seal


def _template(kind: bytes, key: bytes) -> bytes:
    head = b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,'
    return head + b'"delta":{"type":"' + kind + b'","' + key + b'":%b}}\n\n'


# Each takes a block's index and a JSON string.
TEXT_DELTA = _template(b"text_delta", b"text")
THINKING_DELTA = _template(b"thinking_delta", b"thinking")
_SIGNATURE_DELTA = _template(b"signature_delta", b"signature")
_INPUT_DELTA = _template(b"input_json_delta", b"partial_json")


def event_bytes(data: JsonObject) -> bytes:
    return sse(data, data["type"])


PING = event_bytes({"type": "ping"})
MESSAGE_STOP = event_bytes({"type": "message_stop"})


def sealing(index: int, state: State | None) -> bytes:
    return _SIGNATURE_DELTA % (index, dumps(seal(state)))


class Blocks:
    """Opens a block when an event needs one, and closes it when the next needs another."""

    def __init__(self) -> None:
        self.index = -1  # of the newest block
        self.open: str | None = None  # its type, until it is closed

    def write(self, event: Event) -> bytes:
        if type(event) is TextDelta:
            opening = b"" if self.open == "text" else self._start({"type": "text", "text": ""})
            return opening + TEXT_DELTA % (self.index, dumps(event.text))
        if type(event) is ThinkingDelta:
            return self._thinking() + THINKING_DELTA % (self.index, dumps(event.text))
        if type(event) is ToolDelta:
            return _INPUT_DELTA % (self.index, dumps(event.text))
        if type(event) is ThinkingEnd:
            return self._thinking() + self.close(event.state)
        if type(event) is ToolStart:
            return self._start({"type": "tool_use", "id": event.id, "name": event.name, "input": {}})
        return b""

    def close(self, state: State | None = None) -> bytes:
        kind, self.open = self.open, None
        if kind is None:
            return b""
        stop = event_bytes({"type": "content_block_stop", "index": self.index})
        return sealing(self.index, state) + stop if kind == "thinking" else stop

    def _thinking(self) -> bytes:
        return b"" if self.open == "thinking" else self._start({"type": "thinking", "thinking": "", "signature": ""})

    def _start(self, block: JsonObject) -> bytes:
        closing = self.close()
        self.index += 1
        self.open = block["type"]
        return closing + event_bytes({"type": "content_block_start", "index": self.index, "content_block": block})
