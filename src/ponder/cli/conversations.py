"""Conversations by the names that a person can type: coding agents give theirs long random ones."""

from ponder.cli.api import Api
from ponder.core.errors import InvalidArgument, NotFound, quoted

LAST = "last"
_SHOWN = 13  # a time-ordered id has its millisecond in these
_LONG = 24
_SHORTEST_START = 8


def short_name(session: str) -> str:
    return session if len(session) < _LONG else session[:_SHOWN]


def full_name(api: Api, typed: str) -> str:
    """A conversation's own name comes first. A name that fits none is taken as it is."""
    if typed != LAST and len(typed) < _SHORTEST_START:
        return typed
    names: list[str] = _recent(api, typed)
    if typed in names:
        return typed
    if typed == LAST:
        for name in _recent(api, None):
            return name
        raise NotFound("--session last: no conversation has made a call yet. Give its name instead.")
    found = [name for name in names if len(name) >= _LONG]
    if len(found) > 1:
        raise InvalidArgument(f"--session: {quoted(typed)} starts several names. Give one: {', '.join(found[:5])}.")
    return found[0] if found else typed


def _recent(api: Api, prefix: str | None) -> list[str]:
    return [each["session"] for each in api.get("/api/conversations", prefix=prefix)["conversations"]]
