"""A probability for each hypothesis, and which trials would move them most."""

from collections.abc import Sequence
from math import exp
from typing import Generic, NamedTuple

from agenteval.search.rates import Fit, entropy, fit_drop, fit_steady
from agenteval.search.trials import Count, V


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
