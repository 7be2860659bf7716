"""What `run` and `diff` return. These models are also the JSON output, field for field."""

from typing import Any, Literal, Self

from pydantic import ModelWrapValidatorHandler, model_validator

from agenteval.datamodel import DataModel
from agenteval.findings import EXIT_CODES, Finding, Verdict, verdict
from agenteval.library.selection import LibraryChanges as LibraryChanges
from agenteval.results.brief import in_brief

Outcome = Literal["completed", "max_steps_reached", "timeout", "crashed", "error"]
FINISHED = ("completed", "max_steps_reached")
FAILED = ("crashed", "timeout")  # by the agent's own doing, where an error is anyone else's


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
    known_failure: str | None = None  # why it is expected to fail


class TaskResult(Scores, TaskLabels):
    @property
    def status(self) -> str:
        return "error" if self.errors else "scored"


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


class ModelUsage(DataModel):
    calls: int = 0
    tokens: int = 0
    cost: float | None = 0  # None: its price is unknown


class Usage(DataModel):
    """Tokens and cost are what this command paid for; replayed calls are free."""

    trials: int = 0
    cached_trials: int = 0
    model_calls: int = 0
    cached_calls: int = 0
    tokens: int = 0
    cost: float | None = 0  # None: a model whose price is unknown was called
    by_model: dict[str, ModelUsage] = {}

    def add_answer(self, model: str, tokens: int, cost: float | None, calls: int = 1) -> None:
        own = self.by_model.setdefault(model, ModelUsage())
        own.calls += calls
        for sums in (self, own):
            sums.tokens += tokens
            sums.cost = None if cost is None or sums.cost is None else sums.cost + cost


class Stamp(DataModel):
    ref: str = ""
    commit: str
    dirty: bool = False
    fingerprint: str = ""
    library_hash: str
    scoring_version: int = 1  # what was stored without one has the first
    model: str | None = None  # as chosen with --model


class Result(DataModel):
    """What any command returns. One that was saved before there were findings keeps the notices that it has."""

    format: int = 1
    findings: list[Finding] = []
    notices: list[str] = []  # the findings, as text

    def model_post_init(self, _: Any) -> None:
        if self.findings:
            self.findings = list(dict.fromkeys(self.findings))
            self.notices = list(map(str, self.findings))

    def amended(self, *findings: Finding, **fields: Any) -> Self:
        """A copy with more findings, and these fields."""
        return self.model_validate(dict(self) | {"findings": [*self.findings, *findings]} | fields)


class Report(Result):
    """A result with a verdict. The findings behind that are its `reasons`, and the others its `notices`."""

    verdict: Verdict
    reasons: list[str] = []
    usage: Usage = Usage()

    def model_post_init(self, _: Any) -> None:
        if not self.findings:
            return
        gravest_first = ("blocks", "incomplete", "note")
        self.findings = sorted(dict.fromkeys(self.findings), key=lambda finding: gravest_first.index(finding.effect))
        self.notices = in_brief(finding for finding in self.findings if finding.effect == "note")
        self.reasons = in_brief(finding for finding in self.findings if finding.effect != "note")
        if self.verdict == "refused":  # one for each way on
            self.reasons = self.findings[0].fix.splitlines()

    @model_validator(mode="wrap")
    @classmethod
    def _reach_a_missing_verdict(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """A trimmed file or a user's program may leave it out. It then follows from the rest, and is not assumed."""
        if not isinstance(given, dict) or "verdict" in given:
            return validate(given)
        report = validate(given | {"verdict": "incomplete"})
        report.verdict = verdict(report.statuses, report.findings)
        return report

    @property
    def statuses(self) -> list[str]:
        return []

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]


class RunResult(Stamp, Report):
    kind: Literal["run"] = "run"
    summary: Summary = Summary()
    tasks: list[TaskResult] = []

    @property
    def statuses(self) -> list[str]:
        return [task.status for task in self.tasks]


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
    history_score: float | None = None  # base's mean, with history for the tasks that it did not run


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


class PastScores(DataModel):
    """A task's history. It is never evidence."""

    score: float
    trials: int
    passed: int


class TaskDiff(TaskLabels):
    status: str
    delta: float | None = None
    labels: list[str] = []
    drift: bool = False
    base: Scores = Scores()
    head: Scores = Scores()
    history: PastScores | None = None  # where base was not run
    culprit: Culprit | None = None  # with --blame, for a regressed task


class SentChange(DataModel):
    """A difference between the sides in what the model was sent, for tasks that fell."""

    part: str  # system prompt, first message, tools, model or settings
    patch: str  # redacted, and for reading
    tasks: list[str]


class Unreached(DataModel):
    """A change that no trial read, sent or ran."""

    path: str
    line: int | None = None  # in head. None for a whole file.
    name: str | None = None  # of the function, or of the variable or key that holds the line
    kind: Literal["file", "line", "function"]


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
    sent_changes: list[SentChange] = []
    unreached: list[Unreached] = []
    tasks: list[TaskDiff] = []

    @property
    def statuses(self) -> list[str]:
        return [task.status for task in self.tasks]


class Estimate(DataModel):
    """From earlier trials of the same tasks. None where there are none to go by."""

    calls: int | None = None
    cost: float | None = None
    minutes: float | None = None


class PlannedSide(DataModel):
    ref: str
    commit: str
    cached: int
    to_run: int
    tasks_to_run: list[str]
    estimate: Estimate = Estimate()  # for the trials to run, if none of their calls is replayed


class Plan(Result):
    """What --dry-run reports: the first trials, before any confirming trials."""

    kind: Literal["plan"] = "plan"
    tasks: int
    sides: list[PlannedSide]
