"""What the gate is asked, how it asks for scored trials, and what it answers.

It does no I/O, so a benchmark can stand in for real agents.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from agenteval.findings import Finding

Side = Literal["base", "head"]

Status = Literal["regressed", "improved", "lower", "higher", "flaky", "unchanged", "accepted", "error", "new"]


@dataclass(frozen=True, slots=True)
class Draw:
    """One trial. Asking for the same one again gives the same sample, not a new one.

    The unnamed series is shared with `run`, baselines and other diffs, so its base side may be days old.
    A named series belongs to this pair of versions alone, so both of its sides are drawn together.
    """

    task_id: str
    side: Side
    index: int
    series: str = ""


@dataclass(frozen=True, slots=True)
class Sample:
    score: float | None  # None: could not be evaluated
    passed: bool
    drawn_by: str = ""  # differs between two samples whose model calls were made by different commands
    calls_digest: str = ""  # of its model calls. Equal and not empty in a pair: head replayed every call of base
    made_no_call: bool = False  # it was seen to finish without a model call, live or replayed


class Sampler(Protocol):
    def draw(self, draws: Sequence[Draw]) -> list[Sample]:
        """Run the trials concurrently. Ask for both sides of a pair in one call."""

    def history(self, task_id: str) -> Sequence[Sample]:
        """Base's scored trials from before these two versions were first compared. Free, and the same every time.

        They may include trials of the unnamed series that `draw` will return again, and may predate provider drift.
        """

    def stored_only(self, task_id: str) -> int | None:
        """Where base cannot be run, how many trials of the unnamed series are stored for it. Otherwise None."""


@dataclass(frozen=True, kw_only=True)
class Question:
    least_trials: Mapping[str, int]  # every task to judge, with its least number of rounds
    method: Literal["evidence", "delta"] = "evidence"
    alpha: float = 0.05
    min_delta: float = 0.05
    confirm_gains: bool = False
    accepted: frozenset[str] = frozenset()  # ids whose drop must not block or count in the suite test
    agent_changed: bool = True  # false where nothing that the agent uses differs between the sides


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
    # The tasks that look broken beside too few stored trials, each with its passes, such as "1/1 → 0/12".
    too_few_stored: dict[str, str] = field(default_factory=dict)
    # The tasks with repeats that only copied an earlier answer, each with whether that left a drop undecided.
    copied: dict[str, bool] = field(default_factory=dict)


def findings_of(decision: Decision, *, strict: bool) -> list[Finding]:
    """What a decision says for the verdict, besides each task's status."""
    findings = []
    if decision.suite_regressed:
        message = "The suite as a whole is worse, beyond what noise explains."
        fix = "Look at the tasks that fell. If the drop is meant, commit with the trailer `Agenteval-Accept: suite`."
        findings.append(Finding("suite-regressed", "blocks", message, fix))
    statuses = {task.status for task in decision.tasks.values()}
    # An accepted drop pulls the suite's mean down too, so the mean says nothing then.
    if strict and ("lower" in statuses or (decision.suite_lower and "accepted" not in statuses)):
        message = "--strict blocks on drops that were seen but not confirmed."
        fix = "Raise --trials to tell them from noise, or run without --strict."
        findings.append(Finding("strict-drop", "blocks", message, fix))
    for task_id, passed in decision.too_few_stored.items():
        message = (
            f"{task_id} looks broken ({passed} passed), but base cannot be run and too few of its trials are stored "
            "to confirm it."
        )
        fix = "Save the baseline with --trials 4 or more, or fetch its commit."
        findings.append(Finding("too-few-stored-trials", "incomplete", message, fix, task_id))
    return [*findings, *_findings_of_copies(decision.copied)]


def _findings_of_copies(copied: Mapping[str, bool]) -> Iterator[Finding]:
    fix = "If the agent keeps replies, in a file outside its checkout or in a server, turn that off for these trials."
    for task_id, undecided in copied.items():
        if undecided:
            message = (
                f"{task_id} looks lower, but that cannot be confirmed: its repeats made no model call, "
                "so they only copy an earlier answer."
            )
            yield Finding("drop-not-repeatable", "incomplete", message, fix, task_id)
    if others := [task_id for task_id, undecided in copied.items() if not undecided]:
        which = f"{len(others)} tasks, such as {others[0]}," if len(others) > 1 else others[0]
        message = f"Some repeats of {which} made no model call, so they were not counted as evidence."
        yield Finding("repeats-are-copies", "note", message, fix, others[0])
