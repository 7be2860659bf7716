"""What the agent did with a single input, for `run --message`."""

from collections.abc import Iterator
from pathlib import Path

from agenteval.core.results.reports import RunResult, TrialResult
from agenteval.core.trace.steps import ToolCallStep
from agenteval.core.wording import shorten
from agenteval.suite.library.inputs import INPUTS_SET
from agenteval.ui.report.text import dim, paint, safe
from agenteval.ui.report.traces import describe
from agenteval.versions.store.runs import trace_of

_LONGEST_CALL = 240


def is_single_input(result: RunResult) -> bool:
    return [task.set for task in result.tasks] == [INPUTS_SET]


def of_single_input(result: RunResult, project: Path | None) -> list[list[str]]:
    """A block of lines for each distinct reply, if the run had one input and no other task."""
    if not is_single_input(result):
        return []
    replies = (tuple(_lines(trial, project)) for trial in result.tasks[0].runs if not trial.is_error)
    return list(map(list, dict.fromkeys(replies)))


def _lines(trial: TrialResult, project: Path | None) -> Iterator[str]:
    trace = trace_of(project, trial)
    for call in trace.of_type(ToolCallStep):
        yield from _labelled("tool:", [shorten(line, _LONGEST_CALL) for line in describe(call)])
    if trial.error:
        yield f"{paint('failed', trial.outcome)}: {safe(trial.error)}"
    else:  # A result holds only the start of a long answer.
        yield from _labelled("answer:", (trace.answer_text or trial.answer or "(none)").split("\n"))


def _labelled(label: str, lines: list[str]) -> Iterator[str]:
    for number, line in enumerate(lines):
        yield f"{dim(('' if number else label).ljust(7))} {safe(line)}"
