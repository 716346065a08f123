"""The programs that are running, one for each session."""

from collections.abc import AsyncGenerator, Callable, Mapping

from ponder.config.schema import EngineLimits
from ponder.core.choice import Choice
from ponder.core.errors import Unavailable
from ponder.core.events import Ending, Event
from ponder.core.messages import Request
from ponder.core.profile import Profile
from ponder.core.receipt import Receipt
from ponder.core.target import Provider, Target


class Engines:
    def __init__(self, limits: Callable[[], EngineLimits], environ: Callable[[], Mapping[str, str]]) -> None:
        self._limits, self._environ = limits, environ

    async def turn(
        self, session: str | None, target: Target, request: Request, choice: Choice, receipt: Receipt
    ) -> AsyncGenerator[Event | Ending | Receipt]:
        yield receipt
        raise Unavailable(f"{target.name}: engines are not built yet.")

    def profile(self, target: Target) -> Profile:
        return target.profile

    def models(self, provider: Provider) -> list[str]:
        return []

    async def forget(self, session: str) -> None:
        pass

    async def close(self) -> None:
        pass
