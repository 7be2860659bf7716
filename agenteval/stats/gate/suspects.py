"""Screens the tasks, to find those that may have dropped and are worth the cost of a confirmation.

The tests in `confirm` use none of the trials that are run here, so history and earlier results may steer them freely. A
task's next trials depend only on its own earlier ones and on the suite's spread, which is measured once. Tasks
therefore need not wait for each other, and the order in which their trials end changes nothing.
"""

from collections.abc import Container, Sequence

from agenteval.stats.gate.bayes_factors import CLEARED, is_graded, pooled_spread, suspicion, suspicion_by_scores
from agenteval.stats.gate.controls import outlast_burst
from agenteval.stats.gate.evidence import (
    BASE,
    HEAD,
    MIN_CONSISTENT_TRIALS,
    PAIR,
    SHARED_SERIES,
    Sides,
    TaskEvidence,
    all_below,
    all_poor,
    all_zero,
    looks_worse,
    lost_every_pass,
    passes,
    together,
)
from agenteval.stats.gate.interface import GateQuestion

SMALL_SUITE = 40  # tasks
QUICKLY_CLEARED = 1.0  # replaces CLEARED in a quick diff
MAX_SCREENING_STEPS = 3
# A fall in noisy scores shows slowly, and in a small suite each task is likelier to be the one that changed.
MAX_PATIENT_STEPS = 6
MIN_SUSPICION_TO_CONFIRM = 4.0  # applies once screening is over
STANDS_OUT = 35.0  # from this suspicion on, more screening would only delay the confirmation
# This series belongs to one comparison, so base's trials in it are new and cannot replay a bad moment.
SCREEN_SERIES = "look"
# Base is run on at most this many of the tasks that head fails and that, by history alone, base fails too.
MAX_HISTORY_CHECKS = 10


def first_trials(task: TaskEvidence, question: GateQuestion, *, paired: bool) -> list[Sides]:
    """The trials that a task gets whatever their results. If it has history, base's are used only where cached."""
    least, cached = max(1, question.least_trials[task.task_id]), task.past.cached
    if task.stored is not None:
        return [PAIR] * min(least, task.stored)
    if question.method == "delta":
        return [PAIR] * least
    if paired or not (task.history or cached or question.quick):
        pairs = least
    elif question.may_skip and all_zero(task.history) and len(task.history) >= MIN_CONSISTENT_TRIALS:
        # A score of 0 cannot fall. But the task may have been fixed since, unless that score is base's own.
        return [] if cached or task.past.of_base else [BASE]
    else:
        pairs = min(least, cached)
    return [PAIR] * pairs + [HEAD] * (least - pairs) + [BASE] * (cached - pairs)


def first_move(task: TaskEvidence) -> int:
    """+1 if head's first trials are all below what is known of base, -1 if they are all above it, and otherwise 0."""
    if not task.usable or task.replayed:
        return 0
    return all_below(task.known, task.head, task.min_delta) - all_below(task.head, task.known, task.min_delta)


def fell_in_part(task: TaskEvidence) -> bool:
    """Whether head's first trials are lower, but still earn a partial score, so that it may be a judge's noise."""
    return first_move(task) > 0 and any(0 < trial.score < 1 for trial in task.head) and not task.ran_away


async def looks_broken(task: TaskEvidence) -> bool:
    """Whether head fails outright. If the first trials were a surprise, a few more are run before deciding."""
    if not task.usable:
        return False
    if not task.replayed and all_below(task.known, task.head, task.min_delta):
        if task.ran_away:
            return True  # such trials are too dear to spend on screening
        await task.run([BASE] + [HEAD] * (MIN_CONSISTENT_TRIALS - len(task.head)), SCREEN_SERIES)
        return task.usable and all_below(task.base, task.head, task.min_delta) and suspicion(task) >= STANDS_OUT
    # If head replayed an earlier commit, base can probably be replayed too, at no cost. A crash or a gain is reported
    # only with trials of base to compare it with.
    repeats_history = all(trial.calls_digest and trial in task.history for trial in task.head)
    if not task.base and (repeats_history or task.crashed or all_below(task.head, task.history, task.min_delta)):
        await task.run([BASE] * len(task.head))
    return False


