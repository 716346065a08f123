"""Who decides: the first layer that is set."""

from collections.abc import Iterable

from msgspec import Struct

from ponder.core.choice import Layer
from ponder.core.receipt import Source


class Rung(Struct, frozen=True):
    source: Source
    layer: Layer
    stored: bool = False  # written through the API, the CLI or a chat, not in the config file


def deciding(rungs: Iterable[Rung]) -> Rung | None:
    """The strongest rung that sets an effort."""
    return next((rung for rung in rungs if rung.layer.effort), None)
