"""Where base cannot be run, head is tested against its stored trials.

No trial of base is there to meet a burst of bad answers, so a drop must show again once a burst would be over.
"""

import math
from collections.abc import Sequence

from agenteval.gate.belief import CLEARED, odds_of_fall, steadiness
from agenteval.gate.evidence import (
    BASE,
    HEAD,
    SHARED,
    Pair,
    TaskEvidence,
    level,
    looks_worse,
    outlast_burst,
    passes,
    sign_beyond,
    together,
)
from agenteval.gate.interface import Observation
from agenteval.gate.suite import GIVE_UP, MOST_ROUNDS, SuiteEValue, lower_on_balance

WORTH_GOING_ON = 0.5
LEAST_HEAD_TRIALS = 12
MOST_HEAD_TRIALS = 40
TRIALS_AFTER_BURST = 4


async def draw_the_rest(task: TaskEvidence, least: int = 0) -> None:
    """What is left of the stored trials, and of head's least number, once the pairs are drawn."""
    if task.stored:
        await task.draw([BASE] * (task.stored - task.asked("base")) + [HEAD] * (least - task.asked("head")))


async def suite_is_below_stored(tasks: Sequence[TaskEvidence], alpha: float) -> bool:
    bets, tasks = SuiteEValue(), [task for task in tasks if task.usable and not task.copies]
    for task in tasks:
        for number, pair in enumerate(map(Pair, task.base, task.head)):
            bets.bet(task, pair, steadiness(task.base[:number]))
    for _ in range(MOST_ROUNDS):
        unused = [task for task in bets.informative(tasks) if task.asked("base") < (task.stored or 0)]
        if not (WORTH_GOING_ON <= bets.value < 1 / alpha and await bets.round(unused, SHARED)):
            break
    return bets.value >= 1 / alpha and lower_on_balance(tasks) and await _shows_again(tasks, alpha)


async def _shows_again(tasks: Sequence[TaskEvidence], alpha: float) -> bool:
    await together(map(draw_the_rest, tasks))
    await outlast_burst(sorted(tasks, key=lambda task: level(task.head) - level(task.base)), HEAD, SHARED)
    bets = SuiteEValue()
    for number in range(min(MOST_ROUNDS, max(len(task.base) for task in tasks) + 1)):
        counts = {task: len(task.head) for task in tasks if task.usable}
        await together(task.draw([HEAD]) for task in counts)
        for task, count in counts.items():
            if len(task.head) > count and not task.copies:
                others = list(task.base)
                bets.bet(task, Pair(others.pop(number % len(others)), task.head[-1]), steadiness(others))
        if not GIVE_UP <= bets.value < 1 / alpha:
            break
    return bets.value >= 1 / alpha


async def judge_stored(tasks: Sequence[TaskEvidence], alpha_each: float) -> tuple[set[TaskEvidence], dict[str, str]]:
    """Those that regressed, and the passes of each task that looks broken but cannot be confirmed."""
    found = await together(_stays_lower(task, alpha_each) for task in tasks)
    lower = [task for task, is_lower in zip(tasks, found, strict=True) if is_lower]
    regressed = {task for task in lower if _p_value(task.base, task.head) <= alpha_each}
    doubted = [task for task in lower if task in regressed or _looks_broken(task)]
    counts = {task: " → ".join(f"{passes(side)}/{len(side)}" for side in (task.base, task.head)) for task in doubted}
    await outlast_burst(doubted, HEAD, SHARED)
    recovered = await together(map(_recovers, doubted))
    fallen = [task for task, is_back in zip(doubted, recovered, strict=True) if not is_back]
    return regressed.intersection(fallen), {task.task_id: counts[task] for task in fallen if task not in regressed}


async def _stays_lower(task: TaskEvidence, alpha: float) -> bool:
    # Fixed before head's results are known and tested once, so stopping early can only clear a task.
    planned = _head_trials_needed(len(task.base), alpha)
    while (done := task.asked("head")) < planned:
        if not task.usable or task.replayed or odds_of_fall(task.base, task.head) < CLEARED:
            return False
        await task.draw([HEAD] * min(done, planned - done))
    return task.usable and not task.copies and looks_worse(task.base, task.head, task.min_delta)


async def _recovers(task: TaskEvidence) -> bool:
    earlier = list(task.head)
    await task.draw([HEAD] * TRIALS_AFTER_BURST)
    later = task.head[len(earlier) :]
    return bool(later) and level(later) > (level(task.base) + level(earlier)) / 2


def _head_trials_needed(stored: int, alpha: float) -> int:
    """Enough to confirm an outright break, with room for a stray result where that is affordable."""
    for bound in (alpha / (stored + 1) ** 2, alpha):
        for trials in range(LEAST_HEAD_TRIALS, MOST_HEAD_TRIALS + 1):
            if 1 / math.comb(stored + trials, stored) <= bound:
                return trials
    return LEAST_HEAD_TRIALS


def _p_value(base: Sequence[Observation], head: Sequence[Observation]) -> float:
    """Fisher's exact test. What counts as high is read from the pooled trials, blind to their sides."""
    pooled = [*base, *head]
    high = [trial.passed for trial in pooled]
    if len(set(high)) == 1:
        scores = [trial.score for trial in pooled]
        cut = min(sorted(set(scores)), key=lambda line: abs(sum(score > line for score in scores) - len(base)))
        high = [score > cut for score in scores]
    highs, in_base = sum(high), sum(high[: len(base)])
    as_extreme = sum(math.comb(len(base), k) * math.comb(len(head), highs - k) for k in range(in_base, highs + 1))
    return as_extreme / math.comb(len(pooled), highs)


def _looks_broken(task: TaskEvidence) -> bool:
    """Base mostly passed and head hardly ever does, or every score of head is below every stored one."""
    lost_passes = passes(task.base) > len(task.base) / 2 and passes(task.head) < len(task.head) / 12
    gap = min(trial.score for trial in task.base) - max(trial.score for trial in task.head)
    return lost_passes or sign_beyond(gap, task.min_delta) > 0
