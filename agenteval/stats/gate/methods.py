"""Runs the gate, from the first trials to each task's status.

The `evidence` method separates screening from testing. Cheap, adaptive trials find suspects, and only new pairs can
confirm one. Half of alpha goes to the test of the suite and the tasks share the other half, so alpha bounds the chance
of blocking an unchanged agent. Where base cannot be run, head is tested against base's stored trials. The `delta`
method, for deterministic agents, takes every difference at face value. A sheet whose rows trade places is judged whole,
and takes its share of alpha first.

Tasks with no check are judged apart, by the same methods, on whether the agent finishes. Among the others they would
look like tasks that always pass, and so dilute a drop.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agenteval.stats.gate.bayes_factors import SUSPECT, bayes_factor_of_drop, steadiness, suspicion
from agenteval.stats.gate.claim_rounds import add_claim
from agenteval.stats.gate.confirm import MAX_CONFIRMED, Confirmation
from agenteval.stats.gate.controls import Controls
from agenteval.stats.gate.evidence import (
    BASE,
    HEAD,
    Sides,
    TaskEvidence,
    all_below,
    all_zero,
    is_perfect,
    looks_worse,
    lost_every_pass,
    mean_score,
    passes,
    sign_beyond,
    together,
)
from agenteval.stats.gate.figures import summarise
from agenteval.stats.gate.interface import (
    Decision,
    GateQuestion,
    RetryCounts,
    SampleKey,
    Sampler,
    ScoredTrial,
    Status,
    TaskDecision,
)
from agenteval.stats.gate.retries import retried_more_often, retried_often, saved_by_retries
from agenteval.stats.gate.sheets import Trades, trade_against_stored, trade_at_face_value, trade_live
from agenteval.stats.gate.stored import judge_stored, run_remaining, suite_is_below_stored
from agenteval.stats.gate.suite import ROUNDS, SMALL_ROUNDS, SuiteEValue, base_has_drifted, most_fell, suite_regressed
from agenteval.stats.gate.suspects import (
    broke_outright,
    fell_in_part,
    find_suspects,
    first_move,
    first_trials,
    hidden_by_burst,
    looks_broken,
    retry_base,
    worst_first,
)

FirstTrials = dict[TaskEvidence, list[Sides]]  # each task's first trials
MIN_TASKS_FOR_BROAD_DROP = 3
OPENING_TASKS = 12  # their first trials give an early sign of whether most tasks fell
RISES_OF_NOISE = 2  # if this many of them rose, a partial fall is no surprise
SHARE_FOR_UNCHECKED = 0.1  # of alpha, where there are tasks of both kinds


@dataclass
class _TestResults:
    """What the tests of the tasks and of the suite found."""

    regressed: set[TaskEvidence]
    suite_regressed: bool = False
    drift: bool = False
    unconfirmed: list[TaskEvidence] = field(default_factory=list)
    too_few_stored: dict[str, str] = field(default_factory=dict)
    outage_possible: bool = False
    more_retries: RetryCounts | None = None


async def decide(question: GateQuestion, sampler: Sampler) -> Decision:
    """Judge head against base. The same samples give the same requests and decision, in whatever order they arrive."""
    plan = _plan(question, sampler)
    checked = {task: wanted for task, wanted in plan.items() if task.checked}
    unchecked = {task: wanted for task, wanted in plan.items() if not task.checked}
    share = SHARE_FOR_UNCHECKED if checked and unchecked else float(bool(unchecked))
    method = _decide_by_delta if question.method == "delta" else _decide_by_evidence
    decision = Decision(tasks={})
    if checked:
        of_checked = replace(question, alpha=question.alpha * (1 - share))
        decision = await method(checked, of_checked)
        await add_claim(decision, list(checked), of_checked)
    if unchecked:
        _add_unchecked(decision, await method(unchecked, replace(question, alpha=question.alpha * share, sheets={})))
    return decision


def _add_unchecked(decision: Decision, of_unchecked: Decision) -> None:
    """Adds what was found among the tasks with no check, and none of their figures."""
    for name, task in of_unchecked.tasks.items():
        decision.tasks[name] = replace(task, status="unscored") if task.status == "unchanged" else task
    decision.finishes_less_often = of_unchecked.suite_regressed
    decision.unconfirmed += of_unchecked.unconfirmed
    decision.too_few_stored |= of_unchecked.too_few_stored
    decision.outage_possible |= of_unchecked.outage_possible
    decision.more_retries = decision.more_retries or of_unchecked.more_retries
    decision.copied |= of_unchecked.copied


async def _decide_by_evidence(plan: FirstTrials, question: GateQuestion) -> Decision:
    stored = any(task.stored is not None for task in plan)
    trades = Trades()
    if question.sheets:
        # Whether a broken row needs a test of its own depends on the other rows, so all first trials come first.
        await together(task.run(wanted) for task, wanted in plan.items())
        plan = {task: [] for task in plan}
        trades = await (trade_against_stored if stored else trade_live)(list(plan), question)
    if stored:
        found = await _test_against_stored(plan, question, trades)
    else:
        found = await _test_live(plan, question, trades)

    statuses = {task: "regressed" if task in found.regressed else _unconfirmed_status(task, question) for task in plan}
    for row in trades.rows - trades.of_worse_sheets:
        if statuses[row] == "lower":
            statuses[row] = "traded"
    if question.confirm_gains and not stored:
        gains = Confirmation(question.alpha / 2, direction=-1)
        await gains.test([task for task in plan if statuses[task] == "higher"])
        for task in gains.tested:
            statuses[task] = "improved" if task in gains.confirmed else _unconfirmed_status(task, question)

    decision = summarise({task: _task_decision(task, status) for task, status in statuses.items()}, question)
    decision.sheets = trades.sheets
    decision.suite_regressed = found.suite_regressed
    decision.drift = found.drift or any(task.drift for task in plan)
    decision.unconfirmed = [task.task_id for task in found.unconfirmed]
    decision.too_few_stored = found.too_few_stored
    decision.outage_possible = found.outage_possible
    decision.more_retries = found.more_retries
    decision.copied = {task.task_id: _drop_is_undecided(task, statuses[task], question) for task in plan if task.copies}
    return decision


def first_sample_keys(question: GateQuestion, sampler: Sampler) -> list[SampleKey]:
    """The trials that `decide` will ask for, whatever their results."""
    keys = []
    for task, wanted in _plan(question, sampler).items():
        keys += task.next_keys(wanted)
    return keys


def _plan(question: GateQuestion, sampler: Sampler) -> FirstTrials:
    """Choose the first trials. Tasks likeliest to show a regression come first, so that a budget is spent on them."""
    tasks = [
        TaskEvidence(task_id, sampler, question.min_delta, checked=task_id not in question.unchecked)
        for task_id in question.least_trials
    ]
    tasks.sort(key=lambda task: (task.past.at_risk, steadiness(task.history)), reverse=True)
    paired = (
        question.paired | question.accepted | set(question.least_trials if question.claim.require else question.sheets)
    )
    return {task: first_trials(task, question, paired=task.task_id in paired or not task.checked) for task in tasks}


async def _test_live(plan: FirstTrials, question: GateQuestion, trades: Trades) -> _TestResults:
    """The `evidence` method, where both base and head can be run."""
    not_accepted = [task for task in plan if task.task_id not in question.accepted]
    judged = [task for task in not_accepted if task not in trades.rows]
    alpha = question.alpha - trades.alpha
    tests = Confirmation(alpha / 2)
    of_suite = SuiteEValue()
    max_confirmed = len(plan) if question.confirm_all else MAX_CONFIRMED
    found = _TestResults(tests.confirmed)

    def should_continue() -> bool:
        return question.confirm_all or not (found.regressed or found.suite_regressed or trades.of_worse_sheets)

    async def test_suite(rounds: Sequence[int]) -> None:
        if all(task.known or not task.head for task in judged):
            found.suite_regressed = await suite_regressed(judged, of_suite, rounds, alpha / 2, quick=question.quick)

    waiting, broad_fall = await _start_and_confirm_breaks(plan, judged, question, tests)
    if waiting and broad_fall and should_continue():
        await test_suite(SMALL_ROUNDS)
    if should_continue() or not broad_fall:
        async with asyncio.TaskGroup() as group:
            broken = [group.create_task(looks_broken(task)) for task in waiting]
            await tests.test_in_turn(waiting, broken, question.confirm_all)

    if should_continue():
        changed = question.agent_changed()
        others = [task for task in judged if task not in found.regressed]
        fell = [task for task in others if not task.history and all_below(task.base, task.head, task.min_delta)]
        if len(fell) >= MIN_TASKS_FOR_BROAD_DROP:
            # So far base has run only where head failed. That sample is biased, so run base on the other tasks too.
            await together(task.run([BASE]) for task in others if task.head and not task.known)
        suspects = await find_suspects(others, question, changed)
        await test_suite(ROUNDS)
        if should_continue():
            await tests.test(suspects + [task for task in others if task not in suspects and broke_outright(task)])
            found.drift = base_has_drifted(others)
        if should_continue():
            not_confirmed = [task for task in others if task not in found.regressed]
            await tests.test(await hidden_by_burst(not_confirmed, question.pass_on_any_answer))
        if should_continue():
            found.more_retries = await _compare_retries(not_accepted, question, tests)

    def still_lower() -> list[TaskEvidence]:
        untested = trades.of_worse_sheets.union(judged).difference(set(tests.tested) - tests.given_up)
        return worst_first(
            [task for task in plan if task in untested and _unconfirmed_status(task, question) == "lower"]
        )

    if not should_continue() or trades.of_worse_sheets:
        room = max(0, max_confirmed - len(found.regressed))
        chosen = [task for task in still_lower() if task.usable and not task.ran_away][:room]
        await tests.test(chosen, briefly=_any_block_will_do(question))
        found.unconfirmed = still_lower()
    for task in judged:
        if task.drift and task not in found.regressed:
            task.forget_old_trials()
    return found


def _any_block_will_do(question: GateQuestion) -> bool:
    """Whether little depends on which tasks are confirmed. Under `no_worse` the suite's fall alone may be allowed."""
    return not (question.confirm_all or question.blame or question.claim.require == "no_worse")


