"""`Result`, the base of what every command returns, and the results of `run` and `diff` with their parts."""

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, Self

from agenteval.core.datamodel import DataModel
from agenteval.core.findings import EXIT_CODES, Finding, Verdict
from agenteval.core.results.behaviour import BehaviourChange, Preference
from agenteval.core.results.drafts import Drafting
from agenteval.core.results.folding import in_brief, task_notes
from agenteval.core.results.metrics import Claim, Classification, Confusion, MetricChange, MetricValue
from agenteval.core.wording import plural, shorten

TrialOutcome = Literal["completed", "max_steps_reached", "timeout", "crashed", "error"]
FINISHED = ("completed", "max_steps_reached")
FAILED = ("crashed", "timeout")  # These are the agent's fault, and fail any task. An `error` is not, and has no score.
BASE_SUFFIX = "@base"  # ends the id of base's version of a task that head edits or removes
_MOST_REGRESSIONS_NAMED = 10


class Failure(DataModel):
    """A check that a trial failed."""

    check: str
    message: str
    step: int | None = None  # the trace's step_index that shows it
    labels: list[str] = []
    suggestion: str = ""


class JudgeScore(DataModel):
    """The judge's score for one dimension of a rubric."""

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
    turn: int | None = None  # None: the question is about the whole trial
    mark_id: str = ""  # the id of the mark that answers it


class TrialResult(DataModel):
    """How one trial ended, what it scored and what it cost."""

    key: str  # which of the task's trials it is
    outcome: TrialOutcome
    score: float | None  # None after an `error`, or where the task has no check or awaits a person
    result_score: float | None = None
    process_score: float | None = None
    judge_score: float | None = None
    passed: bool = False
    error: str | None = None
    answer: str = ""  # only the start of a long answer; the trace has all of it
    failures: list[Failure] = []
    judge: list[JudgeScore] = []
    reviews: list[Review] = []
    values: dict[str, float | bool] = {}
    """What its checks measured, from 0 to 1, by the name of the metric. A scorer's true or false is kept as such."""
    label: Classification | None = None
    steps: int | None = None  # the number of tool calls
    tokens: int | None = None
    latency_ms: float | None = None
    cost: float | None = None
    tool_errors: int = 0
    duplicate_calls: int = 0
    parse_errors: int = 0
    trace: str | None = None  # relative to the project's folder

    @property
    def nothing_to_score(self) -> bool:
        """Whether the agent finished, and no check gave a result: the task has none, or only a person can score it."""
        return self.score is None and not (self.is_error or self.failed_unscored)

    @property
    def failed_unscored(self) -> bool:
        """Whether the agent crashed, timed out or ran out of steps on a task with no check."""
        return self.score is None and not self.is_error and (self.outcome in FAILED or bool(self.failures))

    @property
    def is_error(self) -> bool:
        """Whether an outage, a cap, the judge or a tool left the trial with no score."""
        return self.score is None and self.outcome == "error"


class Scores(DataModel):
    """The trials of one task on one version, with their means and counts."""

    score: float | None = None
    result_score: float | None = None
    process_score: float | None = None
    trials: int = 0  # errors included
    passed: int = 0
    errors: int = 0
    pending: int = 0  # the trials that await a person's score
    labels: list[str] = []  # those of the failed checks
    runs: list[TrialResult] = []  # the trials

    @property
    def scored(self) -> int:
        """The number of trials that have a score."""
        return self.trials - self.errors - sum(run.nothing_to_score or run.failed_unscored for run in self.runs)


class TaskLabels(DataModel):
    """What identifies a task, and the labels that reports group it by."""

    id: str
    hash: str
    set: str = "default"
    title: str = ""
    tags: list[str] = []
    difficulty: str = "L2"
    capability: list[str] = []
    strata: dict[str, str] = {}
    known_failure: str | None = None  # why it is expected to fail
    sheet: str | None = None  # the dataset that it is a row of
    critical: bool = False  # a row that may not be traded for another
    checked: bool = True  # False: it has no check, so it has no score and counts in no mean
    input: str = ""  # the user's messages, redacted. Like `expected`, it is empty in a result from stored scores.
    expected: str = ""  # what its checks ask of the answer and the state, redacted
    context: str = ""  # its context and history, redacted, if a judge or a person reads its answers
    files: list[str] = []  # the names of the files that it gives the agent, redacted
    input_hash: str = ""  # of what the agent is given, without the checks; marks belong to this


