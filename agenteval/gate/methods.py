"""The gate's methods, from the first trials to each task's status."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from agenteval.gate.belief import SUSPECT, odds_of_fall, steadiness, suspicion
from agenteval.gate.confirm import MOST_CONFIRMED, Confirmation
from agenteval.gate.evidence import (
    BASE,
    Sides,
    TaskEvidence,
    all_below,
    is_perfect,
    looks_worse,
    lost_every_pass,
    mean_score,
    passes,
    sign_beyond,
    together,
)
from agenteval.gate.figures import summarise
from agenteval.gate.interface import Decision, Draw, Observation, Question, Sampler, Status, TaskDecision
from agenteval.gate.stored import draw_the_rest, judge_stored, suite_is_below_stored
from agenteval.gate.suite import base_has_drifted, suite_regressed
from agenteval.gate.suspects import (
    broke_outright,
    find_suspects,
    first_trials,
    gets_new_chance,
    hidden_by_burst,
    looks_broken,
    worst_first,
)

Plan = dict[TaskEvidence, list[Sides]]  # each task's first trials
BROAD_DROP = 3  # tasks


@dataclass
class Found:
    regressed: set[TaskEvidence]
    suite_regressed: bool = False
    drift: bool = False
    unconfirmed: list[TaskEvidence] = field(default_factory=list)
    too_few_stored: dict[str, str] = field(default_factory=dict)


async def decide(question: Question, sampler: Sampler) -> Decision:
    """Judge head against base. The same samples lead to the same draws and decision, in whatever order they come."""
    plan = _plan(question, sampler)
    if question.method == "delta":
        return await _by_delta(plan, question)
    stored = any(task.stored is not None for task in plan)
    found = await (_beside_stored if stored else _head_first)(plan, question)

    statuses = {task: "regressed" if task in found.regressed else _unconfirmed_status(task, question) for task in plan}
    if question.confirm_gains and not stored:
        gains = Confirmation(question.alpha / 2, direction=-1)
        await gains.test([task for task in plan if statuses[task] == "higher"])
        statuses |= {t: "improved" if t in gains.confirmed else _unconfirmed_status(t, question) for t in gains.tested}

    decision = summarise({task: _decided(task, status) for task, status in statuses.items()}, question)
    decision.suite_regressed = found.suite_regressed
    decision.drift = found.drift or any(task.drift for task in plan)
    decision.unconfirmed = [task.task_id for task in found.unconfirmed]
    decision.too_few_stored = found.too_few_stored
    decision.copied = {task.task_id: _left_lower(task, statuses[task], question) for task in plan if task.copies}
    return decision


def first_draws(question: Question, sampler: Sampler) -> list[Draw]:
    """The trials that `decide` wants whatever comes out."""
    return [draw for task, wanted in _plan(question, sampler).items() for draw in task.next_draws(wanted)]


def _plan(question: Question, sampler: Sampler) -> Plan:
    """The tasks likeliest to show a regression come first, so that a budget is spent on them."""
    tasks = [TaskEvidence(task_id, sampler, question.min_delta) for task_id in question.least_trials]
    tasks.sort(key=lambda task: (task.past.at_risk, steadiness(task.history)), reverse=True)
    paired = question.paired | question.accepted
    return {task: first_trials(task, question, paired=task.task_id in paired) for task in tasks}


async def _head_first(plan: Plan, question: Question) -> Found:
    """Half of alpha goes to the test of the suite, and the tasks share the other half."""
    judged = [task for task in plan if task.task_id not in question.accepted]
    tests, most = Confirmation(question.alpha / 2), len(plan) if question.confirm_all else MOST_CONFIRMED
    found = Found(tests.confirmed)

    def goes_on() -> bool:
        return question.confirm_all or not (found.regressed or found.suite_regressed)

    async def start(task: TaskEvidence) -> bool:
        await task.draw(plan[task])
        if not task.known and not is_perfect(task.head):
            await task.draw([BASE] * len(task.head))
        return task.task_id not in question.accepted and await looks_broken(task)

    # An outright break is confirmed while later tasks still wait for their first trial.
    async with asyncio.TaskGroup() as group:
        await tests.test_in_turn(list(plan), [group.create_task(start(task)) for task in plan], most)

    if goes_on():
        changed, others = question.agent_changed(), [task for task in judged if task not in found.regressed]
        if sum(not task.history and all_below(task.base, task.head, task.min_delta) for task in others) >= BROAD_DROP:
            # Base has run only where head failed, which says nothing yet of the suite.
            await together(task.draw([BASE]) for task in others if task.head and not task.known)
        suspects = await find_suspects(others, question, changed)
        if all(task.known or not task.head for task in judged):
            found.suite_regressed = await suite_regressed(judged, question.alpha / 2, quick=question.quick)
        if goes_on():
            await tests.test(suspects + [task for task in others if task not in suspects and broke_outright(task)])
            found.drift = base_has_drifted(others)
        if goes_on():
            await tests.test(await hidden_by_burst([task for task in others if task not in found.regressed]))

    def still_lower() -> list[TaskEvidence]:
        untested = set(judged).difference(tests.tested)
        return worst_first(
            [task for task in plan if task in untested and _unconfirmed_status(task, question) == "lower"]
        )

    if not goes_on():
        await tests.test([task for task in still_lower() if task.usable][: max(0, most - len(found.regressed))])
        found.unconfirmed = still_lower()
    for task in judged:
        if task.drift and task not in found.regressed:
            task.forget_old_trials()
    return found


async def _beside_stored(plan: Plan, question: Question) -> Found:
    judged = [task for task in plan if task.task_id not in question.accepted]
    await together(task.draw(wanted) for task, wanted in plan.items())
    alarm = await suite_is_below_stored(judged, question.alpha / 2)
    await together(draw_the_rest(task, question.least_trials[task.task_id]) for task in plan)
    tested = [task for task in judged if task.usable]
    if alarm and not question.confirm_all:
        tested = worst_first(tested)[:MOST_CONFIRMED]
    regressed, undecided = await judge_stored(tested, question.alpha / 2 / max(len(judged), 1))
    lower = [task for task in judged if alarm and task not in tested and _unconfirmed_status(task, question) == "lower"]
    return Found(regressed, alarm, unconfirmed=worst_first(lower), too_few_stored=undecided)


async def _by_delta(plan: Plan, question: Question) -> Decision:
    await together(task.draw(wanted) for task, wanted in plan.items())
    await together(draw_the_rest(task, question.least_trials[task.task_id]) for task in plan)
    decided = {task: _decided(task, _delta_status(task, question)) for task in plan}
    decision = summarise(decided, question)
    if question.agent_changed():
        # Taken at face value, these further trials would block on every flaky task. So they count only if confirmed.
        live = [task for task in plan if task.stored is None and task.task_id not in question.accepted]
        excused = [task for task in live if decided[task].status in ("unchanged", "flaky", "improved")]
        doubted = await together(map(gets_new_chance, excused))
        tests = Confirmation(question.alpha / 2)
        await tests.test([task for task, is_doubted in zip(excused, doubted, strict=True) if is_doubted])
        decision.tasks |= {task.task_id: _decided(task, "regressed") for task in tests.confirmed}
        decision.copied = {task.task_id: True for task in tests.tested if task.copies and task not in tests.confirmed}
    return decision


def _decided(task: TaskEvidence, status: Status) -> TaskDecision:
    history = () if task.base else task.history
    return TaskDecision(status=status, shown=list(task.trials), drift=task.drift, history=history)


def _left_lower(task: TaskEvidence, status: Status, question: Question) -> bool:
    """Whether it looks lower, and was neither confirmed nor cleared by trials that were no copies."""
    if status == "flaky" and task.task_id not in question.accepted:
        return task.only_copies and looks_worse(task.known, task.head, question.min_delta)
    return status == "lower"


def _delta_status(task: TaskEvidence, question: Question) -> Status:
    """Takes every difference at face value."""
    if not (task.base and task.head):
        return "error"
    fell = _crossed(task.base, task.head, question.min_delta)
    if fell and task.task_id not in question.accepted:
        return "regressed"
    if task.errored:
        return "error"
    if fell:
        return "accepted"
    if _crossed(task.head, task.base, question.min_delta):
        return "improved"
    return "flaky" if task.varies else "unchanged"


def _crossed(before: Sequence[Observation], after: Sequence[Observation], min_delta: float) -> bool:
    turned_fail = passes(before) == len(before) and passes(after) < len(after)
    never_passes_now = passes(before) > 0 and passes(after) == 0
    return turned_fail or never_passes_now or sign_beyond(mean_score(before) - mean_score(after), min_delta) > 0


def _unconfirmed_status(task: TaskEvidence, question: Question) -> Status:
    """For a task that the evidence has shown neither to have regressed nor to have improved."""
    if task.errored or task.stored == 0:
        return "error"
    if not task.head:
        return "skipped"
    if not task.known:
        return "unchanged"  # head has full marks, so base cannot be better
    varies, base = task.varies, task.base or task.history

    def moved(before: Sequence[Observation], after: Sequence[Observation], odds: float) -> bool:
        return looks_worse(before, after, question.min_delta) and (not varies or odds >= SUSPECT)

    if moved(base, task.head, suspicion(task)) or lost_every_pass(task.base, task.head):
        return "accepted" if task.task_id in question.accepted else "lower"
    if moved(task.head, base, odds_of_fall(task.head, task.known)):
        return "higher"
    return "flaky" if varies else "unchanged"
