"""A session as clients get it, with what its next message would run on."""

from contextlib import suppress

from msgspec import Struct
from msgspec.structs import asdict

from ponder.core.errors import InvalidArgument, NotFound
from ponder.routing.router import Router
from ponder.runtime.runtime import Runtime
from ponder.sessions.header import Header, header_of
from ponder.sessions.layer_view import Routing, routing
from ponder.sessions.service import order_of
from ponder.sessions.standing import target_of
from ponder.store.sessions_records import Session


class SessionState(Struct, frozen=True, kw_only=True):
    """What the next message would run on. With no usable model, `error` says why."""

    model: str | None
    context_window: int | None
    error: str | None
    header: Header
    routing: Routing


class SessionSummary(Struct, frozen=True, kw_only=True):
    id: str
    title: str | None
    agent: str | None
    created: float
    updated: float
    message_count: int
    running: str | None
    show_thinking: bool | None


class SessionView(SessionSummary, frozen=True, kw_only=True):
    state: SessionState


def summary_of(session: Session) -> SessionSummary:
    return SessionSummary(**{field: getattr(session, field) for field in SessionSummary.__struct_fields__})


def current_view(router: Router, session: Session) -> SessionView:
    order = order_of(session)
    layer = routing(router, order)
    window = error = None
    try:
        window = target_of(router, order).profile.context
    except (InvalidArgument, NotFound) as fault:
        error = str(fault)
    state = SessionState(
        model=layer.standing.model, context_window=window, error=error, header=header_of(layer.standing), routing=layer
    )
    return SessionView(**asdict(summary_of(session)), state=state)


async def session_view(runtime: Runtime, session: Session) -> SessionView:
    """As `current_view`, once a local server has had the chance to say what its model accepts."""
    with suppress(InvalidArgument, NotFound):
        await runtime.target(target_of(runtime.router, order_of(session)).name)
    return current_view(runtime.router, session)
