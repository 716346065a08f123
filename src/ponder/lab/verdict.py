"""Whether pairs of replies show that the level reaches a model."""

from collections.abc import Sequence
from math import exp, log
from statistics import fmean
from typing import Literal

from msgspec import Struct

from ponder.lab.stats import mean_bounds, sign_flip_p

Verdict = Literal["reaches", "no_effect", "inconclusive"]

# The pairs sent by each look at the data, and the error that the look may spend. The three add up to 5%.
LOOKS = {6: 0.02, 10: 0.015, 16: 0.015}
LEAST_EFFECT = 1.25
MOST_NO_EFFECT = 1.5
_FEWEST_PAIRS = min(LOOKS)


class Pair(Struct, frozen=True):
    """The tokens of one prompt at the lower and the higher level."""

    low: int
    high: int
    truncated: bool = False  # either reply


class Judgement(Struct, frozen=True):
    verdict: Verdict = "inconclusive"
    ratio: float | None = None  # the geometric mean of high / low
    interval: tuple[float, float] | None = None  # 95%
    p: float | None = None


def judge(pairs: Sequence[Pair], error: float) -> Judgement:
    """`error` is this look's share in `LOOKS`.

    A truncated reply counts with the length that it reached. With a dead control both sides are truncated alike, so
    the test for an effect stays exact. But it hides how large the effect is, so it bars `no_effect`.
    """
    if len(pairs) < 2:
        return Judgement()
    logs = [log((pair.high + 1) / (pair.low + 1)) for pair in pairs]
    ratio, p = exp(fmean(logs)), sign_flip_p(logs)
    bounded = len(pairs) >= _FEWEST_PAIRS and not any(pair.truncated for pair in pairs)
    verdict: Verdict = "inconclusive"
    if p <= error and ratio > LEAST_EFFECT:
        verdict = "reaches"
    elif bounded and mean_bounds(logs, error)[1] < log(MOST_NO_EFFECT):
        verdict = "no_effect"
    low, high = mean_bounds(logs, 0.025)
    return Judgement(verdict, ratio, (exp(low), exp(high)), p)
