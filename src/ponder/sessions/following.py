"""Follows a session, wherever its turns run: looks at what is stored and what runs here, and feeds a client."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import suppress

from ponder.core.errors import NotFound, Unavailable
from ponder.sessions.feed import Feed, Sent
from ponder.sessions.service import Sessions
from ponder.sessions.turn import SAVE_SECONDS
from ponder.store.sessions_records import Session, Shown

# Gathers a fast model's tokens into fewer events than a screen has frames.
_PAUSE_SECONDS = 0.02


async def follow(sessions: Sessions, session: Session, feed: Feed) -> AsyncGenerator[Sent | Session | None, None]:
    """Yields events, and the session after each look at the database (None while that is away).

    Raises NotFound once the session is deleted.
    """
    address, turns = session.address, sessions.turns
    shown: list[Shown] = []
    next_look = 0.0
    with turns.watch(address) as watch:
        while True:
            watch.woken.clear()
            look, found = watch.stored or time.monotonic() >= next_look, None
            if look:
                watch.stored = False
                with suppress(Unavailable):
                    found, shown = await sessions.rows.changes(address, feed.cursor.revision)
                    if found.created != session.created:
                        raise NotFound("The session was deleted, and another has its name.")
                    await turns.recover(found)
                next_look = time.monotonic() + SAVE_SECONDS
            for message in shown:
                # In one go: the reply may grow while a slow client is waited for.
                for sent in list(feed.events(turns.freshest(address, message))):
                    yield sent
            if look:
                yield found
            await asyncio.sleep(_PAUSE_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(next_look - time.monotonic()):
                    await watch.woken.wait()
