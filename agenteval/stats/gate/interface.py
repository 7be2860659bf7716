"""The gate's types: what it is asked, how it requests scored trials, and what it answers.

The gate does no I/O. It gets every trial through a `Sampler`, so a benchmark can run it on simulated agents.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from agenteval.core import catalogue
from agenteval.core.findings import Finding
from agenteval.core.results.metrics import Claim
from agenteval.core.wording import plural

Side = Literal["base", "head"]

Status = Literal[
    "regressed",  # Confirmed worse. It blocks.
    "improved",  # Confirmed better. Gains are tested only with `--confirm-gains`.
    "lower",  # A drop was seen, and neither confirmed nor cleared. `--strict` blocks on it.
    "higher",  # A gain was seen. It was not tested or, with `--confirm-gains`, not confirmed.
    "flaky",  # Its results vary within a side, and no change was shown.
    "unchanged",  # Its score moved by no more than `gate.min_delta`. The answers may still differ.
    "accepted",  # Lower, but a commit accepts that. It neither blocks nor counts in the test of the suite.
    "traded",  # A row of a dataset that fell while others were fixed. It does not block.
    "error",  # A trial could not be evaluated, and the task is not confirmed worse. The verdict cannot be `ok`.
    "new",  # It has no base side.
    "skipped",  # A quick diff left it out, because base scores 0 on it.
    "unscored",  # Its trials finished, but it has no check, or waits for a person's score.
]


@dataclass(frozen=True, slots=True)
class SampleKey:
    """Identifies one trial of a task. Asking for the same key again gives the same sample, not a new one.

    The unnamed series is shared with `run`, baselines and other diffs, so its base side may be days old. A named series
    belongs to this pair of versions alone, so both of its sides are run at the same time.
    """

    task_id: str
    side: Side
    index: int
    series: str = ""


@dataclass(frozen=True, slots=True)
class Sample:
    """The result of one trial, as a `Sampler` returns it."""

    score: float | None  # None: could not be evaluated, unless it is `unscored`
    passed: bool
    # A digest of its model calls. If two trials have the same one, and it is not empty, one replayed the other.
    calls_digest: str = ""
    made_no_call: bool = False  # it was seen to finish without a model call, live or replayed
    crashed: bool = False  # the agent crashed or timed out
    retried: bool = False  # its first attempt did
    ran_away: bool = False  # it was stopped for using far more calls or tokens than its task ever did
    unscored: bool = False  # the agent finished, and there is no check, or only a person can give the score


class ScoredTrial(NamedTuple):
    """A trial that was scored, as the statistics see it."""

    score: float
    passed: bool
    calls_digest: str = ""


class TaskHistory(NamedTuple):
    """What was known of a task before these two versions were first compared.

    A task's history is its earlier scores under the same task hash and model, on base and the 50 commits before it,
    from the cache and from git notes. It guides where trials are spent, and never counts as evidence. So stale
    history can cost trials or hide a drop, but cannot raise a false alarm.

    Where history stands in for base, base has no score and the suite has no interval or claim. Both sides always run
    under `gate.max_increase` and `--require`, after a change to dependencies, and for rows of a dataset, accepted
    tasks and those that a person scores. `--no-cache` uses no history.
    """

    scores: Sequence[ScoredTrial] = ()  # on base and the commits before it
    cached: int = 0  # how many of base's trials in the unnamed series are cached, and so cost nothing
    at_risk: bool = False  # it fell in a recent diff, or its tools were edited
    of_base: bool = False  # some of the scores are of base itself, and not of a commit before it


class RetryCounts(NamedTuple):
    """How many of the same number of trials needed a retry on each side."""

    trials: int
    base: int | None  # None where base is only stored
    head: int


class Sampler(Protocol):
    """The gate's source of trials and of history."""

    async def sample(self, keys: Sequence[SampleKey], /) -> list[Sample]:
        """Run the trials concurrently. If not all can run at once, the tasks that were first asked for go first."""

    def history(self, task_id: str) -> TaskHistory:
        """The task's history, which must be the same every time that these two versions are compared."""

    def stored_only(self, task_id: str) -> int | None:
        """Where base cannot be run, how many trials of the unnamed series are stored for it. Otherwise None."""


