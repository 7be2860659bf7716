"""What the test of the metrics is asked, how it requests new trials, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from agenteval.core.results.metrics import Confusion, MetricChange
from agenteval.core.results.reports import TaskLabels, TrialResult


class TrialPair(NamedTuple):
    """A trial of base and a trial of head, of one task. Neither is an error."""

    base: TrialResult
    head: TrialResult


class PairedTask(NamedTuple):
    """A task and its first pairs, which were run whatever any other trial showed."""

    labels: TaskLabels
    pairs: Sequence[TrialPair]


# Runs a new pair for each task id and index, or gives None for one that is no evidence. Asking again runs nothing.
NewPairs = Callable[[Sequence[tuple[str, int]]], Sequence[TrialPair | None]]


@dataclass(frozen=True, kw_only=True)
class MetricQuestion:
    """Which tasks' metrics to judge, and with which settings."""

    tasks: Sequence[PairedTask]
    alpha: float = 0.025  # the metrics' own share
    min_delta: float = 0.05
    max_drop: Mapping[str, float] = field(default_factory=dict)  # by metric, in place of min_delta
    # Tasks that have no pair because head did well on them. The rest of their slices would be a biased sample.
    unpaired: Sequence[TaskLabels] = ()
    accepted_tasks: frozenset[str] = frozenset()
    accepted_metrics: frozenset[str] = frozenset()
    regressed_tasks: frozenset[str] = frozenset()  # those that the gate has confirmed
    new_pairs: NewPairs | None = None  # None: take the first trials at face value
    base_is_stored: bool = False  # then only head's side of a new pair is new
    confirm_all: bool = False


@dataclass
class MetricDecision:
    """Each metric's change, and what else the verdict has to know."""

    changes: list[MetricChange] = field(default_factory=list)
    base_confusion: Confusion = field(default_factory=dict)
    head_confusion: Confusion = field(default_factory=dict)
    undecided: list[str] = field(default_factory=list)  # lower, and the trials that would settle it cannot be had
    missing: dict[str, list[str]] = field(default_factory=dict)  # by metric, the tasks on which only base gives it
    accepted_fall: dict[str, float] = field(default_factory=dict)  # by metric, how much of its fall is accepted
    not_cleared: list[str] = field(default_factory=list)  # the suspects that were confirmed or never tested
    question: MetricQuestion | None = None  # the one that it answers
