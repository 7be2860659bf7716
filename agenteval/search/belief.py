"""A probability for each hypothesis, and which trials would move them most.

A hypothesis splits the trials into "before" and "after". Neither pass rate is known, so its fit is averaged over both.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import exp, log, log2
from typing import Generic, NamedTuple

from agenteval.search.trials import Count, V

# Prior weights. They lean towards noisy tasks: expecting clean ones makes a short lucky run look conclusive.
_BEFORE = {0.99: 1.0, 0.9: 3.0, 0.75: 3.0, 0.55: 1.5, 0.35: 0.5}
_AFTER = {0.01: 1.0, 0.1: 2.0, 0.3: 3.0, 0.5: 3.0, 0.7: 3.0}
_LEAST_DROP = 0.19
_STEADY = {0.99: 3.0, 0.9: 2.0, 0.8: 1.0, 0.7: 1.0, 0.6: 1.0, 0.5: 1.0, 0.4: 1.0, 0.25: 1.0, 0.1: 1.0, 0.01: 2.0}


class Fit(NamedTuple):
    log_likelihood: float
    before: float  # the expected rate of high trials on each side
    after: float


_Grid = list[tuple[float, ...]]


def _grid(weights: dict[tuple[float, float], float]) -> _Grid:
    total = sum(weights.values())
    return [(p, q, log(weight / total), log(p), log(1 - p), log(q), log(1 - q)) for (p, q), weight in weights.items()]


_DROPS = _grid({(p, q): _BEFORE[p] * _AFTER[q] for p in _BEFORE for q in _AFTER if p - q >= _LEAST_DROP})
_NO_DROPS = _grid({(rate, rate): weight for rate, weight in _STEADY.items()})


@lru_cache(maxsize=1 << 14)
def fit_drop(high_before: int, low_before: int, high_after: int, low_after: int) -> Fit:
    return _average(_DROPS, high_before, low_before, high_after, low_after)


def fit_steady(high: int, low: int) -> Fit:
    return _average(_NO_DROPS, high, low, 0, 0)


def entropy(rate: float) -> float:
    return -rate * log2(rate) - (1 - rate) * log2(1 - rate)


def _average(grid: _Grid, high_before: int, low_before: int, high_after: int, low_after: int) -> Fit:
    logs = [
        prior + high_before * log_p + low_before * log_not_p + high_after * log_q + low_after * log_not_q
        for _, _, prior, log_p, log_not_p, log_q, log_not_q in grid
    ]
    peak = max(logs)
    total = before = after = 0.0
    for point, value in zip(grid, logs, strict=True):
        weight = exp(value - peak)
        total += weight
        before += weight * point[0]
        after += weight * point[1]
    return Fit(peak + log(total), before / total, after / total)


class Hypothesis(NamedTuple):
    prior: float
    affected: Count  # the trials so far on versions that have its cause
    helps: bool = False  # the cause raises the rate


class Option(NamedTuple, Generic[V]):
    """A version that could be tried next."""

    information: float
    chance_affected: float
    version: V


class Belief:
    """The posterior over hypotheses. Whatever their priors leave of 1 is the prior that nothing changed."""

    def __init__(self, hypotheses: Sequence[Hypothesis], total: Count) -> None:
        known = {case: _fit(*case, total) for case in {(affected, helps) for _, affected, helps in hypotheses}}
        self.fits = [known[affected, helps] for _, affected, helps in hypotheses]
        steady = fit_steady(total.high, total.trials - total.high)
        peak = max(fit.log_likelihood for fit in (steady, *known.values()))
        weights = [h.prior * exp(fit.log_likelihood - peak) for h, fit in zip(hypotheses, self.fits, strict=True)]
        unchanged = (1 - sum(h.prior for h in hypotheses)) * exp(steady.log_likelihood - peak)
        scale = unchanged + sum(weights)
        self.unchanged = unchanged / scale
        self.probabilities = [weight / scale for weight in weights]

        # What a trial's rate and noise are on a version with no cause in it, and what each cause adds to that.
        self._rate, self._noise = self.unchanged * steady.before, self.unchanged * entropy(steady.before)
        self.rate_shifts: list[float] = []
        self.noise_shifts: list[float] = []
        noises = {fit: (entropy(fit.before), entropy(fit.after)) for fit in known.values()}
        for probability, fit in zip(self.probabilities, self.fits, strict=True):
            noise_before, noise_after = noises[fit]
            self._rate += probability * fit.before
            self._noise += probability * noise_before
            self.rate_shifts.append(probability * (fit.after - fit.before))
            self.noise_shifts.append(probability * (noise_after - noise_before))

    def information(self, rate_shift: float, noise_shift: float) -> float:
        """Bits learned from one trial of a version, given the summed shifts of the hypotheses that affect it."""
        return entropy(self._rate + rate_shift) - self._noise - noise_shift

    def batch(self, options: Sequence[Option[V]], ends: tuple[V, V], width: int) -> list[V]:
        """The most informative version, and others spread over the doubt so that they do not all ask the same."""
        best = max(options, key=lambda option: option.information)
        chosen = [best.version, *ends * int(self.unchanged * (width - 1) / 2)]
        useful = [best, *(option for option in options if option.information > best.information / 4)]
        least, most = (extreme(option.chance_affected for option in useful) for extreme in (min, max))
        slots = width - len(chosen)
        for slot in range(slots):
            target = least + (most - least) * (slot + 0.5) / slots
            chosen.append(min(useful, key=lambda option: abs(option.chance_affected - target)).version)
        return chosen


def _fit(affected: Count, helps: bool, total: Count) -> Fit:
    high, low = affected.high, affected.trials - affected.high
    other_high, other_low = total.high - high, total.trials - total.high - low
    if helps:
        mirrored = fit_drop(high, low, other_high, other_low)
        return Fit(mirrored.log_likelihood, mirrored.after, mirrored.before)
    return fit_drop(other_high, other_low, high, low)