class TaskResult(Scores, TaskLabels):
    """A task and its scores in a run."""

    @property
    def status(self) -> str:
        return "error" if self.errors else "scored"


class Slice(DataModel):
    """The means of the tasks that share a tag, a difficulty or another label."""

    tasks: int
    avg_score: float | None
    pass_rate: float | None


class CorrectedRate(DataModel):
    """An estimate of the pass rate with people in the judge's place, from their marks on a random part of a run."""

    value: float
    interval: tuple[float, float]  # 95%
    marks: int


class Summary(DataModel):
    """The figures of a whole suite on one version. Every task has the same weight in a mean."""

    avg_score: float | None = None
    pass_rate: float | None = None
    corrected_pass_rate: CorrectedRate | None = None
    avg_result_score: float | None = None
    avg_process_score: float | None = None
    avg_steps: float | None = None  # tool calls per trial
    avg_tokens: float | None = None
    avg_latency_ms: float | None = None
    avg_cost: float | None = None
    tool_errors: int = 0
    duplicate_calls: int = 0
    parse_errors: int = 0
    labels: dict[str, int] = {}
    pass_at_k: dict[int, float] = {}  # by k, the chance that at least one of k trials passes
    pass_hat_k: dict[int, float] = {}  # by k, the chance that all of k trials pass
    unstable: list[str] = []  # the tasks that both passed and failed
    by_difficulty: dict[str, Slice] = {}
    by_tag: dict[str, Slice] = {}
    by_capability: dict[str, Slice] = {}
    by_stratum: dict[str, Slice] = {}


class ModelUsage(DataModel):
    """What a command spent on one model."""

    calls: int = 0
    tokens: int = 0
    cost: float | None = 0  # None: its price is unknown


class Usage(DataModel):
    """What a command ran and spent. Tokens and cost leave out replayed calls, which are free."""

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


OnTrial = Callable[[Usage, int], None]  # is told what has been done and spent, and how many trials were asked for


class Stamp(DataModel):
    """Which code, tasks, scoring rules and model a set of scores belongs to."""

    ref: str = ""
    commit: str
    dirty: bool = False  # whether it has uncommitted changes
    fingerprint: str = ""  # a digest of the agent's files
    library_hash: str  # a digest of the tasks; with --tasks-from, of those that were run
    scoring_version: int = 1  # files from before this field existed have version 1
    model: str | None = None  # as chosen with --model
    model_versions: list[str] | None = None  # as the provider reported them; None where they were not recorded


class Result(DataModel):
    """What any command returns.

    Its `kind` chooses its renderers, and its `exit_code` is the command's.
    """

    if TYPE_CHECKING:  # Each subclass declares the field, with its own literal.
        kind: str

    format: int = 1
    findings: list[Finding] = []
    notices: list[str] = []  # the findings, as text

    def model_post_init(self, _: Any) -> None:
        if self.findings:
            self.findings = list(dict.fromkeys(self.findings))
            self.notices = list(map(str, self.findings))

    @property
    def exit_code(self) -> int:
        return 0

    @property
    def table_notes(self) -> list[str]:
        """The notices that the report itself prints, which are therefore not repeated on stderr."""
        return []

    def amended(self, *findings: Finding, **fields: Any) -> Self:
        """A copy with these findings added and these fields replaced."""
        return self.model_validate(dict(self) | {"findings": [*self.findings, *findings]} | fields)


class VerdictResult(Result):
    """A result with a verdict.

    Its `reasons` tell of the findings and tasks that decide it, and are never empty unless it is `ok`. The other
    findings are its `notices`.
    """

    verdict: Verdict
    reasons: list[str] = []
    usage: Usage = Usage()

    def model_post_init(self, _: Any) -> None:
        if self.findings:
            self._describe_findings()
        if self.verdict == "regressed":
            self.reasons = list(dict.fromkeys([*self.reasons, *self._regressions()]))
        elif self.verdict == "incomplete" and not self.reasons:
            self.reasons = ["A task could not be evaluated, or there was none to run."]

    def _regressions(self) -> list[str]:
        """A sentence for each regressed task. A task's status blocks by itself, so no finding tells of it."""
        return []

    def _describe_findings(self) -> None:
        worst_first = ("blocks", "incomplete", "note")
        self.findings = sorted(dict.fromkeys(self.findings), key=lambda finding: worst_first.index(finding.effect))
        self.notices = in_brief(finding for finding in self.findings if finding.effect == "note")
        self.reasons = in_brief(finding for finding in self.findings if finding.effect != "note")
        if self.verdict == "refused":  # The refusal's fix has a line for each way to go on.
            self.reasons = self.findings[0].fix.splitlines()

    @property
    def table_notes(self) -> list[str]:
        return task_notes(self.findings)

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]


