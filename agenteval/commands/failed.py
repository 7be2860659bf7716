"""Which tasks `run --failed` runs."""

from collections.abc import Sequence
from pathlib import Path

from agenteval.core.errors import AgentevalError
from agenteval.core.results.reports import DiffResult, RunResult, TaskDiff, TrialResult
from agenteval.suite.library.loading import Entry
from agenteval.versions.store.runs import recent_results


def failed_last_time(project: Path, entries: list[Entry], models: Sequence[str | None]) -> list[tuple[Entry, int]]:
    """The entries that did not pass when they last ran, on any of these models. Known failures are left out.

    Each comes with the trials that it needs. One pass says little of a task that failed only some of its trials, so
    that gets as many again.

    Each task goes by its own latest result, so a run of one task does not clear the failures of the others.
    """
    results = list(recent_results(project))
    if not results:
        raise AgentevalError("--failed goes by earlier results, and there are none. Start with `agenteval run`.")
    needed: dict[str, int] = {}
    for model in models:
        for task_id, trials in _latest_trials(results, model).items():
            passed = [trial.passed or trial.nothing_to_score for trial in trials]
            if not all(passed):
                needed[task_id] = max(needed.get(task_id, 1), len(trials) if any(passed) else 1)
    if chosen := [
        (entry, needed[entry.id]) for entry in entries if entry.id in needed and not entry.task.known_failure
    ]:
        return chosen
    raise AgentevalError("None of these tasks failed the last time that it ran. To run them all, leave out --failed.")


def _latest_trials(newest_first: list[RunResult | DiffResult], model: str | None) -> dict[str, list[TrialResult]]:
    """Each task's trials in its latest result on this model or, with none, on any. Of a diff, only head counts."""

    def on_another_model(result: RunResult | DiffResult) -> bool:
        return (result.head if isinstance(result, DiffResult) else result).model != model

    latest: dict[str, list[TrialResult]] = {}
    for result in sorted(newest_first, key=on_another_model):
        for task in result.tasks:
            if trials := task.head.runs if isinstance(task, TaskDiff) else task.runs:
                latest.setdefault(task.id, trials)
    return latest
