"""A task's scores and its commonest failure, in the few words that a table's cell has room for."""

from agenteval.core.results.reports import Scores, TaskDiff, TrialResult
from agenteval.core.results.summary import failure_reason, worst_trial
from agenteval.ui.report.text import score


def passed_of(scores: Scores) -> tuple[int, int]:
    """Passed trials and scored trials or, for a task with no check, those that finished and all."""
    if not scores.scored and not scores.pending:
        return sum(run.nothing_to_score for run in scores.runs), scores.trials - scores.errors
    return scores.passed, scores.scored


def counts(scores: Scores) -> str:
    return "{}/{}".format(*passed_of(scores))


def base_score(task: TaskDiff) -> str:
    """Base's score, or the task's earlier score in brackets if base was not run."""
    return f"({score(task.history.score)})" if task.history else score(task.base.score)


def both_counts(task: TaskDiff) -> str:
    if task.history:
        return f"history {task.history.passed}/{task.history.trials} → {counts(task.head)}"
    return f"{counts(task.base)} → {counts(task.head)}" if task.base.trials else counts(task.head)


def trial_to_show(scores: Scores) -> TrialResult | None:
    """A trial with the commonest failure or, where no check failed, with the judge's lowest score."""
    if failed := [run for run in scores.runs if run.failures]:
        return worst_trial(Scores(runs=failed))
    if judged := [run for run in scores.runs if run.judge]:
        return min(judged, key=lambda run: min(given.score for given in run.judge))
    return worst_trial(scores) if scores.runs else None


def commonest_failure(scores: Scores) -> str:
    """Why the trial that reports show failed or, if no check failed, the judge's lowest score."""
    trial = trial_to_show(scores)
    if trial is None:
        return ""
    if trial.failures or not trial.judge:
        return failure_reason(trial)
    lowest = min(trial.judge, key=lambda given: given.score)
    return f"judge gave {lowest.dimension} {lowest.score:g} of 5: {lowest.reason}"
