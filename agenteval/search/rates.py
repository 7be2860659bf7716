"""How well a split of the trials into "before" and "after" fits, when neither pass rate is known."""

from functools import lru_cache
from math import exp, log, log2
from typing import NamedTuple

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
