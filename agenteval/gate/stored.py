"""Judging a task whose base cannot be run: an exact test of more head trials against the stored ones."""

import math
from collections.abc import Sequence

from agenteval.gate.belief import CLEARED, odds_of_fall
from agenteval.gate.evidence import (
    BASE,
    HEAD,
    Observation,
    Request,
    TaskEvidence,
    draw_batch,
    looks_worse,
    passes,
    sign_beyond,
)
from agenteval.gate.interface import Question, Sampler

LEAST_HEAD_TRIALS = 12
MOST_HEAD_TRIALS = 40


def rest_of_least_trials(task: TaskEvidence, least: int) -> list[Request]:
    """What is left of the stored trials, and of head's least number, once the pairs are drawn."""
    if not task.stored:
        return []
    return [(task, BASE)] * (task.stored - task.asked("base")) + [(task, HEAD)] * (least - task.asked("head"))


def judge_stored(
    tasks: Sequence[TaskEvidence], question: Question, sampler: Sampler, alpha_each: float
) -> tuple[set[str], dict[str, str]]:
    """The ids that regressed, and the passes of each task that looks broken but cannot be confirmed."""
    # Fixed before head's results are known and tested once, so stopping early can only clear a task.
    planned = {task: _head_trials_needed(len(task.base), alpha_each) for task in tasks if task.usable}
    doubtful = list(planned)
    while doubtful := [t for t in doubtful if t.usable and t.asked("head") < planned[t] and _in_doubt(t)]:
        # Doubling keeps the batches few.
        more = {t: min(t.asked("head"), planned[t] - t.asked("head")) for t in doubtful}
        draw_batch(sampler, [(task, HEAD) for task in doubtful for _ in range(more[task])])
    regressed, undecided = set(), {}
    for task, count in planned.items():
        if task.asked("head") < count or not looks_worse(task.base, task.head, question.min_delta):
            continue
        if _p_value(task.base, task.head) <= alpha_each:
            regressed.add(task.task_id)
        elif _looks_broken(task, question.min_delta):
            sides = (task.base, task.head)
            undecided[task.task_id] = " → ".join(f"{passes(trials)}/{len(trials)}" for trials in sides)
    return regressed, undecided


def _in_doubt(task: TaskEvidence) -> bool:
    return not task.replayed and odds_of_fall(task.base, task.head) >= CLEARED


def _head_trials_needed(stored: int, alpha: float) -> int:
    """Enough to confirm an outright break, with room for a stray result where that is affordable."""
    for level in (alpha / (stored + 1) ** 2, alpha):
        for trials in range(LEAST_HEAD_TRIALS, MOST_HEAD_TRIALS + 1):
            if 1 / math.comb(stored + trials, stored) <= level:
                return trials
    return LEAST_HEAD_TRIALS


def _p_value(base: Sequence[Observation], head: Sequence[Observation]) -> float:
    """Fisher's exact test. What counts as high is read from the pooled trials, blind to their sides."""
    pooled = [*base, *head]
    high = [trial.passed for trial in pooled]
    if len(set(high)) == 1:
        scores = [trial.score for trial in pooled]
        cut = min(sorted(set(scores)), key=lambda level: abs(sum(score > level for score in scores) - len(base)))
        high = [score > cut for score in scores]
    highs, in_base = sum(high), sum(high[: len(base)])
    as_extreme = sum(math.comb(len(base), k) * math.comb(len(head), highs - k) for k in range(in_base, highs + 1))
    return as_extreme / math.comb(len(pooled), highs)


def _looks_broken(task: TaskEvidence, min_delta: float) -> bool:
    """Base mostly passed and head hardly ever does, or every score of head is below every stored one."""
    lost_passes = passes(task.base) > len(task.base) / 2 and passes(task.head) < len(task.head) / 12
    gap = min(trial.score for trial in task.base) - max(trial.score for trial in task.head)
    return lost_passes or sign_beyond(gap, min_delta) > 0
