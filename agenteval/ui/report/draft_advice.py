"""When a diff's report suggests `diff --draft`, and the command that it gives."""

import shlex
from typing import NamedTuple

from agenteval.core import catalogue
from agenteval.core.results.reports import DiffResult, TaskDiff
from agenteval.core.wording import plural
from agenteval.ui.report.search_table import range_between
from agenteval.ui.report.text import safe


class DraftAdvice(NamedTuple):
    """A sentence that holds no text of the user's, and the command that follows it."""

    sentence: str
    command: str


def draft_advice(result: DiffResult) -> DraftAdvice | None:
    """The advice for changed prompt lines that the diff gives no reason to think guarded.

    A diff never runs head without one line, so it cannot call a line unguarded. It knows that a line which was never
    sent is untested, and that a line which was sent made no difference that a task showed.
    """
    if result.writer is not None:  # This diff had --draft.
        return None
    obstacles = {finding.code for finding in result.findings if finding.effect != "note"}
    has_other_work = result.verdict != "ok" and obstacles != {catalogue.REACH_REQUIRED.code}
    if has_other_work or result.verdict == "regressed":
        return None
    count = sum(change.kind == "line" for change in result.unreached)
    if not any(_may_guard_the_change(task, result) for task in result.tasks):
        count += result.edited_lines_sent
    if not count:
        return None
    lines = plural(count, "new or edited prompt line")
    return DraftAdvice(f"No task was shown to guard {lines}. Draft one:", _command(result))


def _may_guard_the_change(task: TaskDiff, result: DiffResult) -> bool:
    """Whether the task does better on head, or came with the change and was not seen to pass without it."""
    if task.status in ("improved", "higher"):
        return True
    came_with_it = task.id in result.library_changes.added or task.id in result.library_changes.edited
    passes_on_base = 0 < task.base.passed == task.base.scored
    return came_with_it and task.checked and not passes_on_base


def _command(result: DiffResult) -> str:
    words = ["agenteval", "diff", result.range or range_between(result.base, result.head), "--draft"]
    # Where both sides have the same tasks, only a ref changes which are run.
    if result.library_changes or result.tasks_from not in (None, "head", "base", "both"):
        words += ["--tasks-from", result.tasks_from or "head"]
    if result.head.model:
        words += ["--model", result.head.model]
    if result.inputs:
        words += ["--inputs", result.inputs]
    return safe(shlex.join(words))
