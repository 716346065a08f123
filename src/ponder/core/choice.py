"""A layer's setting, and the effort that the layers come to."""

from typing import Literal

from msgspec import Struct

from ponder.core.levels import Effort, Level
from ponder.core.receipt import Note, Source

Wanted = Literal[Level, "on", "native"]


class Layer(Struct, frozen=True, omit_defaults=True):
    """What one scope sets. None inherits."""

    effort: Effort | None = None
    budget: int | None = None
    model: str | None = None


class Choice(Struct, frozen=True, kw_only=True):
    """The effort of one call, before it meets a model."""

    requested: Effort | None = None
    source: Source | None = None
    wanted: Wanted | None = None  # `requested` after Auto and the ceiling; None leaves the request as it came
    budget: int | None = None
    ceiling: Level | None = None
    strict: bool = False
    from_body: bool = False  # the client's own effort fields decided
    earlier: tuple[Level, ...] = ()  # the level of each earlier human turn, for entries inside the history
    notes: tuple[Note, ...] = ()
