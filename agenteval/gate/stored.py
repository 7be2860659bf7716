"""Judging a task whose base cannot be run: an exact test of more head trials against the stored ones."""

import math
from collections.abc import Sequence

from agenteval.gate.belief import CLEARED, odds_of_fall
from agenteval.gate.decision import Question
from agenteval.gate.record import BASE, HEAD, Record, Request, draw_batch
from agenteval.gate.sampling import Sampler
from agenteval.gate.trial import Trial, looks_worse, passes, sign_beyond

LEAST_HEAD_TRIALS = 12
MOST_HEAD_TRIALS = 40


def rest_of_least_trials(record: Record, least: int) -> list[Request]:
    """What is left of the stored trials, and of head's least number, once the pairs are drawn."""
    if not record.stored:
        return []
    return [(record, BASE)] * (record.stored - record.asked("base")) + [(record, HEAD)] * (least - record.asked("head"))


def judge_stored(
    records: Sequence[Record], question: Question, sampler: Sampler, alpha_each: float
) -> tuple[set[str], dict[str, str]]:
    """The ids that regressed, and the passes of each task that looks broken but cannot be confirmed."""
    # Fixed before head's results are known and tested once, so stopping early can only clear a task.
    planned = {record: _head_trials_needed(len(record.base), alpha_each) for record in records if record.usable}
    doubtful = list(planned)
    while doubtful := [r for r in doubtful if r.usable and r.asked("head") < planned[r] and _in_doubt(r)]:
        # Doubling keeps the batches few.
        more = {r: min(r.asked("head"), planned[r] - r.asked("head")) for r in doubtful}
        draw_batch(sampler, [(record, HEAD) for record in doubtful for _ in range(more[record])])
    regressed, undecided = set(), {}
    for record, count in planned.items():
        if record.asked("head") < count or not looks_worse(record.base, record.head, question.min_delta):
            continue
        if _p_value(record.base, record.head) <= alpha_each:
            regressed.add(record.task_id)
        elif _looks_broken(record, question.min_delta):
            sides = (record.base, record.head)
            undecided[record.task_id] = " → ".join(f"{passes(trials)}/{len(trials)}" for trials in sides)
    return regressed, undecided


def _in_doubt(record: Record) -> bool:
    return not record.replayed and odds_of_fall(record.base, record.head) >= CLEARED


def _head_trials_needed(stored: int, alpha: float) -> int:
    """Enough to confirm an outright break, with room for a stray result where that is affordable."""
    for level in (alpha / (stored + 1) ** 2, alpha):
        for trials in range(LEAST_HEAD_TRIALS, MOST_HEAD_TRIALS + 1):
            if 1 / math.comb(stored + trials, stored) <= level:
                return trials
    return LEAST_HEAD_TRIALS


def _p_value(base: Sequence[Trial], head: Sequence[Trial]) -> float:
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


def _looks_broken(record: Record, min_delta: float) -> bool:
    """Base mostly passed and head hardly ever does, or every score of head is below every stored one."""
    lost_passes = passes(record.base) > len(record.base) / 2 and passes(record.head) < len(record.head) / 12
    gap = min(trial.score for trial in record.base) - max(trial.score for trial in record.head)
    return lost_passes or sign_beyond(gap, min_delta) > 0
