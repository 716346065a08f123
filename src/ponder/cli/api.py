"""The HTTP API, for commands that show or change what a running server holds."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2

from ponder.cli.connect import Connection, connected
from ponder.core.errors import InvalidArgument, PonderError, Unavailable

_WAIT_SECONDS = 30


class Api:
    def __init__(self, http: httpx2.Client, own: bool) -> None:
        self._http = http
        self.url = str(http.base_url).rstrip("/")
        self.own = own  # the server lives in this process

    def get(self, path: str, **query: str | int | None) -> Any:
        return _checked(self._http.get(path, params=_given(query))).json()

    def put(self, path: str, body: object) -> Any:
        return _checked(self._http.put(path, json=body)).json()

    def events(self, path: str, **query: str | int | None) -> Iterator[str]:
        """The data of each event, for as long as the server sends them."""
        patient = httpx2.Timeout(_WAIT_SECONDS, read=None)
        with self._http.sse(path, params=_given(query), timeout=patient, max_event_size=None) as source:
            _checked(source.response)
            yield from (event.data for event in source if event.data)


@contextmanager
def opened_api(config: Path | None, start: bool = True) -> Iterator[Api]:
    """That of the running server, or else, with `start`, of one that lasts as long as the block."""
    with connected(config, os.environ, start) as server, _client(server) as http:
        try:
            yield Api(http, server.own)
        except httpx2.TransportError as error:
            raise Unavailable(f"The server at {server.url} did not answer: {error}. Try again.") from None


def _client(server: Connection) -> httpx2.Client:
    if server.key and not server.key.isprintable():
        raise InvalidArgument("PONDER_KEY holds a line break or a control character. Set it again, on one line.")
    headers = {b"x-api-key": server.key.encode()} if server.key else {}
    # The address is plain HTTP on this machine, so there is no proxy to use and no certificate to load.
    return httpx2.Client(base_url=server.url, headers=headers, timeout=_WAIT_SECONDS, trust_env=False, verify=False)


def _given(query: dict[str, str | int | None]) -> dict[str, str | int]:
    return {name: value for name, value in query.items() if value is not None}


def _checked(response: httpx2.Response) -> httpx2.Response:
    if response.is_success:
        return response
    response.read()
    kind = {400: InvalidArgument, 503: Unavailable}.get(response.status_code, PonderError)
    raise kind(response.json()["error"]["message"])
