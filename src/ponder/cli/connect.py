"""Finds the running server for a command that speaks the HTTP API, or starts one for as long as the command runs."""

import asyncio
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from ponder.config.locations import home
from ponder.core.errors import Unavailable
from ponder.server.address import running_address


class Connection(Struct, frozen=True):
    url: str
    key: str | None  # from PONDER_KEY; needed only where the config has users
    own: bool  # the server lives in this process, and ends with the command


@contextmanager
def connected(config: Path | None, environ: Mapping[str, str], start: bool) -> Iterator[Connection]:
    key = environ.get("PONDER_KEY", "").strip() or None
    if url := running_address(home(environ)):
        if config and str(config) != environ.get("PONDER_CONFIG"):
            print(f"The server at {url} is running, so its config holds and --config is not read.", file=sys.stderr)
        yield Connection(url, key, own=False)
    elif start:
        with _own_server(config, environ) as url:
            yield Connection(url, key, own=True)
    else:
        raise Unavailable(f"No server is running for {home(environ)}. Start one with `ponder serve`.")


@contextmanager
def _own_server(config: Path | None, environ: Mapping[str, str]) -> Iterator[str]:
    from ponder.server.serve import Server

    # Not published: another command that joined this server would lose it when this one ends.
    server = Server(config, environ, publish=False)
    with ThreadPoolExecutor(1, "ponder-server") as thread:
        running = thread.submit(asyncio.run, server.run())
        try:
            while not server.started.wait(0.02):
                if running.done():
                    running.result()
                    raise Unavailable("The server stopped as it started. Run `ponder serve` to see why.")
            yield server.url
        finally:
            if not running.done():
                server.stop()
