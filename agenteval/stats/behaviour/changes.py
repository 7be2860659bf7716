"""A change in one feature: how large it is, whether that is worth a line, and its figures."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from agenteval.core.behaviour import Feature, Features
from agenteval.core.behaviour.features import CallsTool, Quantity, SaysPhrase
from agenteval.core.results.behaviour import BehaviourChange, BehaviourExample
from agenteval.stats.behaviour.candidates import Pairs, values_of

LEAST_RATIO = 1.2
"""The factor by which `length`, `steps` or `tokens` must move over all tasks, to be listed"""
CLEAR_RATIO = 2
"""The same factor, for a change in single tasks"""
LEAST_POINTS = 0.1
"""How far the rate of any other feature must move"""
LEAST_PHRASE_POINTS = 0.4
"""The same for a phrase, since any rewording moves the rates of common words a little"""
RARE_RATIO = 3
"""The factor by which a rate may move instead"""
STEADY = 0.5
"""How far a rate must move, for a change in single tasks"""

TaskValues = dict[str, tuple[list[float], list[float]]]  # base's and head's, by task id


@dataclass(frozen=True, kw_only=True)
class FeatureChange:
    """A feature that head has more or less of than base."""

    feature: Feature
    rose: bool
    summary: str
    figures: str
    base: float  # a share of trials, or the median of an amount
    head: float
    size: float  # the mean shift of all tasks, up to 1
    compared: int  # how many tasks there are
    tasks: dict[str, float]  # those behind it, the clearest first, each with a value between base's and head's

    def shown_by(self, task: str, trial: Features) -> bool:
        """Whether a trial of one of `tasks` behaves as head does, and not as base does."""
        value = self.feature.value(trial)
        return value is not None and (value > self.tasks[task] if self.rose else value < self.tasks[task])

    def result(self, example: BehaviourExample | None = None) -> BehaviourChange:
        return BehaviourChange(
            feature=self.feature.name,
            summary=self.summary,
            figures=self.figures,
            base=self.base,
            head=self.head,
            tasks=list(self.tasks),
            example=example,
        )


def task_values(feature: Feature, pairs: Pairs) -> TaskValues:
    """The values in each task where the feature applies on both sides."""
    values = {task: (values_of(feature, base), values_of(feature, head)) for task, (base, head) in pairs.items()}
    return {task: sides for task, sides in values.items() if all(sides)}


def shifts(feature: Feature, rose: bool, values: TaskValues) -> dict[str, float]:
    """How far each task moved in the given direction. 1 is from never to always, or by `CLEAR_RATIO`."""
    moved = {}
    for task, (base, head) in values.items():
        before, after = sum(base) / len(base), sum(head) / len(head)
        if isinstance(feature, Quantity):
            shift = math.log((after + feature.padding) / (before + feature.padding), CLEAR_RATIO)
        else:
            shift = after - before
        moved[task] = shift if rose else -shift
    return moved


def _means(values: TaskValues) -> tuple[list[float], list[float]]:
    """Each task's mean on base, and on head, so that a task with more trials weighs no more."""
    return [fmean(base) for base, _ in values.values()], [fmean(head) for _, head in values.values()]


def worth_a_line(feature: Feature, rose: bool, values: TaskValues) -> bool:
    """Whether the change over all these tasks is large enough for a reader to care."""
    shift = fmean(shifts(feature, rose, values).values()) if values else 0
    if shift <= 0:
        return False
    if isinstance(feature, Quantity):
        return shift >= math.log(LEAST_RATIO, CLEAR_RATIO)
    low, high = sorted(map(fmean, _means(values)))
    least = LEAST_PHRASE_POINTS if isinstance(feature, SaysPhrase) else LEAST_POINTS
    return shift >= least or high >= RARE_RATIO * low or 1 - low >= RARE_RATIO * (1 - high)


def described(
    feature: Feature, rose: bool, values: TaskValues, compared: int, only: Collection[str] = ()
) -> FeatureChange:
    """The change with its sentence and figures. `only` names its tasks, if it was shown for those alone."""
    moved = shifts(feature, rose, values)
    behind = [task for task in only or moved if moved[task] > 0]
    if isinstance(feature, Quantity):
        behind = [task for task in behind if moved[task] >= math.log(LEAST_RATIO, CLEAR_RATIO)] or behind
    behind.sort(key=lambda task: -moved[task])
    theirs = {task: values[task] for task in behind}
    where = f", in {len(behind):,} of {compared:,} inputs"

    on_base, on_head = _means(values)
    wholly = not any(on_base if rose else on_head)
    if isinstance(feature, Quantity):
        in_few = 2 * len(behind) <= len(values)  # the median of all tasks would then not show it
        base, head = map(median, _means(theirs) if in_few else (on_base, on_head))
        unit = feature.unit.removesuffix("s") if head == 1 else feature.unit
        figures = f"median {_number(base)} → {_number(head)} {unit}{where if in_few else ''}"
    else:
        base, head = fmean(on_base), fmean(on_head)
        by_input = isinstance(feature, CallsTool) or (only and 2 * len(behind) <= len(values))
        if by_input and {*on_base, *on_head} <= {0, 1}:
            figures = f"{sum(on_base):,.0f} → {sum(on_head):,.0f} of {len(values):,} inputs"
        elif only and len(behind) < len(values):
            base, head = map(fmean, _means(theirs))
            figures = f"{_percent(base)} → {_percent(head)}{where}"
        else:
            figures = f"{_percent(base)} → {_percent(head)}"
    return FeatureChange(
        feature=feature,
        rose=rose,
        summary=feature.sentence(rose, wholly),
        figures=figures,
        base=base,
        head=head,
        size=sum(max(-1, min(moved[task], 1)) for task in only or moved) / compared,
        compared=compared,
        tasks={task: _midpoint(*sides) for task, sides in theirs.items()},
    )


def _midpoint(base: Sequence[float], head: Sequence[float]) -> float:
    return (fmean(base) + fmean(head)) / 2


def _number(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 10 else f"{round(amount, 1):g}"


def _percent(share: float) -> str:
    """A share that is nearly none or nearly all must not read as 0% or 100%."""
    return f"{share:.2%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"
