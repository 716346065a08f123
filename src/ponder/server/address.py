"""How a command finds the running server: by a file in PONDER_HOME."""

import http.client
import json
import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

log = logging.getLogger("ponder")

_FILE = "server.json"
_WAIT_SECONDS = 3


def running_address(home: Path) -> str | None:
    """A crash leaves the file behind, and another program may have the port since, so the server must name itself."""
    try:
        left = json.loads((home / _FILE).read_bytes())
        with closing(http.client.HTTPConnection(urlsplit(left["url"]).netloc, timeout=_WAIT_SECONDS)) as connection:
            connection.request("GET", "/healthz")
            health = json.loads(connection.getresponse().read(4096))
        return str(left["url"]) if health["instance"] == left["instance"] else None
    except (OSError, ValueError, LookupError, TypeError, AttributeError, http.client.HTTPException):
        return None


@contextmanager
def published(home: Path, url: str, instance: str) -> Iterator[None]:
    path, text = home / _FILE, json.dumps({"url": url, "instance": instance})
    try:
        home.mkdir(parents=True, exist_ok=True, mode=0o700)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        log.warning("server.unpublished: commands will not find this server: %s: %s", path, error.strerror)
    try:
        yield
    finally:
        with suppress(OSError, ValueError):
            if path.read_text(encoding="utf-8") == text:  # else a later server has taken its place
                path.unlink()
