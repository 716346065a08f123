"""AWS's binary event stream. Each frame begins with its own length; botocore checks and unpacks it."""

import struct

from ponder.core.errors import ConfigError, broken_reply
from ponder.wire.frames import MAX_FRAME_BYTES, Frame, frame_object

EXCEPTION = "exception"
_SHORTEST_FRAME = 16


class EventStreamSplitter:
    def __init__(self) -> None:
        try:
            from botocore import eventstream
        except ImportError:
            raise ConfigError(
                "Bedrock's streams need botocore, which is not installed. Install ponder with its `aws` extra: "
                "pip install 'ponder[aws]'."
            ) from None
        self._eventstream = eventstream
        self._held = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        held, frames = self._held, []
        held += chunk
        while len(held) >= _SHORTEST_FRAME:
            length = int.from_bytes(held[:4])
            if not _SHORTEST_FRAME <= length <= MAX_FRAME_BYTES:
                length = len(held)  # `parse` refuses it, once the frames before it are through
            if len(held) < length:
                break
            frames.append(bytes(held[:length]))
            del held[:length]
        return frames

    def rest(self) -> list[bytes]:
        return [bytes(self._held)] if self._held else []

    def parse(self, raw: bytes) -> Frame:
        """An error's frame is named EXCEPTION, and has its kind as `type`."""
        if int.from_bytes(raw[:4]) > MAX_FRAME_BYTES:
            raise broken_reply(
                f"The provider sent a frame of more than {MAX_FRAME_BYTES // 2**20} MiB, or no AWS event stream."
            )
        buffer = self._eventstream.EventStreamBuffer()
        buffer.add_data(raw)
        try:
            message = buffer.next()
        except StopIteration:
            raise broken_reply("The provider's stream ended inside a frame.") from None
        except (self._eventstream.ParserError, struct.error, KeyError, ValueError) as error:
            raise broken_reply(f"The provider sent a damaged frame: {error}.") from None
        headers = message.headers
        if headers.get(":message-type") == "error":
            complaint = {"type": str(headers.get(":error-code")), "message": str(headers.get(":error-message", ""))}
            return Frame(raw, EXCEPTION, complaint)
        data = frame_object(message.payload)
        if headers.get(":message-type") == "exception":
            return Frame(raw, EXCEPTION, {**data, "type": str(headers.get(":exception-type"))})
        return Frame(raw, str(headers.get(":event-type")), data)
