"""The gate's decision, and the trials behind it, as the rows and figures of a diff."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from agenteval.core import catalogue
from agenteval.core.findings import Finding, Verdict, verdict
from agenteval.core.results.reports import (
    DiffResult,
    DiffSide,
    LibraryChanges,
    PastScores,
    Scores,
    Stamp,
    SuiteChange,
    Summary,
    TaskDiff,
    TaskLabels,
    TaskResult,
    TrialResult,
    Usage,
)
from agenteval.core.results.summary import mean, scores_of, share_scored, summarize, task_result
from agenteval.stats.gate import Decision, SampleKey, ScoredTrial

MEASURED = "usage"  # the series of trials that measure usage, which a baseline does not store
Trials = Mapping[SampleKey, TrialResult]


@dataclass(frozen=True, kw_only=True)
class Heading:
    """What a result says of the two sides before any trial."""

    base: Stamp
    head: Stamp
    method: str
    library_changes: LibraryChanges
    unchanged_code: bool = False
    from_files: bool = False
    range: str | None = None
    tasks_from: str | None = None
    inputs: str | None = None
    config_changes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Figures:
    """One side's overall score, pass rate and summary."""

    score: float | None = None
    pass_rate: float | None = None
    summary: Summary = field(default_factory=Summary)


@dataclass(frozen=True)
class Scoreboard:
    """The scores of a diff: a row for each task, and the totals of each side."""

    tasks: list[TaskDiff] = field(default_factory=list)
    base: Figures = Figures()
    head: Figures = Figures()
    suite: SuiteChange = field(default_factory=SuiteChange)
    share_scored: float | None = 0  # the share of the tasks with a check that have a score on head


def task_diff(
    labels: TaskLabels, status: str, base: Scores, head: Scores, drift: bool = False, history: PastScores | None = None
) -> TaskDiff:
    named = {name: getattr(labels, name) for name in TaskLabels.model_fields}
    delta = _delta(base.score, head.score)
    return TaskDiff(
        **named, status=status, delta=delta, labels=head.labels, drift=drift, base=base, head=head, history=history
    )


def _past(history: Sequence[ScoredTrial]) -> PastScores | None:
    score = mean(trial.score for trial in history)
    if score is None:
        return None
    return PastScores(score=score, trials=len(history), passed=sum(trial.passed for trial in history))


def _delta(base: float | None, head: float | None) -> float | None:
    return None if base is None or head is None else round(head - base, 9)


def scoreboard(
    decision: Decision | None,
    trials: Trials,
    labels: Mapping[str, TaskLabels],
    rounds: Mapping[str, int],
    margin: float,
) -> Scoreboard:
    """A task that the decision leaves out has no base, and is `new`."""
    tasks = []
    for name in sorted(rounds):
        if decision and (decided := decision.tasks.get(name)):
            status, shown = decided.status, decided.shown
            base, head = (scores_of([trials[key] for key in shown if key.side == side]) for side in ("base", "head"))
            tasks.append(task_diff(labels[name], status, base, head, decided.drift, _past(decided.history)))
        else:
            head = scores_of([trials[SampleKey(name, "head", index)] for index in range(rounds[name])])
            tasks.append(task_diff(labels[name], "new", Scores(), head))
    share = share_scored((task, task.head) for task in tasks)
    if decision is None:
        summary = summarize([task_result(labels[task.id], task.head.runs) for task in tasks])
        return Scoreboard(tasks, head=Figures(summary.avg_score, summary.pass_rate, summary), share_scored=share)

    def is_first(key: SampleKey) -> bool:
        """Only the first trials are unbiased: later ones were run because of how these came out."""
        return not key.series and key.index < rounds[key.task_id]

    before, after = paired(trials, labels, is_first)
    if decision.base_score is None:  # base ran only tasks picked by head's results, so it has no fair total
        of_head: dict[str, list[TrialResult]] = defaultdict(list)
        for key in filter(is_first, trials):
            of_head[key.task_id] += [trials[key]] if key.side == "head" else []
        before, after = [], [task_result(labels[name], runs) for name, runs in of_head.items()]
    suite = SuiteChange(
        delta=_delta(decision.base_score, decision.head_score),
        interval=decision.interval,
        regressed=decision.suite_regressed,
        lower=decision.suite_lower,
        drift=decision.drift,
        detectable_drop=decision.detectable_drop,
        history_score=decision.history_score,
    )
    if found := decision.claim:
        suite.claim, suite.margin, suite.tasks_needed = found.claim, margin, found.tasks_needed
        suite.fixed, suite.broken = found.fixed, found.broken
        if decision.confirms_a_drop and (suite.delta or 0) < 0:
            suite.claim, suite.tasks_needed = "worse", None
    return Scoreboard(
        tasks,
        base=Figures(decision.base_score, summary=summarize(before)),
        head=Figures(decision.head_score, decision.head_pass_rate, summarize(after)),
        suite=suite,
        share_scored=share,
    )


def paired(
    trials: Trials, labels: Mapping[str, TaskLabels], counts: Callable[[SampleKey], bool]
) -> tuple[list[TaskResult], list[TaskResult]]:
    """Base's and head's results, from each task's pairs in which both sides were scored, or have no check."""
    pairs: dict[str, list[tuple[TrialResult, TrialResult]]] = defaultdict(list)
    for key, base in trials.items():
        head = trials.get(replace(key, side="head")) if key.side == "base" and counts(key) else None
        if head is None or base.is_error or head.is_error:
            continue
        if not labels[key.task_id].checked or (base.score is not None and head.score is not None):
            pairs[key.task_id].append((base, head))
    before = [task_result(labels[name], [base for base, _ in own]) for name, own in pairs.items()]
    return before, [task_result(labels[name], [head for _, head in own]) for name, own in pairs.items()]


def _in_line_with_the_verdict(scores: Scoreboard, findings: Sequence[Finding]) -> SuiteChange:
    """The suite's figures, with a claim that the verdict bears out.

    A good mean does not make head better or no worse while something else blocks or went untested. And a drop that the
    gate did not confirm is not called worse, unless the gate left it alone because it is accepted.
    """
    suite, statuses = scores.suite, [task.status for task in scores.tasks]
    of_the_claim = (catalogue.CLAIM_MISSED.code, catalogue.CLAIM_UNDECIDED.code)
    if suite.claim == "worse":
        stands = verdict(statuses, findings) == "regressed" or "accepted" in statuses
    else:
        stands = verdict(statuses, (finding for finding in findings if finding.code not in of_the_claim)) == "ok"
    if stands or suite.claim in (None, "undecided"):
        return suite
    return suite.model_copy(update={"claim": "undecided"})


def diff_result(
    heading: Heading, scores: Scoreboard, verdict: Verdict, findings: Sequence[Finding], usage: Usage
) -> DiffResult:
    base, head = (
        DiffSide(**stamp.model_dump(include=set(Stamp.model_fields)), score=figures.score, summary=figures.summary)
        for stamp, figures in ((heading.base, scores.base), (heading.head, scores.head))
    )
    return DiffResult(
        **{name: value for name, value in vars(heading).items() if name not in ("base", "head")},
        base=base,
        head=head,
        verdict=verdict,
        findings=list(findings),
        usage=usage,
        suite=_in_line_with_the_verdict(scores, findings),
        tasks=scores.tasks,
    )
