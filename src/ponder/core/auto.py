"""Auto: one level for each turn, from the human messages alone, so a tool loop and every replica agree."""

from collections.abc import Sequence

from msgspec import Struct

from ponder.core.auto_signals import lowering_signal, raising_signals
from ponder.core.errors import InvalidArgument, did_you_mean, quoted
from ponder.core.injected import human_text
from ponder.core.levels import LEVELS, RANK, Level
from ponder.core.messages import HumanTurn

TURN_KINDS: dict[str, Level] = {
    "chat": "medium",
    "coding": "high",
    "research": "high",
    "subagent": "medium",
    "plan": "medium",
    "workflow": "medium",
    "canvas": "medium",
    "mcp": "medium",
    "cron": "low",
    "heartbeat": "low",
    "webhook": "low",
    "voice": "low",
    "channel": "low",
    "utility": "low",
    "vision": "low",
}
_FLOOR: Level = "low"


class Pick(Struct, frozen=True):
    level: Level
    rules: tuple[str, ...] = ()  # what moved it from the start, for the receipt


def parse_turn(value: object, place: str) -> str:
    if isinstance(value, str) and (kind := value.strip().lower()) in TURN_KINDS:
        return kind
    hint = did_you_mean(value, TURN_KINDS, cutoff=0.4)
    raise InvalidArgument(f"{place}: {quoted(value)} is not a kind of turn.{hint} Accepted: {', '.join(TURN_KINDS)}.")


def picks(turns: Sequence[HumanTurn], start: Level, ceiling: Level, only_rises_from: int | None = None) -> list[Pick]:
    """One pick for each turn, which later turns never change.

    A turn that holds only injected text repeats the pick before it. From the position `only_rises_from` on, the level
    never falls, because a change would cost the prompt cache.
    """
    made: list[Pick] = []
    pick = _bounded(RANK[start], [], ceiling)
    for position, turn in enumerate(turns):
        text, before = human_text(turn.text), pick.level
        if text or turn.attachments:
            pick = _pick(text, turn.attachments, start, ceiling)
        if only_rises_from is not None and position > max(only_rises_from, 0) and RANK[pick.level] < RANK[before]:
            pick = Pick(before, (*pick.rules, f"held at {before} to keep the prompt cache"))
        made.append(pick)
    return made


def _pick(text: str, attachments: int, start: Level, ceiling: Level) -> Pick:
    if raised := raising_signals(text) + (["attachments"] if attachments else []):
        return _bounded(RANK[start] + len(raised), [f"up for {signal}" for signal in raised], ceiling)
    if lowered := lowering_signal(text):
        return _bounded(RANK[start] - 1, [f"down for {lowered}"], ceiling)
    return _bounded(RANK[start], [], ceiling)


def _bounded(rank: int, rules: list[str], ceiling: Level) -> Pick:
    if max(rank, RANK[_FLOOR]) > RANK[ceiling]:
        return Pick(ceiling, (*rules, f"capped at {ceiling}"))
    if rank < RANK[_FLOOR]:
        return Pick(_FLOOR, (*rules, f"never below {_FLOOR}"))
    return Pick(LEVELS[rank], tuple(rules))
