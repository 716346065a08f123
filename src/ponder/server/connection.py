"""uvicorn's HTTP connection, with a limit on headers, and with an end to the work of a client that has left."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MOST_HEADER_BYTES = 256 * 1024
WORK = "ponder.work"  # in the scope: tasks to cancel when the client leaves

_REFUSAL = b'{"error":{"type":"invalid_request_error","message":"The headers are larger than 256 KiB. Send fewer."}}'
_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-type: application/json\r\nconnection: close\r\n"
    b"content-length: %d\r\n\r\n%b" % (len(_REFUSAL), _REFUSAL)
)


class _HeadWithBody:
    """Writes a reply's head with the body that always follows it: a write wakes the client, and costs 5% of a call."""

    __slots__ = ("_head", "_write", "close", "is_closing")

    def __init__(self, transport: asyncio.Transport) -> None:
        self._write, self.close, self.is_closing = transport.write, transport.close, transport.is_closing
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = data
        else:
            self._write(self._head + data)
            self._head = b""


class Connection(HttpToolsProtocol):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._work: set[asyncio.Task[Any]] = set()
        self._unread = 0  # bytes since the parser last reached a body or the end of a request

    def data_received(self, data: bytes) -> None:
        self._unread += len(data)
        super().data_received(data)
        if self._unread > MOST_HEADER_BYTES:
            self.transport.write(_TOO_LARGE)
            self.transport.close()

    def on_headers_complete(self) -> None:
        self.scope[WORK] = self._work  # type: ignore[literal-required]
        super().on_headers_complete()
        if self.url.startswith(b"/v1/") and self.scope["method"] == "POST" and not self.expect_100_continue:
            self.cycle.transport = _HeadWithBody(self.transport)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        self._unread = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._unread = 0
        super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        while self._work:
            self._work.pop().cancel()
