"""Measures a judge against people's marks, and corrects its pass rate with them. Every function here is pure.

A *rating* is what a person and the judge each said of one answer: True or False for pass or fail, or a name such as
"A", "B" or "tie" for a pair of answers. Every interval is a 95% interval.
"""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import NormalDist, fmean

from agenteval.stats.preference import sign_test

Choice = bool | str
Rating = tuple[Choice, Choice]  # the person's, then the judge's
Bounds = tuple[float, float]

_Z = NormalDist().inv_cdf(0.975)
# A few marks often hold no disagreement at all, which would give an interval of no width. So a variance is worked out
# as if there were this many more marks, spread evenly over all that a person and the judge could have said.
_ADDED_MARKS = 2
LEAST_MARKS = 20
"""Marks that it takes to call a judge no better than chance, and the size of a batch"""
LEAST_OTHER_MARKS = 5
"""How many of those must differ from the commonest mark"""
USEFUL_KAPPA = 0.4
"""A useful kappa: the usual lower end of moderate agreement"""


@dataclass(frozen=True)
class Proportion:
    """So many out of so many."""

    count: int
    of: int

    @property
    def value(self) -> float | None:
        return self.count / self.of if self.of else None

    @property
    def interval(self) -> Bounds | None:
        return wilson_interval(self.count / self.of, self.of) if self.of else None


@dataclass(frozen=True, kw_only=True)
class AgreementFigures:
    """How well the judge agrees with people on the same answers."""

    marks: int
    has_enough_marks: bool  # see `can_test_a_judge`
    agreement: float
    agreement_interval: Bounds
    kappa: float | None  # Cohen's; None where people gave every answer the same mark, which cannot test a judge
    kappa_interval: Bounds | None
    always_pass: float | None  # the agreement of a judge that passes everything; None where only pairs were marked
    always_commonest: float  # the agreement of a judge that always gives people's commonest mark
    too_lenient: Proportion  # of the answers that people failed, those that the judge passed
    too_harsh: Proportion  # of the answers that people passed, those that the judge failed

    @property
    def no_better_than_chance(self) -> bool:
        """Whether there are marks enough to rule out a useful judge, and they do not show that it beats chance."""
        if self.kappa_interval is None or not self.has_enough_marks:
            return False
        low, high = self.kappa_interval
        return low <= 0 and high < USEFUL_KAPPA


def can_test_a_judge(marks: Sequence[Hashable]) -> bool:
    """Whether people's marks are many and varied enough to show that a judge is no better than chance."""
    return len(marks) >= LEAST_MARKS and len(marks) - max(Counter(marks).values()) >= LEAST_OTHER_MARKS


def measure_agreement(ratings: Sequence[Rating]) -> AgreementFigures:
    """`ratings` is not empty. Those of single answers and those of pairs are best measured apart."""
    table = Counter(ratings)
    by_people = Counter(person for person, _ in ratings)
    marks = len(ratings)
    agreement = fmean(person == judge for person, judge in ratings)
    kappa, kappa_interval = None, None
    if len(by_people) > 1:
        kappa, _ = _kappa_and_variance(table)
        centre, variance = _kappa_and_variance(_with_added_marks(table))
        reach = _Z * math.sqrt(variance)
        kappa_interval = (max(-1.0, min(kappa, centre - reach)), min(1.0, max(kappa, centre + reach)))
    return AgreementFigures(
        marks=marks,
        has_enough_marks=can_test_a_judge([person for person, _ in ratings]),
        agreement=agreement,
        agreement_interval=wilson_interval(agreement, marks),
        kappa=kappa,
        kappa_interval=kappa_interval,
        always_pass=by_people[True] / marks if by_people[True] or by_people[False] else None,
        always_commonest=max(by_people.values()) / marks,
        too_lenient=Proportion(table[False, True], by_people[False]),
        too_harsh=Proportion(table[True, False], by_people[True]),
    )


@dataclass(frozen=True, kw_only=True)
class AgreementShift:
    """How agreement moved from base's judge to head's, on the same marks."""

    gained: int  # the marks that only head's judge agrees with
    lost: int  # the marks that only base's judge agrees with
    delta: float
    interval: Bounds
    p_value: float  # of McNemar's exact test, two-sided

    def is_beyond_noise(self, alpha: float = 0.05) -> bool:
        return self.p_value <= alpha


