"""What a caller wants of a model, whichever model that turns out to be."""

from collections.abc import Mapping

from msgspec import Struct

from ponder.core.history import History
from ponder.core.messages import Request
from ponder.core.paths import JsonObject
from ponder.core.profile import Dialect
from ponder.wire.past import Record


class Job(Struct, frozen=True, kw_only=True):
    """Either a client's `body` in its dialect, or ponder's own `request`."""

    client: Dialect | None = None
    body: JsonObject = {}
    text: bytes = b""  # `body` as it came
    headers: Mapping[str, str] = {}  # the client's, with names in lower case
    records: Mapping[str, Record] = {}  # what is stored for the past thinking in `body`
    request: Request | None = None

    @property
    def stream(self) -> bool:
        return self.client is None or self.body.get("stream") is True


class Policy(Struct, frozen=True, kw_only=True):
    """The settings, other than the effort, that govern a call."""

    history: History = History()
    loop_guard: bool = False
    capture: bool = True
    repair: bool = True
    verbatim: str | None = None
