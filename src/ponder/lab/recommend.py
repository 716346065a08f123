"""The paired rule: the cheapest level whose loss against the reference is shown to be under the margin."""

from collections.abc import Mapping, Sequence
from math import ceil, log10, sqrt
from statistics import fmean
from typing import Literal

from msgspec import Struct

from ponder.core.levels import RANK, Level
from ponder.lab.stats import z_quantile

Scores = Mapping[str, float]  # by prompt, from 0 to 1; a prompt with no graded answer is absent
Standing = Literal["good_enough", "worse", "unsettled"]

DEFAULT_MARGIN = 0.05
_ONE_SIDED_95 = z_quantile(0.95)
_POWER_80 = z_quantile(0.8)


class Loss(Struct, frozen=True):
    """The reference's accuracy less a level's, on the prompts that both answered."""

    pairs: int
    observed: float
    least: float  # one-sided 95% bounds
    most: float
    standing: Standing
    cases_needed: int | None  # about how many prompts in all would settle it


class Recommendation(Struct, frozen=True):
    level: Level
    losses: dict[Level, Loss]
    unsettled: Level | None  # the most promising of the cheaper levels that the cases leave open


def recommend(
    scores: Mapping[Level, Scores], tokens: Mapping[Level, float], reference: Level, margin: float = DEFAULT_MARGIN
) -> Recommendation:
    losses: dict[Level, Loss] = {}
    for level, own in scores.items():
        differences = [score - own[prompt] for prompt, score in scores[reference].items() if prompt in own]
        if level != reference and differences:
            losses[level] = _loss(differences, margin)
    by_price = sorted([reference, *losses], key=lambda level: (tokens[level], RANK[level]))
    chosen = next(level for level in by_price if level == reference or losses[level].standing == "good_enough")
    left_open = [level for level in by_price[: by_price.index(chosen)] if losses[level].standing == "unsettled"]
    return Recommendation(chosen, losses, min(left_open, key=lambda level: losses[level].observed, default=None))


def _loss(differences: Sequence[float], margin: float) -> Loss:
    # Half a case in each cell of the two-by-two table, so that full agreement on a few cases proves nothing.
    count = len(differences) + 2
    centre = sum(differences) / count
    variance = (sum(difference**2 for difference in differences) + 1) / count - centre**2
    reach = _ONE_SIDED_95 * sqrt(variance / count)
    least, most, observed = max(centre - reach, -1), min(centre + reach, 1), fmean(differences)
    standing: Standing = "good_enough" if most < margin else "worse" if least > margin else "unsettled"
    needed = _cases_needed(len(differences), observed, variance, margin) if standing == "unsettled" else None
    return Loss(len(differences), observed, least, most, standing, needed)


def _cases_needed(pairs: int, observed: float, variance: float, margin: float) -> int:
    """Enough to settle it four times in five, if the loss and the disagreement stay as they are."""
    # No number of cases settles a loss right at the margin, and a lead over the reference is likely luck.
    gap = max(abs(margin - max(observed, 0)), margin / 2)
    needed = max(variance * ((_ONE_SIDED_95 + _POWER_80) / gap) ** 2, 2 * pairs, 10)
    step: int = 10 ** max(1, int(log10(needed)) - 1)
    return ceil(needed / step) * step