def compare_judges(agreed: Sequence[tuple[bool, bool]]) -> AgreementShift:
    """`agreed` says, for each of one or more marks, whether base's judge agreed with it and whether head's did."""
    table = Counter(agreed)
    gained, lost = table[False, True], table[True, False]
    delta = (gained - lost) / len(agreed)
    # This is Agresti and Min's interval, which adds half a mark to each of the four cases.
    total = len(agreed) + 2
    centre = (gained - lost) / total
    reach = _Z * math.sqrt(((gained + lost + 1) / total - centre**2) / total)
    return AgreementShift(
        gained=gained,
        lost=lost,
        delta=delta,
        interval=(max(-1.0, centre - reach), min(1.0, centre + reach)),
        p_value=min(1.0, 2 * sign_test(max(gained, lost), min(gained, lost))),
    )


def corrected_rate(sample: Sequence[tuple[bool, bool]], judged_rate: float, answers: int) -> tuple[float, Bounds]:
    """Estimates the share of answers that people would pass, by prediction-powered inference with power tuning.

    The judge passed `judged_rate` of all the `answers`. `sample` holds the ratings of a random part of those answers.
    """
    marks = len(sample)
    by_people, by_judge = fmean(person for person, _ in sample), fmean(judge for _, judge in sample)
    # Power tuning trusts the judge as far as it predicts the marks. At 0, the marks alone give the result.
    weight = 0.0
    if 0 < by_judge < 1:
        covariance = fmean(person and judge for person, judge in sample) - by_people * by_judge
        weight = min(1.0, max(0.0, covariance / (by_judge * (1 - by_judge))))
    value = min(1.0, max(0.0, by_people + weight * (judged_rate - by_judge)))

    # The interval is Wilson's, for the number of marks that alone would have given the same variance.
    table = _with_added_marks(Counter(sample))
    alone = _variance([(float(person), count) for (person, _), count in table.items()])
    left = _variance([(float(person) - weight * float(judge), count) for (person, judge), count in table.items()])
    marked_share = min(1.0, marks / answers)
    variance = marked_share * alone + (1 - marked_share) * left
    return value, wilson_interval(value, marks * alone / variance)


def wilson_interval(share: float, count: float) -> Bounds:
    """Wilson's interval for a share of `count` independent yes-or-no results."""
    pull = _Z**2 / count
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(0.0, min(share, centre - reach)), min(1.0, max(share, centre + reach))


def _with_added_marks(table: Mapping[Rating, float]) -> dict[Rating, float]:
    choices = {choice for rating in table for choice in rating}
    if choices & {True, False}:
        choices |= {True, False}
    cells = list(product(sorted(choices, key=str), repeat=2))
    return {(person, judge): table.get((person, judge), 0) + _ADDED_MARKS / len(cells) for person, judge in cells}


def _kappa_and_variance(table: Mapping[Rating, float]) -> tuple[float, float]:
    """Cohen's kappa, and its variance by the delta method."""
    total = sum(table.values())
    choices = sorted({choice for rating in table for choice in rating}, key=str)
    by_people, by_judge = dict.fromkeys(choices, 0.0), dict.fromkeys(choices, 0.0)
    for (person, judge), count in table.items():
        by_people[person] += count / total
        by_judge[judge] += count / total
    observed = sum(count for (person, judge), count in table.items() if person == judge) / total
    chance = sum(by_people[choice] * by_judge[choice] for choice in choices)
    kappa = (observed - chance) / (1 - chance)
    influences = [
        (((person == judge) - (1 - kappa) * (by_judge[person] + by_people[judge])) / (1 - chance), count)
        for (person, judge), count in table.items()
    ]
    return kappa, _variance(influences) / total


def _variance(counted: Sequence[tuple[float, float]]) -> float:
    """The variance of values, each of which is given with how often it occurs."""
    counts = [count for _, count in counted]
    mean = fmean([value for value, _ in counted], counts)
    return fmean([(value - mean) ** 2 for value, _ in counted], counts)
