"""Computes a suite's metrics from its trials: accuracy, figures for each class, means of values, and slices.

Every metric is a ratio of two sums, to which each task adds its own `Contribution`: the mean over its trials,
so every task weighs the same. To test a difference, measure both sides on the same tasks and pair their `parts` by id.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

from agenteval.core.results.metrics import Confusion, MetricValue
from agenteval.core.results.reports import TaskLabels, TrialResult

_Z_95 = 1.959964
_UNSEEN_TASKS = 2  # imagined tasks that score 0 or 1, so that a few equal values do not give an interval of no width

MeasuredTask = tuple[TaskLabels, Sequence[TrialResult]]


class Contribution(NamedTuple):
    """What one task adds to a metric. In a plain mean, the numerator is the task's own number."""

    numerator: float
    denominator: float = 1.0


@dataclass(frozen=True)
class Measurement:
    """One metric on one version, with each task's part in it."""

    name: str
    parts: Mapping[str, Contribution]  # by the task's id. A task that is left out adds nothing to either sum.
    family: str = ""  # its key in METRICS
    subject: str = ""  # the class or the slice that it is about

    @cached_property
    def weight(self) -> float:
        return math.fsum(part.denominator for part in self.parts.values())

    @cached_property
    def value(self) -> float:
        ratio = math.fsum(part.numerator for part in self.parts.values()) / self.weight
        return min(1.0, max(0.0, round(ratio, 12)))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval, for a population that the tasks were sampled from.

        It is Wilson's, for the number of yes-or-no tasks that would have given the same variance.
        """
        value, size = self.value, self.weight
        if binary_variance := value * (1 - value):
            squares = sum((part.numerator - value * part.denominator) ** 2 for part in self.parts.values())
            variance = (squares + _UNSEEN_TASKS * binary_variance) / (self.weight + _UNSEEN_TASKS)
            size *= binary_variance / variance
        pull = _Z_95**2 / size
        centre = (value + pull / 2) / (1 + pull)
        margin = math.sqrt(pull * binary_variance + pull**2 / 4) / (1 + pull)
        return max(0.0, round(centre - margin, 9)), min(1.0, round(centre + margin, 9))

    def as_result(self) -> MetricValue:
        return MetricValue(name=self.name, value=round(self.value, 9), interval=self.interval, tasks=len(self.parts))


class Answers(NamedTuple):
    """The class that a task expects, and the share of its trials that gave each class, commonest first."""

    expected: str
    shares: dict[str, float]

    @property
    def right(self) -> float:
        return self.shares.get(self.expected, 0.0)


class ScoredTasks:
    """The scored trials of one version, with the tables that several metrics share."""

    def __init__(self, tasks: Iterable[MeasuredTask], other_side: Iterable[MeasuredTask] = ()) -> None:
        self.tasks: list[MeasuredTask] = []
        for labels, trials in tasks:
            if scored := [trial for trial in trials if trial.score is not None]:
                self.tasks.append((labels, scored))
        self.value_names = numeric_names(trial for _, trials in (*self.tasks, *other_side) for trial in trials)

    @cached_property
    def answers(self) -> dict[str, Answers]:
        """By id, for the tasks that have a `label` check."""
        answers = {}
        for labels, trials in self.tasks:
            if given := [trial.label for trial in trials if trial.label]:
                counts = Counter(one.got for one in given).most_common()
                answers[labels.id] = Answers(given[0].expected, {got: count / len(given) for got, count in counts})
        return answers

    @cached_property
    def by_class(self) -> dict[str, dict[str, Answers]]:
        """For each class that some task expects, the tasks that expect it or were given it."""
        classes = sorted({answers.expected for answers in self.answers.values()})
        involved: dict[str, dict[str, Answers]] = {name: {} for name in classes}
        for task_id, answers in self.answers.items():
            for name in {answers.expected, *answers.shares} & involved.keys():
                involved[name][task_id] = answers
        return involved


def numeric_names(trials: Iterable[TrialResult]) -> set[str]:
    """The values that are metrics. A scorer that only ever returns true or false is a check, and no metric."""
    return {name for trial in trials for name, value in trial.values.items() if not isinstance(value, bool)}


class Metric(Protocol):
    """A family of metrics. It gives each of its members that the sample has evidence for."""

    def __call__(self, sample: ScoredTasks, /) -> Iterable[Measurement]: ...


def _accuracy(sample: ScoredTasks) -> Iterator[Measurement]:
    """`accuracy`: the share of answers that name the class in the task's `label`."""
    yield Measurement("accuracy", {task_id: Contribution(answers.right) for task_id, answers in sample.answers.items()})


def _macro_f1(sample: ScoredTasks) -> Iterator[Measurement]:
    """`macro_f1`: the mean F1 of the classes that the scored tasks expect.

    It is no ratio, so a task's number is that mean plus the task's first-order influence on it (the delta method). The
    numbers have the right mean and variance, also in a paired difference, but they may lie outside 0 to 1.
    """
    classes = list(_f1(sample))
    if not classes:
        return
    numbers = dict.fromkeys(sample.answers, math.fsum(f1.value for f1 in classes) / len(classes))
    for f1 in classes:
        scale = len(numbers) / len(classes) / f1.weight
        for task_id, part in f1.parts.items():
            numbers[task_id] += scale * (part.numerator - f1.value * part.denominator)
    yield Measurement("macro_f1", {task_id: Contribution(number) for task_id, number in numbers.items()})


