"""JUnit XML, for the test view of a CI service.

Each task is a test case, with the class `agenteval.SET`, and a failure has its input and answers. In a diff, each
metric that blocks or that the table shows is a case too, with the class `agenteval.metrics`. A diff's claim and changes
in behaviour, and a run's metrics, are in the suite's `system-out`. With several models each is a suite, and its classes
are `agenteval.MODEL.SET`.

| Case | In a diff | In a run |
|---|---|---|
| failure | `regressed` | A trial failed a check. |
| error | It could not be evaluated. | It could not be evaluated. |
| skipped | `accepted`, `new`, not run or not scored | It has no check, awaits a person, or is a `known_failure`. |
| passed | Any other status, `lower` and `flaky` too | Every trial passed. |

A verdict that the tasks alone do not explain adds the case `suite verdict`. It is a failure for a fall of the whole
suite, a threshold, a limit on usage or `--strict`, and an error for a refused or incomplete result. Let the exit code
decide the job: a `run` with failing tasks and no threshold exits 0.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import click

from agenteval.core.results.models import ModelsResult
from agenteval.core.results.reports import DiffResult, RunResult
from agenteval.ui.report import behaviour, claims, metrics, text
from agenteval.ui.report.cases import VERDICT, Case, metric_cases, task_cases, verdict_case
from agenteval.ui.report.corrected import corrected_lines
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.story_verdict import headline

_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


@dataclass(frozen=True)
class _TestSuite:
    """One `testsuite` element."""

    name: str
    cases: Sequence[Case]
    notices: Sequence[str]  # the reasons for the verdict too, since it may have no case
    output: Sequence[str] = ()  # figures that neither pass nor fail


def _xml_safe(line: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", text.safe(line))


def _with_verdict(cases: list[Case], result: RunResult | DiffResult) -> list[Case]:
    verdict = verdict_case(result, cases)
    return [verdict, *cases] if verdict else cases


def _totals(cases: Sequence[Case]) -> dict[str, str]:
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
    cases = _with_verdict(task_cases(run), run)
    output = [f"{metric.name} {metrics.with_interval(metric)}" for metric in run.metrics]
    if metrics.only_sets(run.metrics):
        output = []
    return _TestSuite(
        name, cases, [*run.reasons, *run.notices], [*output, metrics.no_class(run.confusion), *corrected_lines(run)]
    )


def render_run(result: RunResult, _: RenderOptions) -> str:
    return _document([_run_suite("agenteval", result)])


def render_models(result: ModelsResult, _: RenderOptions) -> str:
    return _document([_run_suite(f"agenteval.{run.model}", run) for run in result.runs])


def render_diff(result: DiffResult, _: RenderOptions) -> str:
    cases = _with_verdict([*metric_cases(result), *task_cases(result)], result)
    if result.verdict == "ok" and result.unreached:
        cases.insert(0, Case("", VERDICT, "skipped", f"OK{headline(result)}", []))
    output = [metrics.no_class(result.base.confusion, result.head.confusion), claims.sentence(result)]
    output += corrected_lines(result)
    output += [*behaviour.plain_lines(result), *behaviour.preference_sentences(result.preference)]
    output += map(click.unstyle, behaviour.sent_lines(result.sent_changes, full=False, tasks=result.tasks))
    return _document([_TestSuite("agenteval", cases, [*result.reasons, *result.notices], output)])


def _document(suites: Sequence[_TestSuite]) -> str:
    every_case = [case for suite in suites for case in suite.cases]
    root = Element("testsuites", {"name": "agenteval", **_totals(every_case)})
    root.extend([_element(suite) for suite in suites])
    indent(root)
    # ASCII, so that it is still right where stdout is not UTF-8.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "us-ascii").decode()}'