async def _start_and_confirm_breaks(
    plan: FirstTrials, judged: Sequence[TaskEvidence], question: GateQuestion, tests: Confirmation
) -> tuple[list[TaskEvidence], bool]:
    """Run the first trials, and confirm outright breaks while later tasks still wait for theirs.

    If most of the opening tasks fell, testing the suite may be the cheapest way to a verdict, so tasks that fell only
    in part get no more trials here. Returns those tasks, and whether most of all the tasks fell. If some of the opening
    tasks rose, a partial fall may be noise, and is left to the screening.
    """
    is_judged = set(judged)
    waiting: set[TaskEvidence] = set()

    async def start(task: TaskEvidence) -> int:
        await task.run(plan[task])
        if not task.asked("head") and not all_zero(task.base):  # it was to be skipped, but has something to lose
            await task.run([HEAD] * max(1, question.least_trials[task.task_id]))
        if not task.known and not is_perfect(task.head):
            await task.run([BASE] * len(task.head))
        return first_move(task)

    async def look(task: TaskEvidence) -> bool:
        await moves[task]
        if task not in is_judged:
            return False
        if fell_in_part(task):
            opening = [await moves[other] for other in judged[:OPENING_TASKS]]
            if _any_block_will_do(question) and most_fell(opening, standard_errors=0):
                waiting.add(task)
                return False
            if opening.count(-1) >= RISES_OF_NOISE:
                return False
        return await looks_broken(task)

    async with asyncio.TaskGroup() as group:
        moves = {task: group.create_task(start(task)) for task in plan}
        await tests.test_in_turn(list(plan), [group.create_task(look(task)) for task in plan], question.confirm_all)
    return [task for task in plan if task in waiting], most_fell([moves[task].result() for task in judged])


