"""What a run of `tune` shows, level by level."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ponder.core.errors import PonderError
from ponder.core.levels import Level
from ponder.core.paths import Fields
from ponder.lab.caller import Sample, total_cost
from ponder.lab.cases import Case
from ponder.lab.recommend import Loss, Scores, recommend
from ponder.lab.stats import wilson
from ponder.lab.subject import Subject

Grade = Literal["right", "wrong", "truncated", "failed", "refused", "unchecked"]


class Trial(Struct, frozen=True):
    """One case at one level."""

    case: Case
    level: Level
    sample: Sample
    grade: Grade
    error: str | None = None


class LevelResult(Struct, frozen=True, kw_only=True):
    """Accuracy is over the prompts with a graded answer. The means are per reply, and take in the truncated ones."""

    level: Level
    sent: Fields
    graded: int
    accuracy: float | None
    interval: tuple[float, float] | None  # 95%
    output_tokens: float | None
    thinking_tokens: float | None
    seconds: float | None
    cost: float | None
    truncated: int
    failed: int
    unchecked: int  # the user's command gave no grade
    refused: bool
    loss: Loss | None = None  # against the reference


class Results(Struct, kw_only=True):
    model: str
    agent: str | None
    recommended: Level
    reference: Level
    margin: float
    unsettled: Level | None  # a cheaper level that these cases neither clear nor rule out
    cases_needed: int | None
    cases: int
    prompts: int  # repeats count as one
    levels: list[LevelResult]
    errors: list[str]
    max_tokens: int | None = None
    calls: int = 0  # made by this run
    reused: int = 0  # answers kept from earlier runs
    cost: float | None = None  # of this run's calls
    advice: list[str] = []
    applied: bool = False

    def at(self, level: Level) -> LevelResult:
        return next(each for each in self.levels if each.level == level)


def results_of(subject: Subject, sent: Mapping[Level, Fields], trials: Sequence[Trial], margin: float) -> Results:
    by_level = {level: [trial for trial in trials if trial.level == level] for level in sent}
    scores = {level: score for level, own in by_level.items() if (score := _scores(own))}
    rows = {level: _row(level, sent[level], own, scores.get(level, {})) for level, own in by_level.items()}
    errors = list(dict.fromkeys(trial.error for trial in trials if trial.error))[:3]
    taken = [level for level, row in rows.items() if level in scores or not row.refused]
    if not taken or taken[-1] not in scores:
        raise _without_reference(taken[-1] if taken else None, trials)
    advised = recommend(scores, {level: rows[level].output_tokens or 0 for level in scores}, taken[-1], margin)
    return Results(
        model=subject.target.name,
        agent=subject.order.agent,
        recommended=advised.level,
        reference=taken[-1],
        margin=margin,
        unsettled=advised.unsettled,
        cases_needed=advised.losses[advised.unsettled].cases_needed if advised.unsettled else None,
        cases=max(map(len, by_level.values())),
        prompts=len({trial.case.prompt_key for trial in trials}),
        levels=[replace(row, loss=advised.losses.get(level)) for level, row in rows.items()],
        errors=errors,
    )


def _scores(trials: Iterable[Trial]) -> Scores:
    marks = defaultdict(list)
    for trial in trials:
        if trial.grade in ("right", "wrong"):
            marks[trial.case.prompt_key].append(trial.grade == "right")
    return {prompt: fmean(each) for prompt, each in marks.items()}


def _row(level: Level, sent: Fields, trials: Sequence[Trial], scores: Scores) -> LevelResult:
    grades = Counter(trial.grade for trial in trials)
    replies = [trial.sample for trial in trials if trial.sample.replied]
    accuracy, cost = _mean(scores.values()), total_cost(replies)
    counted = any(reply.thinking_tokens is not None for reply in replies)
    return LevelResult(
        level=level,
        sent=sent,
        graded=len(scores),
        accuracy=accuracy,
        interval=None if accuracy is None else wilson(accuracy, len(scores)),
        output_tokens=_mean(reply.output_tokens for reply in replies),
        thinking_tokens=_mean(reply.thinking_tokens or 0 for reply in replies) if counted else None,
        seconds=_mean(reply.seconds for reply in replies),
        cost=None if cost is None else cost / len(replies),
        truncated=grades["truncated"],
        failed=grades["failed"],
        unchecked=grades["unchecked"],
        refused=grades["refused"] > 0,
    )


def _mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return fmean(listed) if listed else None


def _without_reference(reference: Level | None, trials: Sequence[Trial]) -> PonderError:
    own = [trial for trial in trials if reference in (None, trial.level)]
    counts = ", ".join(f"{count} {grade}" for grade, count in Counter(trial.grade for trial in own).items())
    cause = next((trial.error for trial in own if trial.error), "Raise --max-tokens, or leave it out with --levels.")
    return PonderError(
        f"No answer at {reference or 'any level'} could be graded ({counts}), so no level can be recommended. {cause}"
    )
