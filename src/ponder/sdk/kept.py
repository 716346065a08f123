"""Past thinking that a provider needs back, held for as long as the client lives."""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping

from ponder.wire.jsontext import dumps
from ponder.wire.past import Record

_MOST_BYTES = 64 * 2**20
_ENTRY_BYTES = 400  # what an entry costs beside its text


class Kept:
    """The least recently used goes first. Threads may share it."""

    def __init__(self) -> None:
        self._entries: OrderedDict[str, tuple[Record, int]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def records(self, keys: Iterable[str]) -> dict[str, Record]:
        with self._lock:
            found = {key: self._entries[key][0] for key in keys if key in self._entries}
            for key in found:
                self._entries.move_to_end(key)
        return found

    def keep(self, records: Mapping[str, Record]) -> None:
        with self._lock:
            for key, record in records.items():
                size = len(dumps(record)) + _ENTRY_BYTES
                self._bytes += size - self._entries.pop(key, (record, 0))[1]
                self._entries[key] = (record, size)
            while self._bytes > _MOST_BYTES and len(self._entries) > 1:
                self._bytes -= self._entries.popitem(last=False)[1][1]
