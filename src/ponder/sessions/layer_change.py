"""A write to a stored layer: a field that is absent or null keeps its value, and `inherit` clears it."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ponder.core.choice import Layer
from ponder.core.errors import InvalidArgument, NotFound, quoted
from ponder.core.levels import INHERIT_WORDS, parse_budget, parse_effort
from ponder.routing.memory import Scope
from ponder.routing.order import Order
from ponder.routing.router import Router
from ponder.runtime.runtime import Runtime


class LayerChange(Struct, frozen=True, kw_only=True):
    """A field that is absent or null keeps its value; `inherit` clears it."""

    effort: str | bool | None = None
    budget: int | str | None = None
    model: str | None = None


CLEAR = LayerChange(effort="inherit", budget="inherit", model="inherit")


async def write_layer(runtime: Runtime, scope: Scope, key: str, change: LayerChange) -> Layer:
    """Checks every field before it stores any, and returns once the write is committed."""
    fields = checked(runtime.router, change)
    return await runtime.store.change_layer(scope, key, lambda layer: replace(layer, **fields))


def checked(router: Router, change: LayerChange) -> dict[str, Any]:
    """The fields of `Layer` that change."""
    fields: dict[str, Any] = {}
    if change.effort is not None:
        fields["effort"] = parse_effort(change.effort, "effort")
    if change.budget is not None:
        fields["budget"] = parse_budget(change.budget, "budget")
    if change.model is not None:
        fields["model"] = _model(router, change.model.strip())
    return fields


def _model(router: Router, name: str) -> str | None:
    if name.lower() in INHERIT_WORDS:
        return None
    try:
        settled = router.settle(Order(model=name))
        if settled.effort or settled.agent or not name:
            raise InvalidArgument(f"{quoted(name)} is not a model. Write provider/model or an alias, with no @effort.")
        router.target(name)
    except (InvalidArgument, NotFound) as error:
        raise InvalidArgument(f"model: {error}") from None
    return name
