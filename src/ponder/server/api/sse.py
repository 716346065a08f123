"""Server-sent events."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from ponder.wire.jsontext import dumps

EVENT_STREAM = "text/event-stream"
KEEP_ALIVE = b": keep-alive\n\n"


def event(name: str, data: object, id: object = None) -> bytes:
    head = f"event: {name}\n" if id is None else f"id: {id}\nevent: {name}\n"
    return b"%bdata: %b\n\n" % (head.encode(), dumps(data))


class EventStream(StreamingResponse):
    """Sends `frames`, and closes them when the client leaves."""

    def __init__(self, frames: AsyncGenerator[bytes, None]) -> None:
        # nginx holds a stream back unless told not to.
        headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
        super().__init__(frames, headers=headers, media_type=EVENT_STREAM)
        self._frames = frames

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._frames):
            await super().__call__(scope, receive, send)