async def find_suspects(tasks: Sequence[TaskEvidence], question: GateQuestion, changed: bool) -> list[TaskEvidence]:
    """Run more trials of each task that is in doubt. Returns those to confirm, worst first.

    `changed` says whether anything that the agent uses differs between base and head.
    """
    small = len(tasks) <= SMALL_SUITE
    cleared = QUICKLY_CLEARED if question.quick else CLEARED
    min_known = MIN_CONSISTENT_TRIALS if small else MIN_CONSISTENT_TRIALS - 1
    await _measure_spread(tasks, cleared)
    base_not_run = [task for task in tasks if task.usable and not task.base and all_poor(task.head)]
    if question.quick:
        check_history = set()
    elif _history_is_outdated(tasks):
        check_history = set(base_not_run)
    else:
        check_history = set(worst_first(base_not_run)[:MAX_HISTORY_CHECKS])

    async def is_suspect(task: TaskEvidence) -> bool:
        patient = (small or task.pooled_spread) and not question.quick
        steps_left = MAX_PATIENT_STEPS if patient else MAX_SCREENING_STEPS
        if task.usable and all_poor(task.head) and suspicion(task) < cleared and not passes(task.base):
            # One unlucky trial of base must not hide a break.
            wanted = min_known - len(task.known)
            if changed and (task.base or task in check_history):
                wanted = max(wanted, 1)
            # If the agent changed, the last of these trials is left to `retry_base`, which no cache can answer.
            await task.run([BASE] * (wanted - 1 if changed else wanted))
            if changed and wanted > 0:
                await retry_base(task)
                steps_left -= 1
        await _screen(task, cleared, steps_left)
        may_be_excused = changed and task.base and not task.asked("base", SCREEN_SERIES)
        # More screening would mix base's old trials, which may be from a bad day, with the new one that beat head.
        if may_be_excused and not _is_worth_confirming(task) and await retry_base(task) and not task.old_base:
            await _screen(task, cleared, steps_left)
        return _is_worth_confirming(task) or excused_by_old_trials(task)

    found = await together(map(is_suspect, tasks))
    return worst_first([task for task, suspect in zip(tasks, found, strict=True) if suspect])


async def _measure_spread(tasks: Sequence[TaskEvidence], cleared: float) -> None:
    """Tell the tasks with partial scores how noisy such scores are here, which no task's few trials can show.

    A task in doubt that has no repeat yet gets its second trial of head first.
    """
    graded = [task for task in tasks if task.usable and not task.replayed and is_graded(task.known + task.head)]
    unrepeated = [task for task in graded if len(task.known) == len(task.head) == 1 and suspicion(task) >= cleared]
    await together(task.run([HEAD], SCREEN_SERIES) for task in unrepeated)
    spread = pooled_spread(graded)
    for task in graded:
        task.pooled_spread = spread


def _history_is_outdated(tasks: Sequence[TaskEvidence]) -> bool:
    """Whether so many tasks pass for the first time that history cannot be trusted to say which ones base fails."""
    now = [passes(task.head) > 0 for task in tasks if task.head and task.history and not passes(task.history)]
    return sum(now) >= max(MIN_CONSISTENT_TRIALS, len(now) / 4)


def worst_first(tasks: Sequence[TaskEvidence]) -> list[TaskEvidence]:
    return sorted(tasks, key=suspicion, reverse=True)


async def _screen(task: TaskEvidence, cleared: float, steps: int) -> None:
    for _ in range(steps):
        sides = _next_trials(task, cleared)
        if not sides:
            break
        await task.run(sides, SHARED_SERIES if task.replayed else SCREEN_SERIES)


