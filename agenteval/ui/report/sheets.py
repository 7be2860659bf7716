"""Which rows of a sheet a report counts and does not list. Some rows of any real dataset fail, or move by luck."""

from agenteval.core.results.reports import FAILED, TaskDiff, TaskLabels, TaskResult

_ORDINARY = ("traded", "lower", "higher", "improved", "flaky", "shifted", "unchanged")


def is_only_counted(task: TaskLabels) -> bool:
    """Whether it is a row of a sheet with no more to tell than its score. A critical row is listed like any task."""
    if not task.sheet or task.critical or not task.checked:
        return False
    if isinstance(task, TaskDiff):
        return task.status in _ORDINARY
    return isinstance(task, TaskResult) and not task.errors and not any(run.outcome in FAILED for run in task.runs)


def tallies(tasks: list[TaskResult]) -> dict[str, str]:
    """For each sheet of a run, how many of its rows passed."""
    passed: dict[str, list[bool]] = {}
    for task in tasks:
        if task.sheet and task.checked:
            passed.setdefault(task.sheet, []).append(task.passed == task.trials)
    return {sheet: f"{sum(own):,} of {len(own):,} rows passed" for sheet, own in passed.items()}
