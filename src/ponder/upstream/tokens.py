"""A token that expires, fetched once however many calls are waiting for it."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from msgspec import Struct

from ponder.core.errors import MissingKey

_MARGIN_SECONDS = 60.0
_PAUSE_SECONDS = 5.0


class Token(Struct, frozen=True):
    value: str
    expires: float  # seconds since the epoch: a monotonic clock stands still while a laptop sleeps
    headers: dict[str, str] = {}  # travel with it

    def __repr__(self) -> str:
        return f"Token(expires={self.expires})"


class Renewed:
    def __init__(self, fetch: Callable[[], Coroutine[Any, Any, Token]]) -> None:
        self._fetch = fetch
        self._token: Token | None = None
        self._renew_at = 0.0
        self._refused = False
        self._renewal: asyncio.Task[Token | MissingKey] | None = None

    async def token(self) -> Token:
        if self._token and time.time() < self._renew_at:
            return self._token
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._renew())
        outcome = await asyncio.shield(self._renewal)
        if isinstance(outcome, MissingKey):
            # Each caller attaches its own receipt to the error.
            raise MissingKey(str(outcome))
        return outcome

    def refuse(self, sent: Mapping[str, str] | None) -> None:
        """`sent` is the refused request's headers. A late refusal of an old token leaves the new one alone."""
        if self._token and (sent is None or {self._token.value, f"Bearer {self._token.value}"} & {*sent.values()}):
            self._renew_at, self._refused = 0.0, True

    async def _renew(self) -> Token | MissingKey:
        old = self._token
        try:
            new = await self._fetch()
        except MissingKey as error:
            if old is None or self._refused or time.time() >= old.expires:
                return error
            self._renew_at = min(time.time() + _PAUSE_SECONDS, old.expires)
            return old
        now = time.time()
        life = max(new.expires - now, 0.0)
        self._token, self._refused, self._renew_at = new, False, now + life - min(_MARGIN_SECONDS, life / 2)
        return new
