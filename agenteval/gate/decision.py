"""What the gate is asked, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from agenteval.gate.sampling import Draw

Status = Literal["regressed", "improved", "lower", "higher", "flaky", "unchanged", "accepted", "error", "new"]


@dataclass(frozen=True, kw_only=True)
class Question:
    least_trials: Mapping[str, int]  # every task to judge, with its least number of rounds
    method: Literal["evidence", "delta"] = "evidence"
    alpha: float = 0.05
    min_delta: float = 0.05
    confirm_gains: bool = False
    accepted: frozenset[str] = frozenset()  # ids whose drop must not block or count in the suite test


@dataclass(kw_only=True)
class TaskDecision:
    status: Status
    shown: list[Draw]  # the trials, of both sides, behind the scores and counts to report
    drift: bool = False  # new base trials contradict the stored ones


@dataclass(kw_only=True)
class Decision:
    tasks: dict[str, TaskDecision]
    # Means over tasks, from trials chosen without regard to how they came out. None where no pair was scored.
    base_score: float | None
    head_score: float | None
    head_pass_rate: float | None
    interval: tuple[float, float] | None  # 95%, for head_score - base_score
    suite_regressed: bool = False
    suite_lower: bool = False  # the interval is wholly below zero
    drift: bool = False
    detectable_drop: float | None = None  # the smallest fall of the suite's mean that this run would likely have seen
    undecided: list[str] = field(default_factory=list)  # sentences: why the verdict can be no better than incomplete