class RunResult(Stamp, VerdictResult):
    """The scores of one version."""

    kind: Literal["run"] = "run"
    summary: Summary = Summary()
    metrics: list[MetricValue] = []
    confusion: Confusion = {}
    tasks: list[TaskResult] = []

    @property
    def statuses(self) -> list[str]:
        return [task.status for task in self.tasks]


class DiffSide(Stamp):
    """Base or head of a diff, with its figures."""

    score: float | None = None
    summary: Summary = Summary()
    confusion: Confusion = {}


class LibraryChanges(DataModel):
    """The ids of the tasks that differ between base and head."""

    added: list[str] = []
    removed: list[str] = []
    edited: list[str] = []

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.edited)


class SuiteChange(DataModel):
    """How the suite's mean score changed from base to head."""

    delta: float | None = None
    interval: tuple[float, float] | None = None
    regressed: bool = False
    lower: bool = False
    drift: bool = False
    detectable_drop: float | None = None
    history_score: float | None = None  # base's mean, with history for the tasks that it did not run
    claim: Claim | None = None  # None where the two sides cannot be compared
    margin: float | None = None  # how much worse head may be and still count as no worse
    fixed: int = 0  # tasks that pass on head and not on base
    broken: int = 0  # and the other way round
    tasks_needed: int | None = None  # about how many tasks would decide an undecided claim


class Tally(DataModel):
    """How many trials of one version passed during a search."""

    passed: int  # trials that met the search's `measure`
    trials: int


class EarlierCommit(DataModel):
    """A commit that made part of a hunk, which a later change completed."""

    commit: str
    subject: str


class BlamedHunk(DataModel):
    """A part of the diff that blame found to break a task."""

    path: str  # from the top of the repository
    line: int  # the first changed line in head, from 1
    patch: str  # redacted, and with no context: for reading, not for applying
    commit: str | None = None  # the last to make part of it; None if that is uncommitted, or outside the range
    subject: str = ""
    earlier_commits: list[EarlierCommit] = []  # the others that added or removed its lines, newest first
    cause: int = 1  # Hunks with the same number break the task only together. Each cause breaks it on its own.
    without: Tally | None = None  # trials of base with only the other hunks of this cause


class Culprit(DataModel):
    """What blame found for one task. The tallies count the trials that confirmed it."""

    hunks: list[BlamedHunk] = []
    reason: str = ""  # why there are none, or why they are not narrowed to lines
    measure: str = "passed"  # what the tallies count: `passed`, `started`, or such as `scored over 0.75`
    base_with: Tally | None = None  # base with only these hunks
    head_without: Tally | None = None  # head without them


class PastScores(DataModel):
    """A task's scores in earlier commands. They are shown where base was not run, and never decide a verdict."""

    score: float
    trials: int
    passed: int


class TaskDiff(TaskLabels):
    """A task's scores on both sides of a diff, and its status."""

    status: str
    delta: float | None = None
    labels: list[str] = []
    drift: bool = False
    base: Scores = Scores()
    head: Scores = Scores()
    history: PastScores | None = None  # where base was not run
    culprit: Culprit | None = None  # with --blame, for a regressed task

    def reviews_that_count(self) -> tuple[list[Review], list[Review]]:
        """Base's and head's questions for a person.

        Other checks can call for many further trials. Their answers need a person only once head has failed a trial,
        or a person has scored it below base.
        """
        base = [review for run in self.base.runs for review in run.reviews]
        head = [review for run in self.head.runs for review in run.reviews]
        best = max((review.score for review in base if review.score), default=5)
        fell = any(review.score and review.score < best for review in head)
        first_of_head = _first_reviews(self.head)
        if fell or not first_of_head or any(run.outcome in FAILED for run in self.head.runs):
            return base, head
        return _first_reviews(self.base), first_of_head

    @property
    def awaits_review(self) -> bool:
        return any(review.score is None for side in self.reviews_that_count() for review in side)


