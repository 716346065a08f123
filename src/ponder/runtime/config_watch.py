"""Follows the config file, so that a change needs no restart."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path

from ponder.config.load import load_config
from ponder.config.schema import Config
from ponder.core.errors import PonderError

log = logging.getLogger("ponder")

POLL_SECONDS = 0.25


class ConfigWatch:
    """`adopt` puts a config in force, or refuses it with a PonderError."""

    def __init__(self, path: Path | None, adopt: Callable[[Config], None]) -> None:
        self._path, self._adopt = path, adopt
        self._loaded = self._stamp()
        self.error: str | None = None

    async def run(self) -> None:
        before = self._loaded
        while self._path:
            await asyncio.sleep(POLL_SECONDS)
            # Read only once it has stopped changing: an editor's half-written file can be a valid config with no users.
            if (stamp := self._stamp()) == before != self._loaded:
                self._loaded = stamp
                self._reload()
            before = stamp

    def _reload(self) -> None:
        try:
            self._adopt(load_config(self._path))
        except PonderError as error:
            self.error = str(error)
            log.warning("config.refused: the last good config stays in force. %s", error)
        else:
            self.error = None
            log.info("config.reloaded: %s", self._path)

    def _stamp(self) -> tuple[int, ...] | None:
        try:
            stat = self._path.stat() if self._path else None
        except OSError:
            return None
        return stat and (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
