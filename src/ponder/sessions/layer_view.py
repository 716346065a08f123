"""One layer as the API shows it: what it holds, what is in force from there down, and its picker."""

from typing import Literal

from msgspec import Struct

from ponder.core.choice import Layer
from ponder.core.levels import Effort
from ponder.routing.memory import HOST_KEY, Scope, session_key
from ponder.routing.order import Order
from ponder.routing.router import Router
from ponder.sessions.picker import Picker, picker
from ponder.sessions.standing import Standing, standing

SessionKind = Literal["chat", "gateway", "unused"]


class Routing(Struct, frozen=True, kw_only=True):
    """A layer. `effort`, `budget` and `model` are what is stored in it."""

    scope: Scope
    id: str | None
    kind: SessionKind | None = None
    latest: str | None = None  # the badge of a gateway conversation's latest call
    effort: Effort | None
    budget: int | None
    model: str | None
    configured: Layer
    writable: bool = True
    standing: Standing
    picker: Picker


def layer_key(scope: Scope, order: Order) -> str:
    if scope == "session":
        return session_key(order.user, order.session or "")
    return _name(scope, order) or HOST_KEY


def routing(router: Router, order: Order, scope: Scope = "session") -> Routing:
    """`scope` must be the strongest that the order names. A session is taken to be a chat."""
    stored = router.memory.layer(scope, layer_key(scope, order))
    configured = (rung.layer for rung in router.rungs(order) if rung.source == scope and not rung.stored)
    return Routing(
        scope=scope,
        id=_name(scope, order),
        kind="chat" if scope == "session" else None,
        effort=stored.effort,
        budget=stored.budget,
        model=stored.model,
        configured=next(configured, Layer()),
        standing=standing(router, order),
        picker=picker(router, order, scope),
    )


def _name(scope: Scope, order: Order) -> str | None:
    return {"session": order.session, "agent": order.agent, "user": order.user, "host": None}[scope]