async def _test_against_stored(plan: FirstTrials, question: GateQuestion, trades: Trades) -> _TestResults:
    """The `evidence` method, where base cannot be run and only its stored trials are available."""
    not_accepted = [task for task in plan if task.task_id not in question.accepted]
    judged = [task for task in not_accepted if task not in trades.rows]
    await together(task.run(wanted) for task, wanted in plan.items())
    controls = Controls(list(plan), question.pass_on_any_answer)
    alarm = await suite_is_below_stored(judged, question.alpha / 2, controls)
    await together(run_remaining(task, question.least_trials[task.task_id]) for task in plan)
    tested = [task for task in judged if task.usable]
    if (alarm or controls.outage_possible) and not question.confirm_all:
        tested = worst_first(tested)[:MAX_CONFIRMED]
    regressed, undecided = await judge_stored(tested, question.alpha / 2 / max(len(judged), 1), controls)
    lower = [task for task in judged if alarm and task not in tested and _unconfirmed_status(task, question) == "lower"]
    found = _TestResults(regressed, alarm, unconfirmed=worst_first(lower), too_few_stored=undecided)
    found.outage_possible = controls.outage_possible
    if not (regressed or alarm):
        found.more_retries = await retried_often(saved_by_retries(not_accepted))
    return found


async def _compare_retries(
    tasks: Sequence[TaskEvidence], question: GateQuestion, tests: Confirmation
) -> RetryCounts | None:
    """Where retries hid crashes of a changed agent, test whether it has more of them than base."""
    suspects = saved_by_retries(tasks)
    if not (suspects and question.agent_changed()):
        return None
    return await retried_more_often(suspects, tests.next_share())


