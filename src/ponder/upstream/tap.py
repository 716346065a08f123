"""Handles a response's chunks as they come off the socket. Waking a task for each is an eighth of an event's cost."""

import asyncio
from collections.abc import Callable

import aiohttp

_LARGEST_CHUNK = 16_384  # after a larger one, aiohttp may hold more that no new data will announce


async def tapped(response: aiohttp.ClientResponse, take: Callable[[bytes], bool]) -> None:
    """Gives chunks to `take` for as long as it returns True. It may end sooner: what is left is still in `response`."""
    content = response.content

    def step() -> bool:
        if content.exception():
            return False
        chunk = content.read_nowait()
        return (not chunk or take(chunk)) and len(chunk) <= _LARGEST_CHUNK and not content.is_eof()

    if step() and (transport := response.connection and response.connection.transport) and not transport.is_closing():
        tap = _Tap(transport, step)
        try:
            await tap.over
        finally:
            tap.remove()


class _Tap(asyncio.Protocol):
    """Stands before aiohttp's protocol, which still gets everything."""

    def __init__(self, transport: asyncio.Transport, step: Callable[[], bool]) -> None:
        protocol = transport.get_protocol()
        assert isinstance(protocol, asyncio.Protocol)
        self.over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._transport, self._protocol, self._step = transport, protocol, step
        self._in_place = True
        transport.set_protocol(self)

    def data_received(self, data: bytes) -> None:
        self._protocol.data_received(data)
        try:
            if self.over.done() or not self._step():
                self.remove()
        except Exception as error:
            self.over.set_exception(error)
            self.remove()

    def eof_received(self) -> bool | None:
        self.remove()
        return self._protocol.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._in_place = False
        self.remove()
        self._protocol.connection_lost(exc)

    def pause_writing(self) -> None:
        self._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._protocol.resume_writing()

    def remove(self) -> None:
        """At once, since a finished response's connection may already serve another call."""
        if self._in_place:
            self._in_place = False
            self._transport.set_protocol(self._protocol)
        if not self.over.done():
            self.over.set_result(None)
