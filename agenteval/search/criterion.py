"""What tells base from head: passing, a score above some cut, or starting at all."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Literal

from agenteval.search.trials import DoesNotStart, Scored


@dataclass(frozen=True, slots=True)
class PassCriterion:
    kind: Literal["passed", "score", "starts"] = "passed"
    cut: float = 0.0  # for "score" only

    def is_high(self, outcome: Scored | DoesNotStart) -> bool:
        if isinstance(outcome, DoesNotStart):
            return False
        if self.kind == "score":
            return outcome.score > self.cut
        return self.kind == "starts" or outcome.passed


def fit_yardstick(base: Sequence[Scored], head: Sequence[Scored], min_delta: float) -> PassCriterion:
    """Passing, unless the mean fell by over `min_delta` and a cut in the scores separates the sides better."""
    base_mean, head_mean = fmean(trial.score for trial in base), fmean(trial.score for trial in head)
    if base_mean - head_mean <= min_delta:
        return PassCriterion()

    def gap(criterion: PassCriterion) -> float:
        return sum(map(criterion.is_high, base)) / len(base) - sum(map(criterion.is_high, head)) / len(head)

    scores = sorted({trial.score for trial in (*base, *head)})
    midpoint = (base_mean + head_mean) / 2
    cuts = sorted(((lower + upper) / 2 for lower, upper in pairwise(scores)), key=lambda cut: abs(cut - midpoint))
    # Ties go to passing, then to the most central cuts: the outer ones would only fit noise.
    return max([PassCriterion(), *(PassCriterion("score", cut) for cut in cuts[:3])], key=gap)
