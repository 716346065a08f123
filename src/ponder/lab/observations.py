"""What a probe saw."""

from statistics import fmean
from typing import Literal

from msgspec import Struct

from ponder.core.levels import Level
from ponder.core.paths import Fields
from ponder.lab.verdict import Pair, Verdict

Measure = Literal["thinking_tokens", "output_tokens"]


class BudgetCheck(Struct, frozen=True, kw_only=True):
    by: Literal["server", "ponder"] | None  # None: nothing can enforce one
    binds: bool | None = None  # None: not shown either way
    tokens: int | None = None  # the budget that was tried
    thought: tuple[int, ...] = ()


class Observations(Struct, kw_only=True):
    """None means that the calls did not show it."""

    model: str
    verdict: Verdict = "inconclusive"
    ratio: float | None = None  # the geometric mean of (high + 1) / (low + 1)
    interval: tuple[float, float] | None = None  # 95%
    p: float | None = None
    low: Level | None = None
    high: Level | None = None
    sent: dict[Level, Fields] = {}  # at the two ends
    measure: Measure = "output_tokens"
    pairs: list[Pair] = []
    accepted_levels: list[Level] = []
    refused_levels: list[Level] = []
    accepts_nonsense: bool | None = None
    off_is_off: bool | None = None
    starts_in_thinking: bool | None = None
    budget: BudgetCheck = BudgetCheck(by=None)
    max_tokens: int
    calls: int = 0
    truncated: int = 0
    failed: int = 0
    errors: list[str] = []
    output_tokens: int = 0
    cost: float | None = None
    causes: list[str] = []
    config: str | None = None  # YAML that would mend what was found

    @property
    def ratio_text(self) -> str:
        if self.ratio is None or self.interval is None:
            return "no ratio could be measured"
        ratio, least, most = (f"{n:,.0f}" if n >= 100 else f"{n:.3g}" for n in (self.ratio, *self.interval))
        unit = self.measure.replace("_", " ")
        if not any(pair.low for pair in self.pairs):
            used = f"{self.high} used {fmean(pair.high for pair in self.pairs):,.0f} {unit} on average"
            return f"{used}, and {self.low} none (ratio {ratio}, 95% interval {least} to {most})"
        return f"{self.high} used {ratio}× the {unit} of {self.low} (95% interval {least} to {most})"
