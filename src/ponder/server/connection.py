"""uvicorn's HTTP connection, with a limit on headers, and with an end to the work of a client that has left."""

import asyncio
from typing import Any

import httptools
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MOST_HEADER_BYTES = 256 * 1024
WORK = "ponder.work"  # in the scope: tasks to cancel when the client leaves
PUSH = "ponder.push"  # in the scope of most model calls: `_Writer.push`

_REFUSAL = b'{"error":{"type":"invalid_request_error","message":"The headers are larger than 256 KiB. Send fewer."}}'
_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-type: application/json\r\nconnection: close\r\n"
    b"content-length: %d\r\n\r\n%b" % (len(_REFUSAL), _REFUSAL)
)


class _Writer:
    """Stands in for the transport of one model call, whose head is always followed by some of its body."""

    __slots__ = ("_flow", "_head", "_write", "close", "is_closing")

    def __init__(self, transport: asyncio.Transport, flow: FlowControl) -> None:
        self._write, self.close, self.is_closing = transport.write, transport.close, transport.is_closing
        self._flow = flow
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        """The head waits for the body: each write wakes the client."""
        if self._head is None:
            self._head = data
        else:
            self._write(self._head + data)
            self._head = b""

    def push(self, data: bytes) -> bool:
        """More of a stream that has begun, with no task to wait in. Whether the client can take still more."""
        if self.is_closing():
            return False
        self._write(b"%x\r\n%b\r\n" % (len(data), data))
        return not self._flow.write_paused


class Connection(HttpToolsProtocol):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._work: set[asyncio.Task[Any]] = set()
        self._unread = 0  # bytes since the parser last reached a body or the end of a request
        self._plain_head = b""  # of a request that offered an upgrade

    def data_received(self, data: bytes) -> None:
        self._unread += len(data)
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self.send_400_response("This is not a valid HTTP request.")
        except httptools.HttpParserUpgrade as stopped:
            # Java's HttpClient offers HTTP/2 on every call, and the parser skips the body of a request that does.
            head, self._plain_head, self.parser = self._plain_head, b"", httptools.HttpRequestParser(self)
            if head:
                self.data_received(head + data[stopped.args[0] :])
        if self._unread > MOST_HEADER_BYTES:
            self.transport.write(_TOO_LARGE)
            self.transport.close()

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade() and self.parser.get_method() == b"POST":
            line = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
            fields = (b"%b: %b" % field for field in self.headers if field[0] != b"upgrade")
            self._plain_head = b"\r\n".join((line, *fields, b"", b""))
            return
        self.scope[WORK] = self._work  # type: ignore[literal-required]
        super().on_headers_complete()
        if self.url.startswith(b"/v1/") and self.scope["method"] == "POST" and not self.expect_100_continue:
            writer = _Writer(self.transport, self.flow)
            self.cycle.transport, self.scope[PUSH] = writer, writer.push  # type: ignore[assignment, literal-required]

    def on_body(self, body: bytes) -> None:
        self._unread = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._unread = 0
        if not self._plain_head:
            super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        while self._work:
            self._work.pop().cancel()
