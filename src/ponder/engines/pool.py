"""The engines of one ponder. The protocols are imported with the first turn, so a server without one starts fast."""

from collections.abc import AsyncGenerator, Callable, Mapping
from typing import TYPE_CHECKING

from ponder.config.schema import EngineLimits
from ponder.core.choice import Choice
from ponder.core.events import Ending, Event
from ponder.core.messages import Request
from ponder.core.receipt import Receipt
from ponder.engines.workers import Workers
from ponder.routing.router import Router

if TYPE_CHECKING:
    from ponder.engines.driver import HelpText


class Engines:
    def __init__(self, limits: Callable[[], EngineLimits], environ: Callable[[], Mapping[str, str]]) -> None:
        self._environ = environ
        self._workers = Workers(limits)
        self._help_texts: dict[tuple[str, ...], HelpText] = {}

    def turn(
        self, session: str | None, router: Router, request: Request, choice: Choice, receipt: Receipt
    ) -> AsyncGenerator[Event | Ending | Receipt]:
        """A turn with the receipt's model: the receipt once the level is set and after a repair, events, an ending."""
        from ponder.engines.driver import Launch, Waits
        from ponder.engines.turn import Turn

        waits = Waits(router.config.engines.start_seconds, router.config.timeouts.idle)
        launch = Launch(router.target(receipt.model), self._environ(), waits, self._help_texts)
        return Turn(launch, router, request, choice, receipt).run(self._workers, session)

    async def forget(self, session: str) -> None:
        await self._workers.forget(session)

    async def close(self) -> None:
        await self._workers.close()
