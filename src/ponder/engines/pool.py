"""The engines of one ponder. The protocols are imported with the first turn, so a server without one starts fast."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ponder.config.schema import EngineLimits
from ponder.core.choice import Choice
from ponder.core.errors import PonderError
from ponder.core.events import Ending, Event
from ponder.core.messages import Request
from ponder.core.receipt import Receipt
from ponder.core.target import Provider
from ponder.engines.workers import Workers
from ponder.routing.router import Router

if TYPE_CHECKING:
    from ponder.engines.driver import HelpText, Launch

log = logging.getLogger("ponder")

_RETRY_SECONDS = 60


@dataclass
class _Inquiry:
    provider: Provider
    task: asyncio.Task[None]
    due: float = math.inf  # every turn reports the models anew, so only a failure is followed up


class Engines:
    def __init__(self, limits: Callable[[], EngineLimits], environ: Callable[[], Mapping[str, str]]) -> None:
        self._environ = environ
        self._workers = Workers(limits)
        self._help_texts: dict[tuple[str, ...], HelpText] = {}
        self._inquiries: dict[str, _Inquiry] = {}

    def turn(
        self, session: str | None, router: Router, request: Request, choice: Choice, receipt: Receipt
    ) -> AsyncGenerator[Event | Ending | Receipt]:
        """A turn with the receipt's model: the receipt once the level is set and after a repair, events, an ending."""
        from ponder.engines.turn import Turn

        return Turn(self._launch(router, receipt.model), router, request, choice, receipt).run(self._workers, session)

    async def describe(self, router: Router, provider: Provider, wait: float) -> None:
        """Has the program tell the router its models, with no model call. After `wait` it goes on in the background."""
        inquiry = self._inquiries.get(provider.name)
        if inquiry is None or (
            inquiry.task.done() and (inquiry.provider != provider or time.monotonic() > inquiry.due)
        ):
            inquiry = _Inquiry(provider, asyncio.create_task(self._inquire(router, provider)))
            self._inquiries[provider.name] = inquiry
        await asyncio.wait([inquiry.task], timeout=wait)

    async def forget(self, session: str) -> None:
        await self._workers.forget(session)

    async def close(self) -> None:
        tasks = [inquiry.task for inquiry in self._inquiries.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._workers.close()

    def _launch(self, router: Router, model: str) -> "Launch":
        from ponder.engines.driver import Launch, Waits

        waits = Waits(router.config.engines.start_seconds, router.config.timeouts.idle)
        return Launch(router.target(model), self._environ(), waits, self._help_texts)

    async def _inquire(self, router: Router, provider: Provider) -> None:
        from ponder.engines.conversation import NO_CONVERSATION
        from ponder.engines.driver import OWN_MODEL
        from ponder.engines.kinds import driver_for

        try:
            driver = driver_for(self._launch(router, f"{provider.name}/{OWN_MODEL}"))
            worker = await self._workers.admit(driver, None)
            try:
                await driver.start(NO_CONVERSATION)
            finally:
                self._workers.retire(worker)
        except PonderError as error:
            log.warning("engine.undescribed: %s", error)
            self._inquiries[provider.name].due = time.monotonic() + _RETRY_SECONDS
        else:
            router.report(provider, driver.profiles)
