"""Stores for tests, and waiting on their background work."""

import asyncio
import inspect
import itertools
import time

from ponder.core.receipt import Receipt

_ids = itertools.count()


def a_receipt(**fields):
    usual = {"id": f"rcpt_{next(_ids)}", "model": "box/m", "user": "ana", "created": time.time(), "outcome": "ok"}
    return Receipt(**usual | fields)


async def eventually(condition):
    """Waits until `condition`, which may be async, gives something true. The limit only ends a hung test."""
    async with asyncio.timeout(30):
        while True:
            result = condition()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.02)