def _first_reviews(scores: Scores) -> list[Review]:
    return [review for run in scores.runs if run.key.isdigit() for review in run.reviews]


class SentChange(DataModel):
    """A difference between the sides in what the model was sent."""

    part: str  # system prompt, first message, tools, model, settings, or `prompt in PATH`
    patch: str  # redacted, and for reading
    tasks: list[str]


class Unreached(DataModel):
    """A change that no trial read, sent or ran."""

    path: str
    line: int | None = None  # in head. None for a whole file.
    name: str | None = None  # of the function, or of the variable or key that holds the line
    kind: Literal["file", "line", "function", "chunking", "removal"]


class LevelShift(DataModel):
    """A fall of a task or of the suite at a past commit, which the stored scores show and which still holds."""

    task: str | None  # None: the suite
    measure: Literal["passed", "score"]  # whether `before` and `after` are pass rates or mean scores
    before: float
    after: float
    trials_before: int
    trials_after: int
    last_good: str  # it fell after this commit
    first_bad: str  # and no later than this one
    command: str  # the `agenteval bisect` that finds the commit


class DiffResult(Drafting, VerdictResult):
    """The comparison of two versions, task by task."""

    kind: Literal["diff"] = "diff"
    method: str = "evidence"
    unchanged_code: bool = False  # a result of `agenteval drift`: head is the code that earned base's stored scores
    from_files: bool = False  # a result of `agenteval compare`: both sides are saved scores
    range: str | None = None  # as the user gave it, like `tasks_from` and `inputs`, for the next commands
    tasks_from: str | None = None
    inputs: str | None = None
    base: DiffSide
    head: DiffSide
    suite: SuiteChange = SuiteChange()
    metrics: list[MetricChange] = []
    behaviour: list[BehaviourChange] = []  # the most telling first
    preference: Preference | None = None
    library_changes: LibraryChanges = LibraryChanges()
    task_patches: dict[str, str] = {}  # what changed in each of the first 30 edited tasks, by id; redacted
    to_accept: list[str] = []  # the fewest tasks and metrics that a commit must accept, where those block
    config_changes: list[str] = []
    sent_changes: list[SentChange] = []
    unreached: list[Unreached] = []
    shifts: list[LevelShift] = []  # at base or before it
    edited_lines_sent: int = 0  # how many of the prompt lines that head adds or edits were sent to the model
    tasks: list[TaskDiff] = []

    def _regressions(self) -> list[str]:
        regressed = sorted(
            (task for task in self.tasks if task.status == "regressed"), key=lambda task: task.delta or 0
        )
        sentences = []
        for task in regressed[:_MOST_REGRESSIONS_NAMED]:
            failures = Counter(failure.message for run in task.head.runs for failure in run.failures)
            why = f": {shorten(failures.most_common(1)[0][0], 200)}" if failures else "."
            sentences.append(f"{task.id} regressed{why}")
        if rest := len(regressed) - len(sentences):
            sentences.append(f"{plural(rest, 'more task')} regressed.")
        return sentences

    @property
    def statuses(self) -> list[str]:
        return [task.status for task in self.tasks]


class Estimate(DataModel):
    """What trials are likely to cost, going by earlier trials of the same tasks. A field is None without those."""

    calls: int | None = None
    cost: float | None = None
    minutes: float | None = None


class PlannedSide(DataModel):
    """The trials that a command would run on one version."""

    ref: str
    commit: str
    cached: int
    to_run: int
    tasks_to_run: list[str]
    estimate: Estimate = Estimate()  # for the trials to run, if none of their calls is replayed


class PlannedTask(DataModel):
    """A task that a run or a diff selects."""

    id: str
    set: str
    tags: list[str]


class PlanResult(Result):
    """What --dry-run reports: the first trials, before any confirming trials."""

    kind: Literal["plan"] = "plan"
    tasks: int
    sides: list[PlannedSide]
    selected: list[PlannedTask] = []  # for `run` and `diff`