@dataclass(frozen=True, kw_only=True)
class ClaimRule:
    """What counts as no worse, and which claim must be shown, if any."""

    margin: float = 0.05
    alpha: float = 0.05  # the most that a claim may risk being wrong; the tests that block have their own
    require: Literal["better", "no_worse"] | None = None

    @property
    def bound(self) -> float:
        """What head's mean minus base's must be shown to exceed."""
        return 0.0 if self.require == "better" else -self.margin

    @property
    def alpha_for_bound(self) -> float:
        """The level of that test. `better` is one side of a two-sided test."""
        return self.alpha / 2 if self.require == "better" else self.alpha

    def is_met_by(self, claim: Claim) -> bool:
        return self.require is None or claim in ("better", self.require)


@dataclass(frozen=True, kw_only=True)
class GateQuestion:
    """What the gate is asked to judge, and with which settings."""

    least_trials: Mapping[str, int]  # the id of every task to judge, with its minimum number of trials
    method: Literal["evidence", "delta"] = "evidence"
    alpha: float = 0.05
    min_delta: float = 0.05
    quick: bool = False
    """A quick diff trusts one pass, and runs base only to confirm. Unless there is a score threshold, it skips a
    task that has scored 0 three times or more and never more. It catches an outright break about as well as a full
    diff, and misses more of the tasks that start to fail now and then.
    """
    may_skip: bool = False  # tasks on which base scores 0 may be left out
    confirm_gains: bool = False
    confirm_all: bool = False  # keep confirming tasks after the diff is known to block
    blame: bool = False  # regressed tasks will be blamed, so a few are worth confirming however long it takes
    accepted: frozenset[str] = frozenset()  # ids whose drop must not block or count in the suite test
    paired: frozenset[str] = frozenset()  # ids that run on both sides, whatever their history
    unchecked: frozenset[str] = frozenset()  # ids with no check: they fail only by not finishing, and are in no mean
    pass_on_any_answer: frozenset[str] = frozenset()  # ids whose checks only forbid things
    claim: ClaimRule = ClaimRule()
    sheets: Mapping[str, str] = field(default_factory=dict)  # for each id that is a row of a dataset, its sheet
    critical: frozenset[str] = frozenset()  # ids of rows that may not be traded
    broke_a_ban: Callable[[str], bool] = lambda task_id: False  # whether head has, in this task's trials so far
    # Whether anything that the agent uses differs between the sides. It is asked once every task has been run.
    agent_changed: Callable[[], bool] = lambda: True


@dataclass(kw_only=True)
class TaskDecision:
    """The gate's answer for one task."""

    status: Status
    shown: list[SampleKey]  # the trials, of both sides, behind the scores and counts to report
    drift: bool = False  # new base trials contradict the stored ones
    history: Sequence[ScoredTrial] = ()  # reported in place of base's trials, where base was not run


@dataclass(kw_only=True)
class SheetDecision:
    """The gate's answer for a sheet that was judged whole."""

    name: str
    claim: Claim  # only `worse` blocks
    fixed: int  # rows on which head did better in the first trials
    broken: int


@dataclass(kw_only=True)
class ClaimDecision:
    """What the suite's mean score shows, whatever single tasks did."""

    claim: Claim
    missed: bool = False  # head is shown to miss the required claim
    fixed: int = 0
    broken: int = 0
    tasks_needed: int | None = None


@dataclass(kw_only=True)
class Decision:
    """The gate's answer: a status for each task, and the result and figures for the suite."""

    tasks: dict[str, TaskDecision]
    # Means over tasks, from trials chosen without regard to how they came out. None where a side lacks them.
    base_score: float | None = None
    history_score: float | None = None  # in place of base_score, with history for the tasks that base did not run
    head_score: float | None = None
    head_pass_rate: float | None = None
    interval: tuple[float, float] | None = None  # 95%, for head_score - base_score
    suite_regressed: bool = False
    finishes_less_often: bool = False  # the same test, of crashes and timeouts across the tasks with no check
    suite_lower: bool = False  # the interval is wholly below zero
    drift: bool = False
    detectable_drop: float | None = None  # the smallest fall of the suite's mean that this run would likely have seen
    # Tasks that stay `lower` without being tested, because the diff blocks anyway. The worst comes first.
    unconfirmed: list[str] = field(default_factory=list)
    # Tasks that look broken, but have too few stored trials of base to confirm it. Each has its passes, such as "1/1 →
    # 0/12".
    too_few_stored: dict[str, str] = field(default_factory=dict)
    outage_possible: bool = False  # head fell below a stored base, and no task showed that the provider was well
    more_retries: RetryCounts | None = None  # set where head is retried more often than base, or may be
    # The tasks with repeats that only copied an earlier answer, each with whether that left a drop undecided.
    copied: dict[str, bool] = field(default_factory=dict)
    sheets: list[SheetDecision] = field(default_factory=list)
    claim: ClaimDecision | None = None  # None where base did not run every task

    @property
    def confirms_a_drop(self) -> bool:
        """Whether a task, a sheet or the suite is confirmed worse."""
        in_a_task = any(task.status == "regressed" for task in self.tasks.values())
        return in_a_task or self.suite_regressed or any(sheet.claim == "worse" for sheet in self.sheets)


