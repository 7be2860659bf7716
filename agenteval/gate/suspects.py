"""Finding the tasks that may have fallen. No trial that is drawn here is evidence, so history may steer them all.

A task's next trials depend on its own earlier ones alone. Tasks therefore need not wait for each other, and the order
in which their trials end changes nothing.
"""

from collections.abc import Sequence

from agenteval.gate.belief import CLEARED, is_graded, suspicion
from agenteval.gate.evidence import (
    BASE,
    ENOUGH_KNOWN,
    HEAD,
    PAIR,
    SHARED,
    Sides,
    TaskEvidence,
    all_below,
    all_poor,
    looks_worse,
    lost_every_pass,
    outlast_burst,
    passes,
    together,
)
from agenteval.gate.interface import Question

SMALL_SUITE = 40
QUICKLY_CLEARED = 1.0
MOST_LOOKS = 3
WORTH_CONFIRMING = 4.0  # suspicion, once the looks have run out
STANDS_OUT = 35.0  # suspicion at which more looks would only put off the confirmation
LOOK = "look"  # a series of this comparison's own, so base's trials in it are new, and no replay of a bad moment
CHANCES_ON_HISTORY = 10  # for tasks that head fails, and that only history says base fails too


def first_trials(task: TaskEvidence, question: Question, *, paired: bool) -> list[Sides]:
    """What is run whatever comes out. Where there is history, base's trials are taken only if they cost nothing."""
    least, cached = max(1, question.least_trials[task.task_id]), task.past.cached
    if task.stored is not None:
        return [PAIR] * min(least, task.stored)
    if question.method == "delta":
        return [PAIR] * least
    if paired or not (task.history or cached or question.quick):
        pairs = least
    elif question.may_skip and not passes(task.history) and len(task.history) >= ENOUGH_KNOWN:
        return []
    else:
        pairs = min(least, cached)
    return [PAIR] * pairs + [HEAD] * (least - pairs) + [BASE] * (cached - pairs)


async def looks_broken(task: TaskEvidence) -> bool:
    """After the first trials: one more step where they were a surprise, and whether head then fails outright."""
    if not task.usable:
        return False
    if not task.replayed and all_below(task.known, task.head, task.min_delta):
        await task.draw([BASE] + [HEAD] * (ENOUGH_KNOWN - len(task.head)), LOOK)
        return task.usable and all_below(task.base, task.head, task.min_delta) and suspicion(task) >= STANDS_OUT
    # Where head replayed an earlier commit, base likely can too, for nothing. A crash or a gain needs base beside it.
    repeats_history = all(trial.calls_digest and trial in task.history for trial in task.head)
    if not task.base and (repeats_history or task.crashed or all_below(task.head, task.history, task.min_delta)):
        await task.draw([BASE] * len(task.head))
    return False


def clearing_level(tasks: int, quick: bool) -> float:
    """In a small suite each task is likelier to be the one that changed, and another look costs little."""
    return QUICKLY_CLEARED if quick else CLEARED * min(1.0, max(tasks / SMALL_SUITE, 0.4))


async def find_suspects(tasks: Sequence[TaskEvidence], question: Question, changed: bool) -> list[TaskEvidence]:
    """Look again at each task that is in doubt. Returns those to confirm, worst first."""
    cleared = clearing_level(len(tasks), question.quick)
    least_known = ENOUGH_KNOWN if len(tasks) <= SMALL_SUITE else ENOUGH_KNOWN - 1
    unseen = [task for task in tasks if task.usable and not task.base and all_poor(task.head)]
    tried = (
        set()
        if question.quick
        else set(unseen if _outgrew_history(tasks) else worst_first(unseen)[:CHANCES_ON_HISTORY])
    )

    async def is_suspect(task: TaskEvidence) -> bool:
        looks = MOST_LOOKS
        if task.usable and all_poor(task.head) and suspicion(task) < cleared and not passes(task.base):
            # One unlucky trial of base must not hide a break.
            wanted = max(least_known - len(task.known), changed and (bool(task.base) or task in tried))
            await task.draw([BASE] * (wanted - changed))
            if changed and wanted > 0:
                await gets_new_chance(task)
                looks -= 1
        for _ in range(looks):
            if not (sides := _next_look(task, cleared)):
                break
            await task.draw(sides, SHARED if task.replayed else LOOK)
        if changed and task.base and not _stands_out(task) and not task.asked("base", LOOK):
            await gets_new_chance(task)
        return _stands_out(task) or excused_by_old_trials(task)

    found = await together(map(is_suspect, tasks))
    return worst_first([task for task, suspect in zip(tasks, found, strict=True) if suspect])


