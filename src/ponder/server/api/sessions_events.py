"""A session's events as the frames of a stream."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from ponder.core.errors import NotFound
from ponder.server.api.sse import KEEP_ALIVE, event
from ponder.sessions.feed import Feed, Sent
from ponder.sessions.following import follow
from ponder.sessions.service import Sessions
from ponder.sessions.session_view import current_view, session_view
from ponder.sessions.views import AnswerView
from ponder.store.sessions_records import Answer, Session


async def command_frames(result: object) -> AsyncGenerator[bytes, None]:
    yield event("command", result)


async def turn_frames(sessions: Sessions, session: Session, feed: Feed, answer: Answer) -> AsyncGenerator[bytes, None]:
    """Ends with the turn, or when a retry has taken its place."""
    async with aclosing(_paced(sessions, session, feed)) as items:
        async for item in items:
            if isinstance(item, bytes):
                yield item
            elif isinstance(item, Sent):
                reply = item.data if isinstance(item.data, AnswerView) else None
                if reply and reply.turn != answer.turn:
                    return
                yield _frame(item)
                if reply and reply.status != "running":
                    return


async def session_frames(sessions: Sessions, session: Session, feed: Feed) -> AsyncGenerator[bytes, None]:
    """When the server stops, goes on until a turn that runs here has ended."""
    runtime = sessions.runtime
    shown = await session_view(runtime, session)
    yield event("session", shown, feed.cursor)
    async with aclosing(_paced(sessions, session, feed)) as items:
        async for item in items:
            if isinstance(item, Session):
                view = current_view(runtime.router, item)
                if view.state.model != shown.state.model:
                    view = await session_view(runtime, item)
                if view != replace(shown, updated=view.updated):
                    shown = view
                    yield event("session", shown, feed.cursor)
            elif item is not None:
                yield _frame(item) if isinstance(item, Sent) else item
                continue
            if runtime.stopping.is_set() and not sessions.turns.runs_here(session.address):
                return


async def _paced(
    sessions: Sessions, session: Session, feed: Feed
) -> AsyncGenerator[Sent | Session | bytes | None, None]:
    """As `follow`, with the frames that keep a quiet stream open and that tell of a deletion."""
    spoke = time.monotonic()
    try:
        async with aclosing(follow(sessions, session, feed)) as items:
            async for item in items:
                yield item
                if time.monotonic() - spoke > sessions.runtime.config.timeouts.keep_alive:
                    spoke = time.monotonic()
                    yield KEEP_ALIVE
    except NotFound:
        yield event("deleted", {"id": session.id})


def _frame(sent: Sent) -> bytes:
    return event(sent.name, sent.data, sent.cursor)
