"""The answers that `tune` has paid for, so that none is bought twice."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from ponder.core.errors import Unavailable
from ponder.lab.caller import Sample

KEPT_DAYS = 30  # a provider may change the model behind a name
_TABLE = "CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, created REAL NOT NULL, sample BLOB NOT NULL)"


class Journal:
    """A file of its own, because answers are private and the main database may be shared."""

    def __init__(self, home: Path) -> None:
        self.path = home / "tune.db"

    def find(self, keys: Iterable[str]) -> dict[str, Sample]:
        with self._opened() as database:
            database.execute("DELETE FROM answers WHERE created < ?", [time.time() - KEPT_DAYS * 86_400])
            rows = (database.execute("SELECT key, sample FROM answers WHERE key = ?", [key]).fetchone() for key in keys)
            return {key: msgspec.json.decode(sample, type=Sample) for key, sample in filter(None, rows)}

    def keep(self, key: str, sample: Sample) -> None:
        with self._opened() as database:
            database.execute("REPLACE INTO answers VALUES (?, ?, ?)", [key, time.time(), msgspec.json.encode(sample)])

    def drop(self, keys: Iterable[str]) -> None:
        with self._opened() as database:
            database.executemany("DELETE FROM answers WHERE key = ?", ([key] for key in keys))

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self.path.touch(0o600)
            with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
                database.execute(_TABLE)
                yield database
        except (OSError, sqlite3.Error, msgspec.DecodeError) as error:
            fix = "Remove that file, or set PONDER_HOME to a folder that you can write."
            raise Unavailable(f"Cannot keep answers in {self.path}: {error}. {fix}") from None
