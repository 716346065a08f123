"""The proxy that the environment names for an address. aiohttp's own look-up runs in a thread for every request."""

import urllib.request
from collections.abc import Callable, Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from ponder.core.addresses import is_loopback


def proxies_in(environ: Mapping[str, str]) -> Callable[[str], str | None]:
    names = {scheme: f"{scheme}_proxy" for scheme in ("http", "https", "no")}
    named = {scheme: url for scheme, name in names.items() if (url := environ.get(name) or environ.get(name.upper()))}

    @lru_cache(maxsize=256)
    def proxy(url: str) -> str | None:
        parts = urlsplit(url)
        direct = urllib.request.proxy_bypass_environment(parts.netloc, named)  # type: ignore[attr-defined]
        found = None if direct or is_loopback(parts.hostname or "") else named.get(parts.scheme)
        return found and (found if "://" in found else f"http://{found}")

    return proxy
