"""The metrics of a run and of a diff, as they appear in results."""

from typing import Literal

from agenteval.core.datamodel import DataModel

NO_CLASS = "(no class)"  # stands for an answer that is none of the suite's classes
Claim = Literal[
    "better",  # Head's mean score is shown to be above base's.
    "no_worse",  # It is shown to be less than the margin below base's, or head replayed every call of base.
    "worse",  # It is lower, and the diff blocks on that or on a task, or the drop is accepted.
    "undecided",  # None of these is shown. `tasks_needed` says about how many tasks would decide it.
]
Confusion = dict[str, dict[str, int]]  # how many tasks of each expected class were given each class


class Classification(DataModel):
    """What the `label` check saw in one trial."""

    expected: str
    got: str  # one of the suite's classes, or `(no class)`


class MetricValue(DataModel):
    """One metric on one version."""

    name: str
    value: float
    interval: tuple[float, float] | None = None  # 95%
    tasks: int  # how many it rests on


class MetricChange(DataModel):
    """One metric on both sides of a diff."""

    name: str
    base: float | None
    head: float | None
    delta: float | None = None
    interval: tuple[float, float] | None = None  # 95%, for `delta`
    status: Literal["regressed", "improved", "lower", "higher", "unchanged", "accepted"] = "unchanged"
    """`regressed` and `improved` are confirmed. `lower` and `higher` are not, but their interval leaves out zero."""
    tasks: int
    taken_for: dict[str, int] = {}  # for a class's recall: what head answers where base was right, commonest first
    carried_by: list[str] = []  # where it fell: a few of the tasks that fell most, worst first