def _outgrew_history(tasks: Sequence[TaskEvidence]) -> bool:
    """Whether so many tasks pass for the first time that history cannot be trusted to say which ones base fails."""
    now = [passes(task.head) > 0 for task in tasks if task.head and task.history and not passes(task.history)]
    return sum(now) >= max(ENOUGH_KNOWN, len(now) / 4)


def worst_first(tasks: Sequence[TaskEvidence]) -> list[TaskEvidence]:
    return sorted(tasks, key=suspicion, reverse=True)


def _next_look(task: TaskEvidence, cleared: float) -> list[Sides]:
    if not task.usable:
        return []
    if task.replayed:
        # Replaying a failure shows nothing about the path that succeeds, so head follows base until that passes.
        follows = passes(task.base) and not passes(task.head)
        return [HEAD] * (task.asked("base") - task.asked("head")) if follows else []
    never_passes = passes(task.base) and not passes(task.head) and len(task.head) <= ENOUGH_KNOWN
    if not (0 if never_passes else cleared) <= suspicion(task) < STANDS_OUT:
        return []
    if passes(task.head) == len(task.head) and not is_graded(task.head):
        return [HEAD]
    return [HEAD] * 3 if len(task.head) + 1 < len(task.known) else [BASE, HEAD]


def broke_outright(task: TaskEvidence) -> bool:
    """This may show only in trials that were drawn for the suite, after the task's own looks fell into a burst."""
    return task.usable and not task.replayed and lost_every_pass(task.base, task.head)


def _stands_out(task: TaskEvidence) -> bool:
    if not task.usable or task.replayed:
        return False
    if all_below(task.base, task.head, task.min_delta) and not task.varies:
        return True  # whatever history says, nothing seen here speaks against a fall
    if broke_outright(task):
        return True
    worse = any(known and looks_worse(known, task.head, task.min_delta) for known in (task.base, task.known))
    return worse and suspicion(task) >= WORTH_CONFIRMING


async def gets_new_chance(task: TaskEvidence) -> bool:
    """Where head always did badly: whether base does better in a new trial, and head still does not.

    Base's bad results may all be replays of one bad moment, even under a version that has never run. Only a series of
    this comparison's own is sure to be new. Head then gets the same trial, which it replays if it asks the same.
    """
    if not (task.usable and all_poor(task.head)):
        return False
    seen = len(task.base)
    await task.draw([BASE], LOOK)
    if all_below(task.base[seen:], task.head, task.min_delta):
        await task.draw([HEAD], LOOK)
    return all_below(task.base[seen:], task.head, task.min_delta)


def excused_by_old_trials(task: TaskEvidence) -> bool:
    """Head is below every new trial of base, so only old ones, perhaps from a bad day, say that nothing changed."""
    return task.usable and all_below(task.new_base, task.head, task.min_delta) and all_poor(task.head)


async def hidden_by_burst(tasks: Sequence[TaskEvidence]) -> list[TaskEvidence]:
    """Of tasks that have come to fail on both sides, those that base passes again once a burst would be over."""
    small = len(tasks) <= SMALL_SUITE
    all_were_hit = small and all(any(not trial.score for trial in task.base[-1:] + task.head) for task in tasks)

    def may_be_hidden(task: TaskEvidence) -> bool:
        if not (task.usable and task.new_base and all_poor(task.head + task.base[-1:])):
            return False
        at_first = task.history + task.old_base or task.base[:1]
        was_steady = len(at_first) >= (1 if small else ENOUGH_KNOWN) and all_below(at_first, task.head, task.min_delta)
        return was_steady or (all_were_hit and bool(task.base[-1].calls_digest))

    doubted = list(filter(may_be_hidden, tasks))
    await outlast_burst(doubted, BASE, "burst")
    found = await together(map(gets_new_chance, doubted))
    for task in doubted:
        task.drift = all_below(task.old_base, task.new_base + task.head, task.min_delta)
    return [task for task, hidden in zip(doubted, found, strict=True) if hidden]
