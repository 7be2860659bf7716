"""Tests head against base's stored trials, for when base cannot be run.

Base's sample cannot grow, so each task gets Fisher's exact test on a number of head trials that is fixed in advance.
The suite gets the usual e-value, with each stored trial paired to a new trial of head. A burst of bad answers from the
provider would hit head alone and look like a regression, so every drop must show again after a burst would be over,
and while the tasks that head does best on pass.

So drift cannot be told from a regression, a partial fall in one task is rarely confirmed, and `lower` is common. The
verdict is `incomplete` if a task looks broken and has too few stored trials, so save baselines with `--trials 4` or
more. It is also `incomplete` if no task keeps passing, since an outage looks the same, and if head keeps needing
retries, which a baseline does not record.
"""

import math
from collections.abc import Sequence

from agenteval.stats.gate.bayes_factors import CLEARED, bayes_factor_of_drop, steadiness
from agenteval.stats.gate.controls import Controls
from agenteval.stats.gate.evidence import (
    BASE,
    HEAD,
    SHARED_SERIES,
    Pair,
    TaskEvidence,
    level,
    looks_worse,
    passes,
    sign_beyond,
    together,
    wait_out_burst,
)
from agenteval.stats.gate.interface import ScoredTrial
from agenteval.stats.gate.suite import FUTILE_E_VALUE, MAX_ROUNDS, SuiteEValue, lower_on_balance

MIN_E_VALUE_TO_CONTINUE = 0.5
MIN_HEAD_TRIALS = 12
MAX_HEAD_TRIALS = 40
TRIALS_AFTER_BURST = 4


async def run_remaining(task: TaskEvidence, least: int = 0) -> None:
    """Fetch the stored trials that are not yet paired, and run head until it has `least` trials."""
    if task.stored:
        await task.run([BASE] * (task.stored - task.asked("base")) + [HEAD] * (least - task.asked("head")))


async def suite_is_below_stored(tasks: Sequence[TaskEvidence], alpha: float, controls: Controls) -> bool:
    """Whether the suite as a whole is confirmed to be worse than base's stored trials."""
    evidence = SuiteEValue()
    tasks = [task for task in tasks if task.usable and not task.copies]
    for task in tasks:
        for number, pair in enumerate(map(Pair, task.base, task.head)):
            evidence.add_pair(task, pair, steadiness(task.base[:number]))
    for _ in range(MAX_ROUNDS):
        unused = [task for task in evidence.informative(tasks) if task.asked("base") < (task.stored or 0)]
        if not (
            MIN_E_VALUE_TO_CONTINUE <= evidence.value < 1 / alpha and await evidence.run_round(unused, SHARED_SERIES)
        ):
            break
    return evidence.value >= 1 / alpha and lower_on_balance(tasks) and await _shows_again(tasks, alpha, controls)


async def _shows_again(tasks: Sequence[TaskEvidence], alpha: float, controls: Controls) -> bool:
    """Whether a second test of the suite, run after any burst is over, confirms the drop."""
    await together(map(run_remaining, tasks))
    await wait_out_burst(sorted(tasks, key=lambda task: level(task.head) - level(task.base)), HEAD, SHARED_SERIES)
    if not await controls.do_well():
        return False
    evidence = SuiteEValue()
    for number in range(min(MAX_ROUNDS, max(len(task.base) for task in tasks) + 1)):
        counts = {task: len(task.head) for task in tasks if task.usable}
        await together(task.run([HEAD]) for task in counts)
        for task, count in counts.items():
            if len(task.head) > count and not task.copies:
                others = list(task.base)
                # The pair's weight must not depend on the pair, so its stored trial is taken out of `others`.
                paired = others.pop(number % len(others))
                evidence.add_pair(task, Pair(paired, task.head[-1]), steadiness(others))
        if not FUTILE_E_VALUE <= evidence.value < 1 / alpha:
            break
    return evidence.value >= 1 / alpha and await controls.do_well()


async def judge_stored(
    tasks: Sequence[TaskEvidence], alpha_each: float, controls: Controls
) -> tuple[set[TaskEvidence], dict[str, str]]:
    """Test each task. Returns those that regressed and, by id, the passes of those that only look broken."""
    found = await together(_stays_lower(task, alpha_each) for task in tasks)
    lower = [task for task, is_lower in zip(tasks, found, strict=True) if is_lower]
    regressed = {task for task in lower if p_value_of_drop(task.base, task.head) <= alpha_each}
    doubted = [task for task in lower if task in regressed or _looks_broken(task)]
    counts = {task: f"{passes(task.base)}/{len(task.base)} → {passes(task.head)}/{len(task.head)}" for task in doubted}
    await wait_out_burst(doubted, HEAD, SHARED_SERIES)
    if not doubted or not await controls.do_well():
        return set(), {}
    recovered = await together(_recovers(task, alpha_each if task in regressed else None) for task in doubted)
    fallen = [task for task, is_back in zip(doubted, recovered, strict=True) if not is_back]
    if fallen and not await controls.do_well():
        return set(), {}
    return regressed.intersection(fallen), {task.task_id: counts[task] for task in fallen if task not in regressed}


async def _stays_lower(task: TaskEvidence, alpha: float) -> bool:
    """Run head's planned trials, stopping if the task is cleared, and say whether it still looks worse."""
    # The sample size is fixed in advance and tested once, so stopping early can only clear a task.
    planned = _head_trials_needed(len(task.base), alpha)
    while (done := task.asked("head")) < planned:
        if not task.usable or task.replayed or bayes_factor_of_drop(task.base, task.head) < CLEARED:
            return False
        await task.run([HEAD] * min(done, planned - done))
    return task.usable and not task.copies and looks_worse(task.base, task.head, task.min_delta)


async def _recovers(task: TaskEvidence, alpha: float | None) -> bool:
    """Whether a few more trials of head come out closer to base than to head's earlier ones.

    With `alpha`, the new trials must also confirm the drop on their own, since an outage may have hit the earlier ones.
    """
    earlier = list(task.head)
    await task.run([HEAD] * TRIALS_AFTER_BURST)
    later = task.head[len(earlier) :]
    if later and level(later) > (level(task.base) + level(earlier)) / 2:
        return True
    if alpha is None:
        return False
    await task.run([HEAD] * (_head_trials_needed(len(task.base), alpha) - len(later)))
    return p_value_of_drop(task.base, task.head[len(earlier) :]) > alpha


def _head_trials_needed(stored: int, alpha: float) -> int:
    """How many trials of head confirm an outright break, with room for one stray result if that is affordable."""
    for bound in (alpha / (stored + 1) ** 2, alpha):
        for trials in range(MIN_HEAD_TRIALS, MAX_HEAD_TRIALS + 1):
            if 1 / math.comb(stored + trials, stored) <= bound:
                return trials
    return MIN_HEAD_TRIALS


def p_value_of_drop(base: Sequence[ScoredTrial], head: Sequence[ScoredTrial]) -> float:
    """The one-sided p-value of Fisher's exact test, on passes or, if those are all alike, on high scores.

    The threshold for a high score is chosen from the pooled trials without regard to side, which keeps the test exact.
    """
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
    """Whether base mostly passed and head hardly ever does, or every score of head is below every stored one."""
    lost_passes = passes(task.base) > len(task.base) / 2 and passes(task.head) < len(task.head) / 12
    gap = min(trial.score for trial in task.base) - max(trial.score for trial in task.head)
    return lost_passes or sign_beyond(gap, task.min_delta) > 0