def _next_trials(task: TaskEvidence, cleared: float) -> list[Sides]:
    """The next screening step for this task. Empty once it is cleared or stands out."""
    if not task.usable:
        return []
    if task.replayed:
        # Replaying a failure shows nothing about the path that succeeds, so head follows base until that passes.
        follows = passes(task.base) and not passes(task.head)
        return [HEAD] * (task.asked("base") - task.asked("head")) if follows else []
    never_passes = passes(task.base) and not passes(task.head) and len(task.head) <= MIN_CONSISTENT_TRIALS
    # A drop with no sign of noise would be reported at face value, so it is not cleared either.
    steadily_lower = not task.varies and looks_worse(task.base or task.history, task.head, task.min_delta)
    lowest = 0 if never_passes or steadily_lower else cleared
    if not lowest <= suspicion(task) < STANDS_OUT:
        return []
    if passes(task.head) == len(task.head) and suspicion_by_scores(task) < cleared:
        return [HEAD]  # only a failure is still to be ruled out
    return [HEAD] * 3 if len(task.head) + 1 < len(task.known) else [BASE, HEAD]


def broke_outright(task: TaskEvidence) -> bool:
    """Whether base passed several times and head never did.

    If the task's screening met a burst of bad answers, this shows only in the trials that were run for the suite test.
    """
    return task.usable and not task.replayed and lost_every_pass(task.base, task.head)


def _is_worth_confirming(task: TaskEvidence) -> bool:
    if not task.usable or task.replayed:
        return False
    if all_below(task.base, task.head, task.min_delta) and not task.varies:
        return True  # whatever history says, nothing seen here speaks against a fall
    if broke_outright(task):
        return True
    worse = any(known and looks_worse(known, task.head, task.min_delta) for known in (task.base, task.known))
    return worse and suspicion(task) >= MIN_SUSPICION_TO_CONFIRM


async def retry_base(task: TaskEvidence) -> bool:
    """Where head always did badly, retry base. Returns whether base now does better and head still does not.

    Base's bad results may all be replays of one bad moment, even for a version that has never run. Only a series that
    belongs to this comparison is sure to be new. Head then gets the same trial, and replays base's model calls if it
    makes the same requests.
    """
    if not (task.usable and all_poor(task.head)):
        return False
    seen = len(task.base)
    await task.run([BASE], SCREEN_SERIES)
    if all_below(task.base[seen:], task.head, task.min_delta):
        await task.run([HEAD], SCREEN_SERIES)
    return all_below(task.base[seen:], task.head, task.min_delta)


def excused_by_old_trials(task: TaskEvidence) -> bool:
    """Whether head is below every new trial of base, so that only old ones, perhaps from a bad day, clear it."""
    return task.usable and all_below(task.new_base, task.head, task.min_delta) and all_poor(task.head)


async def hidden_by_burst(tasks: Sequence[TaskEvidence], pass_on_any_answer: Container[str]) -> list[TaskEvidence]:
    """Find drops that a burst of bad answers hid by making base fail too.

    Returns the tasks that now fail on both sides, but that base passes again once a burst would be over.
    """
    small = len(tasks) <= SMALL_SUITE
    all_were_hit = small and all(any(not trial.score for trial in task.base[-1:] + task.head) for task in tasks)

    def may_be_hidden(task: TaskEvidence) -> bool:
        if not (task.usable and task.new_base and all_poor(task.head + task.base[-1:])):
            return False
        at_first = task.history + task.old_base or task.base[:1]
        was_steady = len(at_first) >= (1 if small else MIN_CONSISTENT_TRIALS) and all_below(
            at_first, task.head, task.min_delta
        )
        return was_steady or (all_were_hit and bool(task.base[-1].calls_digest))

    doubted = list(filter(may_be_hidden, tasks))
    if doubted:
        await outlast_burst(doubted, tasks, pass_on_any_answer)
    found = await together(map(retry_base, doubted))
    for task in doubted:
        task.drift = all_below(task.old_base, task.new_base + task.head, task.min_delta)
    return [task for task, hidden in zip(doubted, found, strict=True) if hidden]
