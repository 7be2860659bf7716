"""A result as JUnit XML.

CI services show only test cases. So a verdict that is not `ok`, and that no task explains, gets a test case too.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import click

from agenteval.core.results.metrics import MetricChange
from agenteval.core.results.models import ModelsResult
from agenteval.core.results.reports import (
    DiffResult,
    RunResult,
    Scores,
    TaskDiff,
    TaskLabels,
    TaskResult,
    VerdictResult,
)
from agenteval.core.wording import shorten
from agenteval.ui.report import behaviour, claims, metrics, text
from agenteval.ui.report.corrected import corrected_lines
from agenteval.ui.report.diff_table import (
    base_score,
    blame_command,
    both_counts,
    changes,
    commonest_failure,
    counts,
    headline,
)
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.text import points, score

_MOST_LINES = 20
_BY_STATUS = {
    "regressed": "failure",
    "error": "error",
    "accepted": "skipped",
    "new": "skipped",
    "unscored": "skipped",
    "skipped": "skipped",
}
_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


@dataclass(frozen=True)
class _Case:
    """One `testcase` element."""

    group: str
    name: str
    outcome: str | None  # the element that marks it; None where it passed
    message: str
    details: Sequence[str] = ()
    seconds: float = 0


@dataclass(frozen=True)
class _TestSuite:
    """One `testsuite` element."""

    name: str
    cases: Sequence[_Case]
    notices: Sequence[str]
    output: Sequence[str] = ()  # figures that neither pass nor fail


def _xml_safe(line: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", text.safe(line))


def _task_case(task: TaskLabels, scores: Scores, outcome: str | None, message: str) -> _Case:
    lines = [f"files: {', '.join(task.files)}"] if task.files else []
    for run in scores.runs:
        if run.is_error:
            lines.append(f"not evaluated: {run.error}")
        lines += [f"{failure.message} [{', '.join(failure.labels)}]" for failure in run.failures]
        lines += [f"judge, {given.dimension}: {given.score:g} of 5. {given.reason}" for given in run.judge]
    if outcome == "failure" and (reason := commonest_failure(scores)):
        message += f": {shorten(reason, 300)}"
    details = [shorten(line, 500) for line in list(dict.fromkeys(lines))[:_MOST_LINES]]
    return _Case(task.set, task.id, outcome, message, details, sum(run.latency_ms or 0 for run in scores.runs) / 1000)


def _diff_case(task: TaskDiff) -> _Case:
    status = behaviour.status_name(task, task.status)
    message = (
        f"{status}, {base_score(task)} to {score(task.head.score)} ({points(task.delta)}), "
        f"{both_counts(task).replace('→', 'to')} passed"
    )
    if not task.checked:
        finished = both_counts(task).replace("→", "to")
        message = f"{status}, {finished} finished: {shorten(task.input, 200)}"
    unscored = task.status == "new" and task.head.errors
    return _task_case(task, task.head, "error" if unscored else _BY_STATUS.get(task.status), message)


def _run_case(task: TaskResult) -> _Case:
    message, outcome = f"score {score(task.score)}, {counts(task)} passed", None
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
    return _task_case(task, task, outcome, message)


def _metric_case(result: DiffResult, metric: MetricChange) -> _Case:
    message = f"{metrics.status_name(metric)}, {score(metric.base)} to {score(metric.head)}, {metrics.change(metric)}"
    if mistakes := metrics.now_taken_for(metric, str):
        message += f": {mistakes}"
    command = blame_command(result, metric.name) if metric.status == "regressed" else None
    details = [f"Find the cause: {command}"] if command else []
    return _Case("metrics", metric.name, _BY_STATUS.get(metric.status), message, details)


def _with_verdict(cases: list[_Case], report: VerdictResult, ending: str, details: Sequence[str] = ()) -> list[_Case]:
    """The tasks' cases, after one for the verdict if they do not explain it."""
    outcome = "failure" if report.verdict == "regressed" else "error"
    explained_by_tasks = not report.reasons and any(case.outcome == outcome for case in cases)
    if report.verdict == "ok" or explained_by_tasks:
        return cases
    message = report.verdict.upper() + ending
    if report.reasons and report.verdict != "refused":
        message += f" {report.reasons[0]}"
    return [_Case("", "suite verdict", outcome, message, [*details, *report.reasons]), *cases]


def _totals(cases: Sequence[_Case]) -> dict[str, str]:
    marked = {name: str(sum(case.outcome == outcome for case in cases)) for name, outcome in _COUNTED.items()}
    return {"tests": str(len(cases)), **marked, "time": f"{sum(case.seconds for case in cases):.3f}"}


def _element(suite: _TestSuite) -> Element:
    parent = Element("testsuite", {"name": _xml_safe(suite.name), **_totals(suite.cases)})
    for case in suite.cases:
        classname = _xml_safe(f"{suite.name}.{case.group}" if case.group else suite.name)
        name, seconds = _xml_safe(case.name), f"{case.seconds:.3f}"
        element = SubElement(parent, "testcase", classname=classname, name=name, time=seconds)
        attributes = {"message": _xml_safe(case.message)} if case.outcome else {}
        body = SubElement(element, case.outcome or "system-out", attributes)
        body.text = "\n".join(map(_xml_safe, [case.message, *case.details]))  # GitLab reads only the text.
    if output := "\n".join(_xml_safe(line) for line in suite.output if line):
        SubElement(parent, "system-out").text = output
    if notes := "\n".join(map(_xml_safe, suite.notices)):
        SubElement(parent, "system-err").text = notes
    return parent


def _run_suite(name: str, run: RunResult) -> _TestSuite:
    cases = _with_verdict([_run_case(task) for task in run.tasks], run, ".")
    output = [f"{metric.name} {metrics.with_interval(metric)}" for metric in run.metrics]
    if metrics.only_sets(run.metrics):
        output = []
    return _TestSuite(name, cases, run.notices, [*output, metrics.no_class(run.confusion), *corrected_lines(run)])


def render_run(result: RunResult, _: RenderOptions) -> str:
    return _document([_run_suite("agenteval", result)])


def render_models(result: ModelsResult, _: RenderOptions) -> str:
    return _document([_run_suite(f"agenteval.{run.model}", run) for run in result.runs])


def render_diff(result: DiffResult, _: RenderOptions) -> str:
    notable = metrics.notable_changes(result.metrics)
    shown = [metric for metric in result.metrics if metric.status == "regressed" or metric in notable]
    cases = [*(_metric_case(result, metric) for metric in shown), *map(_diff_case, result.tasks)]
    cases = _with_verdict(cases, result, headline(result), changes(result))
    if result.verdict == "ok" and result.unreached:
        cases.insert(0, _Case("", "suite verdict", "skipped", f"OK{headline(result)}", []))
    output = [metrics.no_class(result.base.confusion, result.head.confusion), claims.sentence(result)]
    output += corrected_lines(result)
    output += [*behaviour.plain_lines(result), *behaviour.preference_sentences(result.preference)]
    output += map(click.unstyle, behaviour.sent_lines(result.sent_changes, full=False))
    return _document([_TestSuite("agenteval", cases, result.notices, output)])


def _document(suites: Sequence[_TestSuite]) -> str:
    every_case = [case for suite in suites for case in suite.cases]
    root = Element("testsuites", {"name": "agenteval", **_totals(every_case)})
    root.extend([_element(suite) for suite in suites])
    indent(root)
    # ASCII, so that it is still right where stdout is not UTF-8.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "us-ascii").decode()}'
