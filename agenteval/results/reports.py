"""What `run` and `diff` return. These models are also the JSON output, field for field."""

from typing import Literal

from agenteval.datamodel import DataModel
from agenteval.library.selection import LibraryChanges as LibraryChanges

Verdict = Literal["ok", "regressed", "refused", "incomplete"]
Outcome = Literal["completed", "max_steps_reached", "timeout", "crashed", "error"]
EXIT_CODES: dict[Verdict, int] = {"ok": 0, "regressed": 1, "refused": 3, "incomplete": 4}


class Failure(DataModel):
    check: str
    message: str
    step: int | None = None  # the trace's step_index that shows it
    labels: list[str] = []
    suggestion: str = ""


class JudgeScore(DataModel):
    dimension: str
    score: float  # 1 to 5
    reason: str


class Review(DataModel):
    """A question for a person, about one answer."""

    key: str
    question: str
    message: str
    answer: str
    score: int | None = None  # None: pending


class TrialResult(DataModel):
    key: str
    outcome: Outcome
    score: float | None  # None: could not be evaluated
    result_score: float | None = None
    process_score: float | None = None
    judge_score: float | None = None
    passed: bool = False
    error: str | None = None
    answer: str = ""  # its start; the trace has all of it
    failures: list[Failure] = []
    judge: list[JudgeScore] = []
    reviews: list[Review] = []
    steps: int | None = None
    tokens: int | None = None
    latency_ms: float | None = None
    cost: float | None = None
    tool_errors: int = 0
    duplicate_calls: int = 0
    parse_errors: int = 0
    trace: str | None = None  # relative to the project's folder


class Scores(DataModel):
    """One task on one version."""

    score: float | None = None
    result_score: float | None = None
    process_score: float | None = None
    trials: int = 0  # errors included
    passed: int = 0
    errors: int = 0
    pending: int = 0
    labels: list[str] = []
    runs: list[TrialResult] = []


class TaskLabels(DataModel):
    id: str
    hash: str
    set: str = "default"
    title: str = ""
    tags: list[str] = []
    difficulty: str = "L2"
    capability: list[str] = []
    strata: dict[str, str] = {}


class TaskResult(Scores, TaskLabels):
    pass


class Slice(DataModel):
    tasks: int
    avg_score: float | None
    pass_rate: float | None


class Summary(DataModel):
    """Means are over tasks, each task weighing the same."""

    avg_score: float | None = None
    pass_rate: float | None = None
    avg_result_score: float | None = None
    avg_process_score: float | None = None
    avg_steps: float | None = None
    avg_tokens: float | None = None
    avg_latency_ms: float | None = None
    avg_cost: float | None = None
    tool_errors: int = 0
    duplicate_calls: int = 0
    parse_errors: int = 0
    labels: dict[str, int] = {}
    pass_at_k: dict[int, float] = {}
    pass_hat_k: dict[int, float] = {}
    unstable: list[str] = []
    by_difficulty: dict[str, Slice] = {}
    by_tag: dict[str, Slice] = {}
    by_capability: dict[str, Slice] = {}
    by_stratum: dict[str, Slice] = {}


class Usage(DataModel):
    """Tokens and cost are what this command paid for; replayed calls are free."""

    trials: int = 0
    cached_trials: int = 0
    model_calls: int = 0
    cached_calls: int = 0
    tokens: int = 0
    cost: float | None = 0  # None: a model without a `price` was called


class Stamp(DataModel):
    ref: str = ""
    commit: str
    dirty: bool = False
    fingerprint: str = ""
    library_hash: str
    model: str | None = None  # as chosen with --model


class Report(DataModel):
    format: int = 1
    verdict: Verdict = "ok"
    reasons: list[str] = []  # for a verdict other than ok, beyond single tasks
    notices: list[str] = []
    usage: Usage = Usage()

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]


class RunResult(Stamp, Report):
    kind: Literal["run"] = "run"
    summary: Summary = Summary()
    tasks: list[TaskResult] = []


class Side(Stamp):
    score: float | None = None
    summary: Summary = Summary()


class Suite(DataModel):
    delta: float | None = None
    interval: tuple[float, float] | None = None
    regressed: bool = False
    lower: bool = False
    drift: bool = False
    detectable_drop: float | None = None


class Tally(DataModel):
    passed: int  # trials that met the search's `measure`
    trials: int


class BlamedHunk(DataModel):
    path: str  # from the top of the repository
    line: int  # the first changed line in head, from 1
    patch: str  # redacted, and with no context: for reading, not for applying
    commit: str | None = None  # None: no commit in the range made it
    subject: str = ""
    cause: int = 1  # hunks of one cause fail only together; each cause fails alone
    without: Tally | None = None  # base with the rest of its cause


class Culprit(DataModel):
    """What blame found for one task. Counts are of the trials that proved it."""

    hunks: list[BlamedHunk] = []
    reason: str = ""  # why there are none, or why they are not narrowed to lines
    measure: str = "passed"
    base_with: Tally | None = None
    head_without: Tally | None = None


class TaskDiff(TaskLabels):
    status: str
    delta: float | None = None
    labels: list[str] = []
    drift: bool = False
    base: Scores = Scores()
    head: Scores = Scores()
    culprit: Culprit | None = None  # with --blame, for a regressed task


class DiffResult(Report):
    kind: Literal["diff"] = "diff"
    method: str = "evidence"
    range: str | None = None  # these two as they were given, for the command that finds the cause
    tasks_from: str | None = None
    base: Side
    head: Side
    suite: Suite = Suite()
    library_changes: LibraryChanges = LibraryChanges()
    config_changes: list[str] = []
    tasks: list[TaskDiff] = []


class PlannedSide(DataModel):
    ref: str
    commit: str
    cached: int
    to_run: int
    tasks_to_run: list[str]


class Plan(DataModel):
    """What --dry-run reports: the first rounds, before any confirming trials."""

    format: int = 1
    kind: Literal["plan"] = "plan"
    tasks: int
    sides: list[PlannedSide]
    notices: list[str] = []
