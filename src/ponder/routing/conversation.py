"""A conversation as Auto sees it: the human turns, and the first whose request is long enough to be cached."""

from collections.abc import Sequence

from msgspec import Struct

from ponder.call.job import Job
from ponder.core.messages import Document, HumanTurn, Image, Message, Text
from ponder.wire.jsontext import dumps
from ponder.wire.registry import CLIENTS

_LEAST_CACHED_BYTES = 4096  # providers cache from about 1,024 tokens


class Conversation(Struct, frozen=True):
    turns: Sequence[HumanTurn] = ()
    cached_from: int | None = None


def conversation_of(job: Job) -> Conversation:
    if job.client is None:
        assert job.request
        turns = [_turn(index, message) for index, message in enumerate(job.request.messages) if _is_human(message)]
        return Conversation(turns, _cached_from(turns, job.request.tools, job.request.messages))
    turns = CLIENTS[job.client].human_turns(job.body)
    history = job.body.get("input" if job.client == "responses" else "messages")
    opening = [job.body.get(key) for key in ("system", "instructions", "tools")]
    return Conversation(turns, _cached_from(turns, opening, history if isinstance(history, list) else ()))


def _cached_from(turns: Sequence[HumanTurn], opening: object, history: Sequence[object]) -> int | None:
    if len(turns) < 2:
        return None
    size, counted = len(dumps(opening)), 0
    for position, turn in enumerate(turns):
        size += len(dumps(history[counted : turn.index + 1]))
        counted = turn.index + 1
        if size >= _LEAST_CACHED_BYTES:
            return position
    return None


def _is_human(message: Message) -> bool:
    return message.role == "user" and any(isinstance(part, Text | Image | Document) for part in message.parts)


def _turn(index: int, message: Message) -> HumanTurn:
    return HumanTurn(index, message.text, sum(isinstance(part, Image | Document) for part in message.parts))
