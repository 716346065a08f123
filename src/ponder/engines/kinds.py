"""The driver for each type of engine."""

from ponder.core.target import EngineKind
from ponder.engines.acp import Acp
from ponder.engines.claude import Claude
from ponder.engines.codex import Codex
from ponder.engines.driver import Driver, Launch

_DRIVERS: dict[EngineKind | None, type[Driver]] = {"claude-cli": Claude, "codex-cli": Codex, "acp": Acp}


def driver_for(launch: Launch) -> Driver:
    return _DRIVERS[launch.target.provider.engine](launch)
