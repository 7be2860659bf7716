"""A run's pass rate, corrected by people's marks on a random part of that run's own answers.

`summary.corrected_pass_rate` estimates the pass rate with people in the judge's place, by prediction-powered inference
with power tuning. The marks measure how far the judge is off, and its verdicts on the other answers narrow the interval
as far as they predict the marks. It decides no verdict. A diff gives it for a side that ran every task.

A judge's errors change with the agent. So the figure is null unless `agenteval review` drew the marked answers at
random from all judged tasks, on this version and model, and each is an answer of this run. A plain sheet never counts.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from agenteval.core.results.reports import CorrectedRate, Stamp, TaskResult, TrialResult
from agenteval.core.results.summary import mean, pass_rate
from agenteval.runner.marked_answers import is_example
from agenteval.stats.agreement import corrected_rate
from agenteval.suite.checks.judged import Grounded, Reference, Rubric
from agenteval.suite.library.loading import Library
from agenteval.versions.store.marks import Mark, MarkedAnswer
from agenteval.versions.store.runs import trace_of

_LEAST_MARKS = 10
"""Usable marks that it needs"""
_MOST_SKIPPED = 0.05
"""The share of a sample that may be skipped or become examples; past that, the rest was in effect picked by hand"""
_CHECKS_OF_THE_JUDGE = {check().name for check in (Rubric, Reference, Grounded)}


def corrected_pass_rate(
    root: Path, library: Library, version: Stamp, tasks: Sequence[TaskResult], marks: Sequence[Mark]
) -> CorrectedRate | None:
    """What the pass rate would be with people in the judge's place. None unless the marks are a sample of these trials.

    A trial that no judge read, or that failed another check, counts as it stands.
    """
    judged = {task.id: task for task in tasks if any(run.judge for run in task.runs)}
    # Examples are picked by hand, often where the judge erred. So each leaves a gap in the draw, as a skip does.
    marks = [mark for mark in marks if not is_example(mark, library)]
    ratings = []
    for task_id, own in _random_part(marks, version, len(judged)).items():
        found = _marked_trial(root, judged[task_id], own) if task_id in judged else None
        if found is None:
            # The sample is of another run. The answers that both runs gave are the steadier ones, not a random part.
            return None
        mark, trial = found
        if _judge_decides(trial):
            ratings.append((mark.passed, trial.passed))
    if len(ratings) < _LEAST_MARKS:
        return None

    # As in the pass rate itself, every task has the same weight, which its trials share.
    scored = [task for task in tasks if task.scored]
    weight = passed = 0.0
    for task in scored:
        for run in filter(_judge_decides, task.runs):
            weight += 1 / task.scored / len(scored)
            passed += run.passed / task.scored / len(scored)
    settled = (mean(map(pass_rate, scored)) or 0) - passed
    decided_tasks = sum(any(map(_judge_decides, task.runs)) for task in scored)
    estimate, interval = corrected_rate(ratings, passed / weight, decided_tasks)
    value, low, high = (round(max(0.0, settled + weight * share), 6) for share in (estimate, *interval))
    return CorrectedRate(value=value, interval=(low, high), marks=len(ratings))


def _judge_decides(trial: TrialResult) -> bool:
    """Whether the judge read the trial, and every other check passed."""
    by_judge_alone = all(failure.check in _CHECKS_OF_THE_JUDGE for failure in trial.failures)
    return bool(trial.judge) and trial.score is not None and by_judge_alone


def _random_part(marks: Sequence[Mark], version: Stamp, judged_tasks: int) -> dict[str, list[Mark]]:
    """By task, the marks from draws over all of this version's judged tasks, as far as hardly any was skipped."""
    placed = []
    for mark in marks:
        for sample in mark.samples:
            is_of_version = (sample.fingerprint, sample.model) == (version.fingerprint, version.model)
            if is_of_version and sample.place and sample.of >= judged_tasks:
                placed.append((sample.place, mark))
    last = 0
    for count, place in enumerate(sorted({place for place, _ in placed}), 1):
        if place - count <= _MOST_SKIPPED * place:
            last = place
    by_task = defaultdict(list)
    for place, mark in placed:
        if place <= last:
            by_task[mark.task_id].append(mark)
    return by_task


def _marked_trial(root: Path, task: TaskResult, marks: Sequence[Mark]) -> tuple[Mark, TrialResult] | None:
    """The latest of these marks that is about one of the task's trials, with that trial."""
    trials = {MarkedAnswer.of(trace_of(root, run, for_sharing=True)).digest: run for run in task.runs if run.judge}
    for mark in sorted(marks, key=lambda mark: mark.at, reverse=True):
        if mark.input_hash == task.input_hash and mark.answers[0].digest in trials:
            return mark, trials[mark.answers[0].digest]
    return None