def _precision(sample: ScoredTasks) -> Iterator[Measurement]:
    """`precision[C]`: of the answers that name class C, the share that are right. Absent if C was never given."""
    for name, tasks in sample.by_class.items():
        parts = {
            task_id: Contribution(answers.right if answers.expected == name else 0.0, answers.shares[name])
            for task_id, answers in tasks.items()
            if name in answers.shares
        }
        yield Measurement(f"precision[{name}]", parts, subject=name)


def _recall(sample: ScoredTasks) -> Iterator[Measurement]:
    """`recall[C]`: of the tasks that expect class C, the share that get it. An answer that is no class lowers it."""
    for name, tasks in sample.by_class.items():
        parts = {task_id: Contribution(answers.right) for task_id, answers in tasks.items() if answers.expected == name}
        yield Measurement(f"recall[{name}]", parts, subject=name)


def _f1(sample: ScoredTasks) -> Iterator[Measurement]:
    """`f1[C]`: the right answers, divided by the mean of how often class C was expected and how often it was given."""
    for name, tasks in sample.by_class.items():
        parts = {}
        for task_id, answers in tasks.items():
            expected, given = float(answers.expected == name), answers.shares.get(name, 0.0)
            parts[task_id] = Contribution(expected * given, (expected + given) / 2)
        yield Measurement(f"f1[{name}]", parts, subject=name)


def _means(sample: ScoredTasks) -> Iterator[Measurement]:
    """The [mean](#means) of each number that a check measures.

    | Metric | From | Is |
    |---|---|---|
    | `recall@K` | `retrieved` | The share of the relevant documents that are among the first K. |
    | `precision@K` | `retrieved` | The relevant documents among the first K, divided by K. |
    | `ndcg@K` | `retrieved` | How near the first K are to the best order. Gain is linear, as in trec_eval. |
    | `mrr` | `retrieved` | 1 divided by the rank of the first relevant document, in the whole list. |
    | `field[PATH]` | `json.fields` | The share of answers in which that field is right. |
    | A scorer's name | `scorers` | Its numbers, with true as 1. A scorer that never returns a number is no metric. |
    | A dimension's name | `llm_rubric` | The judge's scores, with 1 as 0 and 5 as 1. |

    A scorer that a task lists twice is `NAME` and `NAME#2`. Beside a `label`, a scorer or dimension called `accuracy`
    is `mean[accuracy]`.
    """
    parts: dict[str, dict[str, Contribution]] = {name: {} for name in sorted(sample.value_names)}
    for labels, trials in sample.tasks:
        given = defaultdict(list)
        for trial in trials:
            for name, value in trial.values.items():
                given[name].append(value)
        for name in given.keys() & parts.keys():
            parts[name][labels.id] = Contribution(sum(given[name]) / len(given[name]))
    for name, of_value in parts.items():
        # A scorer or a dimension may have the name of one of the classifier's metrics.
        is_taken = sample.answers and name in ("accuracy", "macro_f1")
        yield Measurement(f"mean[{name}]" if is_taken else name, of_value)


def _pass_rates(sample: ScoredTasks) -> Iterator[Measurement]:
    """`pass_rate[tag:T]`, `pass_rate[set:S]`: the pass rate of a slice, the tasks with that tag or in that set."""
    has_sets = any(labels.set != "default" for labels, _ in sample.tasks)
    slices: dict[str, dict[str, Contribution]] = defaultdict(dict)
    for labels, trials in sample.tasks:
        part = Contribution(sum(trial.passed for trial in trials) / len(trials))
        for tag in labels.tags:
            slices[f"tag:{tag}"][labels.id] = part
        if has_sets:
            slices[f"set:{labels.set}"][labels.id] = part
    for name in sorted(slices):
        yield Measurement(f"pass_rate[{name}]", slices[name], subject=name)


# In the order in which results list them.
METRICS: dict[str, Metric] = {
    "accuracy": _accuracy,
    "macro_f1": _macro_f1,
    "mean": _means,
    "pass_rate": _pass_rates,
    "precision": _precision,
    "recall": _recall,
    "f1": _f1,
}


def measure(tasks: Iterable[MeasuredTask], other_side: Iterable[MeasuredTask] = ()) -> dict[str, Measurement]:
    """Every metric that these tasks have, by name. In a comparison, pass the `other_side`: where every trial crashed,
    only that side shows which scorers give numbers.

    - Every task weighs the same: its trials are averaged first. In the confusion table it counts once, under its
      commonest answer.
    - The classes are those that any task expects. Any other answer counts as `(no class)`.
    - A trial that crashes or times out is wrong in every metric of its task. One with no score is left out.
    - A value that several turns give is their mean. Of several labels, the task's own counts, or else the last turn's.
    - The interval treats the tasks as a sample. It is Wilson's, scaled to the variance between tasks. For `macro_f1` it
      is rough where classes have only a few tasks.
    """
    sample = ScoredTasks(tasks, other_side)
    measured: dict[str, Measurement] = {}
    for family, metric in METRICS.items():
        measured |= {one.name: replace(one, family=family) for one in metric(sample) if one.parts}
    return measured


def metric_values(tasks: Iterable[MeasuredTask]) -> list[MetricValue]:
    return [measurement.as_result() for measurement in measure(tasks).values()]


def confusion_of(tasks: Iterable[MeasuredTask]) -> Confusion:
    """Each task counts once, under the class that most of its trials gave. A tie goes to the earliest trial."""
    rows: dict[str, Counter[str]] = defaultdict(Counter)
    for answers in ScoredTasks(tasks).answers.values():
        rows[answers.expected][next(iter(answers.shares))] += 1
    return {expected: dict(rows[expected].most_common()) for expected in sorted(rows)}