def findings_of(decision: Decision, *, strict: bool) -> list[Finding]:
    """The findings that a decision adds to the verdict, besides each task's status."""
    findings = []
    if decision.suite_regressed:
        message = "The suite as a whole is worse, beyond what noise explains."
        fix = "Look at the tasks that fell. If the drop is meant, commit with the trailer `Agenteval-Accept: suite`."
        findings.append(catalogue.SUITE_REGRESSED(message, fix))
    if decision.finishes_less_often:
        message = (
            "Head crashes or times out on the tasks with no check more often than base, beyond what noise explains."
        )
        fix = "`agenteval show` gives the errors. If that is meant, commit with the trailer `Agenteval-Accept: suite`."
        findings.append(catalogue.SUITE_REGRESSED(message, fix))
    statuses = {task.status for task in decision.tasks.values()}
    # An accepted drop pulls the suite's mean down too, so the mean says nothing then.
    if strict and ("lower" in statuses or (decision.suite_lower and "accepted" not in statuses)):
        message = "--strict blocks on drops that were seen but not confirmed."
        fix = "Raise --trials to tell them from noise, or run without --strict."
        findings.append(catalogue.STRICT_DROP(message, fix))
    for task_id, passed in decision.too_few_stored.items():
        message = (
            f"{task_id} looks broken ({passed} passed), but base cannot be run and too few of its trials are stored "
            "to confirm it."
        )
        fix = "Save the baseline with --trials 4 or more, or fetch its commit."
        findings.append(catalogue.TOO_FEW_STORED_TRIALS(message, fix, task=task_id))
    if decision.outage_possible and not decision.suite_regressed and "regressed" not in statuses:
        message = (
            "Head is below the stored scores, but base cannot be run and no task kept passing meanwhile, so this "
            "cannot be told from an outage of the provider."
        )
        fix = "Run it again later with --no-cache. If it stays, look at the failures, or fetch the baseline's commit."
        findings.append(catalogue.BASE_NEEDED(message, fix))
    return [*findings, *_findings_of_sheets(decision.sheets, strict), *_findings_of_copies(decision.copied)]


def _findings_of_sheets(sheets: Sequence[SheetDecision], strict: bool) -> Iterator[Finding]:
    for sheet in sheets:
        counts = f"In {sheet.name}, head's first trials are worse on {plural(sheet.broken, 'row')}"
        counts += f" and better on {sheet.fixed:,}."
        if sheet.claim == "worse":
            yield catalogue.SHEET_REGRESSED(f"{counts} That loss is more than chance explains.")
        elif sheet.claim == "undecided" and sheet.broken:
            message = f"{counts} The sheet is not shown to be worse, but a loss beyond the margin is not ruled out."
            if strict:
                yield catalogue.STRICT_DROP(f"{message} --strict blocks on that.", "Add rows, or run without --strict.")
            else:
                yield catalogue.SHEET_UNDECIDED(message)


def _findings_of_copies(copied: Mapping[str, bool]) -> Iterator[Finding]:
    fix = "If the agent keeps replies, in a file outside its checkout or in a server, turn that off for these trials."
    for task_id, undecided in copied.items():
        if undecided:
            message = (
                f"{task_id} looks lower, but that cannot be confirmed: its repeats made no model call, "
                "so they only copy an earlier answer."
            )
            yield catalogue.DROP_NOT_REPEATABLE(message, fix, task=task_id)
    others = [task_id for task_id, undecided in copied.items() if not undecided]
    if others:
        which = f"{len(others)} tasks, such as {others[0]}," if len(others) > 1 else others[0]
        message = f"Some repeats of {which} made no model call, so they were not counted as evidence."
        yield catalogue.REPEATS_ARE_COPIES(message, fix, task=others[0])
