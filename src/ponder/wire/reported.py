"""Values that a provider reports, checked before they reach a client or a receipt."""

from ponder.core.errors import broken_reply, quoted
from ponder.core.events import Usage


def reported_text(value: object) -> str:
    if type(value) is not str:
        raise broken_reply(f"The provider sent {quoted(value)} in place of a text.")
    return value


def reported_count(value: object) -> int | None:
    return value if type(value) is int else None


def usage_with_cache_apart(uncached: object, output: object, read: object, written: object) -> Usage:
    """From a provider whose input count leaves out the cached tokens."""
    fresh, cache_read, cache_write = map(reported_count, (uncached, read, written))
    total = None if fresh is None else fresh + (cache_read or 0) + (cache_write or 0)
    return Usage(total, reported_count(output), cache_read=cache_read, cache_write=cache_write)
