"""A result as test cases, for JUnit and pytest.

Test runners show only test cases. So a verdict that is not `ok`, and that no task explains, gets a test case too.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from agenteval.core import catalogue
from agenteval.core.results.metrics import MetricChange
from agenteval.core.results.reports import DiffResult, RunResult, Scores, TaskDiff, TaskLabels, TaskResult
from agenteval.core.results.summary import worst_trial
from agenteval.core.wording import shorten
from agenteval.ui.report import behaviour, metrics, story_tasks, text
from agenteval.ui.report.scores import base_score, both_counts, commonest_failure, counts
from agenteval.ui.report.story import side_names
from agenteval.ui.report.story_steps import blame_command
from agenteval.ui.report.story_tasks import task_story
from agenteval.ui.report.story_verdict import headline
from agenteval.ui.report.text import points, score

CaseMark = Literal["failure", "error", "skipped"]
VERDICT = "suite verdict"
_MOST_LINES, _LONGEST_ANSWER = 20, 300
_BY_STATUS: dict[str, CaseMark] = {
    "regressed": "failure",
    "error": "error",
    "accepted": "skipped",
    "new": "skipped",
    "unscored": "skipped",
    "skipped": "skipped",
}


@dataclass(frozen=True)
class Case:
    """One test case: a task, a metric or the verdict. Its texts are not yet safe to print."""

    group: str
    name: str
    outcome: CaseMark | None  # None where it passed
    message: str
    details: Sequence[str] = ()
    seconds: float = 0


def task_cases(result: RunResult | DiffResult) -> list[Case]:
    if isinstance(result, RunResult):
        return list(map(_run_case, result.tasks))
    names = side_names(result)
    return [_diff_case(task, names) for task in result.tasks]


def metric_cases(result: DiffResult) -> list[Case]:
    """A case for each metric that blocks, or that the table shows."""
    notable = metrics.notable_changes(result.metrics)
    return [_metric_case(result, one) for one in result.metrics if one.status == "regressed" or one in notable]


def verdict_case(result: RunResult | DiffResult, shown: Sequence[Case]) -> Case | None:
    """The case for the verdict, or None if it is `ok` or the cases that are `shown` explain it."""
    outcome: CaseMark = "failure" if result.verdict == "regressed" else "error"
    if result.verdict == "ok" or (_only_tasks_decide(result) and any(case.outcome == outcome for case in shown)):
        return None
    ending, details = (headline(result), _edits(result)) if isinstance(result, DiffResult) else (".", [])
    message = result.verdict.upper() + ending
    reasons = result.reasons
    if reasons and result.verdict != "refused":
        message, reasons = f"{message} {reasons[0]}", reasons[1:]
    return Case("", VERDICT, outcome, message, [*details, *reasons])


def _only_tasks_decide(result: RunResult | DiffResult) -> bool:
    """Whether no finding would give this verdict by itself. Trials with no score are told by their tasks' errors."""
    deciding = "blocks" if result.verdict == "regressed" else "incomplete"
    codes = {finding.code for finding in result.findings if finding.effect == deciding}
    return codes <= {catalogue.TRIALS_NOT_SCORED.code}


def _task_case(
    task: TaskLabels, scores: Scores, outcome: CaseMark | None, message: str, answers: Iterable[tuple[str, str]]
) -> Case:
    """`answers` are those that show a failure, each with its label."""
    texts = [("input", task.input if outcome == "failure" else ""), ("files", ", ".join(task.files)), *answers]
    lines = [f"{label}: {words}" for label, words in texts if words]
    for run in scores.runs:
        if run.is_error:
            lines.append(f"not evaluated: {run.error}")
        lines += [f"{failure.message} [{', '.join(failure.labels)}]" for failure in run.failures]
        lines += [f"judge, {given.dimension}: {given.score:g} of 5. {given.reason}" for given in run.judge]
    if outcome == "failure" and (reason := commonest_failure(scores)):
        message += f": {shorten(reason, 300)}"
    if outcome == "error":
        trials = [*scores.runs, *(task.base.runs if isinstance(task, TaskDiff) else ())]
        if cause := next((run.error for run in trials if run.is_error), None):
            message = f"not evaluated: {shorten(cause, 300)}"
    lines = [line for line in lines if line != message]
    details = [shorten(line, 500) for line in list(dict.fromkeys(lines))[:_MOST_LINES]]
    return Case(task.set, task.id, outcome, message, details, sum(run.latency_ms or 0 for run in scores.runs) / 1000)


def _diff_case(task: TaskDiff, names: tuple[str, str]) -> Case:
    status = behaviour.status_name(task, task.status)
    message = (
        f"{status}, {base_score(task)} to {score(task.head.score)} ({points(task.delta)}), "
        f"{both_counts(task).replace('→', 'to')} passed"
    )
    if not task.checked:
        finished = both_counts(task).replace("→", "to")
        message = f"{status}, {finished} finished: {shorten(task.input, 200)}"
    unscored = task.status == "new" and task.head.errors
    outcome = "error" if unscored else _BY_STATUS.get(task.status)
    answers = story_tasks.answers(task_story(task), _LONGEST_ANSWER) if outcome == "failure" else ("", "")
    return _task_case(task, task.head, outcome, message, zip(names, answers, strict=True))


def _run_case(task: TaskResult) -> Case:
    message = f"score {score(task.score)}, {counts(task)} passed"
    outcome: CaseMark | None = None
    if task.pending:
        message, outcome = f"{message}, awaiting a person's score", "skipped"
    if not task.checked:
        message, outcome = f"no check, {counts(task)} finished: {shorten(task.input, 200)}", "skipped"
    if task.passed < task.scored or any(run.failed_unscored for run in task.runs):
        outcome = "failure"
        if task.known_failure:
            message, outcome = f"{message}, a known failure: {shorten(task.known_failure, 200)}", "skipped"
    elif task.errors:
        outcome = "error"
    answers = [("answer", worst_trial(task).answer)] if outcome == "failure" else []
    return _task_case(task, task, outcome, message, answers)


def _metric_case(result: DiffResult, metric: MetricChange) -> Case:
    message = f"{metrics.status_name(metric)}, {score(metric.base)} to {score(metric.head)}, {metrics.change(metric)}"
    if mistakes := metrics.now_taken_for(metric, str):
        message += f": {mistakes}"
    command = blame_command(result, metric.name) if metric.status == "regressed" else None
    details = [f"Find the cause: {command}"] if command else []
    return Case("metrics", metric.name, _BY_STATUS.get(metric.status), message, details)


def _edits(result: DiffResult) -> list[str]:
    lines = [f"tasks {kind}: {text.some(ids, 20)}" for kind, ids in result.library_changes if ids]
    return lines + [f"config changed: {text.safe(change)}" for change in result.config_changes]