async def _decide_by_delta(plan: FirstTrials, question: GateQuestion) -> Decision:
    """The `delta` method: run both sides of every task, and compare their results directly."""
    await together(task.run(wanted) for task, wanted in plan.items())
    await together(run_remaining(task, question.least_trials[task.task_id]) for task in plan)
    decided = {task: _task_decision(task, _delta_status(task, question)) for task in plan}
    traded = trade_at_face_value(list(plan), question).rows
    for row in traded:
        if decided[row].status == "regressed":
            decided[row].status = "error" if row.errored else "traded"
    decision = summarise(decided, question)
    if question.agent_changed():
        # Base's failures may be replays of a bad moment, so base is retried where both sides did badly. Taken at face
        # value, a retry would block on every flaky task, so a difference found this way must be confirmed.
        live = [task for task in plan if task.stored is None and task.task_id not in question.accepted]
        not_lower = [task for task in live if decided[task].status in ("unchanged", "flaky", "improved")]
        alone = [task for task in not_lower if task not in traded]
        doubted = await together(map(retry_base, alone))
        tests = Confirmation(question.alpha / 2)
        await tests.test([task for task, is_doubted in zip(alone, doubted, strict=True) if is_doubted])
        decision.tasks |= {task.task_id: _task_decision(task, "regressed") for task in tests.confirmed}
        decision.copied = {task.task_id: True for task in tests.tested if task.copies and task not in tests.confirmed}
        decision.more_retries = await _compare_retries(not_lower, question, tests)
    return decision


def _task_decision(task: TaskEvidence, status: Status) -> TaskDecision:
    history = () if task.base else task.history
    return TaskDecision(status=status, shown=[*task.trials, *task.unscored], drift=task.drift, history=history)


def _drop_is_undecided(task: TaskEvidence, status: Status, question: GateQuestion) -> bool:
    """Whether the task looks lower, and no independent trials either confirmed or cleared the drop."""
    if status == "flaky" and task.task_id not in question.accepted:
        return task.only_copies and looks_worse(task.known, task.head, question.min_delta)
    return status == "lower"


def _delta_status(task: TaskEvidence, question: GateQuestion) -> Status:
    """The task's status, taking every difference at face value."""
    if not (task.base and task.head):
        return "unscored" if task.unscored and not task.errored else "error"
    fell = _fell(task.base, task.head, question.min_delta)
    if fell and task.task_id not in question.accepted:
        return "regressed"
    if task.errored:
        return "error"
    if task.unscored:
        return "unscored"
    if fell:
        return "accepted"
    if _fell(task.head, task.base, question.min_delta):
        return "improved"
    return "flaky" if task.varies else "unchanged"


def _fell(before: Sequence[ScoredTrial], after: Sequence[ScoredTrial], min_delta: float) -> bool:
    turned_fail = passes(before) == len(before) and passes(after) < len(after)
    never_passes_now = passes(before) > 0 and passes(after) == 0
    return turned_fail or never_passes_now or sign_beyond(mean_score(before) - mean_score(after), min_delta) > 0


def _unconfirmed_status(task: TaskEvidence, question: GateQuestion) -> Status:
    """The status of a task that is confirmed neither as regressed nor as improved."""
    if task.errored or task.stored == 0:
        return "error"
    if task.unscored:
        return "unscored"
    if not task.head:
        return "skipped"
    if not task.known:
        return "unchanged"  # head has full marks, so base cannot be better
    varies, base = task.varies, task.base or task.history

    def moved(before: Sequence[ScoredTrial], after: Sequence[ScoredTrial], odds: float) -> bool:
        return looks_worse(before, after, question.min_delta) and (not varies or odds >= SUSPECT)

    if moved(base, task.head, suspicion(task)) or lost_every_pass(task.base, task.head):
        return "accepted" if task.task_id in question.accepted else "lower"
    if moved(task.head, base, bayes_factor_of_drop(task.head, task.known)):
        return "higher"
    return "flaky" if varies else "unchanged"
