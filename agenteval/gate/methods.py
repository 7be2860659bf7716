"""The gate's two methods, from the first batch of trials to each task's status."""

from collections.abc import Sequence

from agenteval.gate.belief import SUSPECT, odds_of_fall
from agenteval.gate.evidence import (
    PAIR,
    Observation,
    Request,
    TaskEvidence,
    draw_batch,
    looks_worse,
    mean_score,
    outlast_burst,
    passes,
    sign_beyond,
)
from agenteval.gate.figures import detectable_drop, sides_of, summarise
from agenteval.gate.interface import Decision, Question, Sampler, Status, TaskDecision
from agenteval.gate.suite import RECHECK, SuiteTest
from agenteval.gate.suspects import (
    BASE_CHANCES,
    clearing_level,
    confirm,
    judge_stored,
    rest_of_least_trials,
    screen,
    suspects,
    wrongly_excused,
)

CONFIRMED_AFTER_ALARM = 10


def decide(question: Question, sampler: Sampler) -> Decision:
    """Judge head against base. The same question and samples always lead to the same draws and the same decision."""
    return _by_delta(question, sampler) if question.method == "delta" else _by_evidence(question, sampler)


def _by_delta(question: Question, sampler: Sampler) -> Decision:
    tasks = [TaskEvidence(task_id, sampler.stored_only(task_id)) for task_id in question.least_trials]
    draw_batch(sampler, _least_pairs(tasks, question))
    draw_batch(sampler, _unpaired(tasks, question))
    decided = {t.task_id: TaskDecision(status=_delta_status(t, question), shown=list(t.shown)) for t in tasks}
    decision = summarise(decided, [(task.base, task.head) for task in tasks if task.base and task.head])
    if question.agent_changed:
        # Taken at face value, these further trials would block on every flaky task. So they count only if confirmed.
        live = [task for task in tasks if task.stored is None and task.task_id not in question.accepted]
        excused = [task for task in live if decided[task.task_id].status in ("unchanged", "flaky", "improved")]
        doubted = wrongly_excused(excused, sampler, question.min_delta)
        cleared = clearing_level(len(live))
        regressed = confirm(doubted, question, sampler, alpha=question.alpha / 2, cleared=cleared, direction=1)
        for task in doubted:
            if task.task_id in regressed:
                decided[task.task_id] = TaskDecision(status="regressed", shown=task.shown)
            elif task.copies:
                decision.copied[task.task_id] = True
    return decision


def _by_evidence(question: Question, sampler: Sampler) -> Decision:
    tasks = [_evidence_so_far(task_id, sampler) for task_id in question.least_trials]
    draw_batch(sampler, _least_pairs(tasks, question))
    least_pairs = {task: list(task.pairs) for task in tasks if task.pairs}

    judged = [task for task in tasks if task.task_id not in question.accepted]
    suite = SuiteTest(judged, question, sampler).run()
    draw_batch(sampler, _unpaired(tasks, question))

    # Half of alpha went to the suite test. The tasks share the other half.
    alpha_each = question.alpha / 2 / max(len(judged), 1)
    live = [task for task in judged if task.stored is None]
    cleared = clearing_level(len(judged))
    limit = CONFIRMED_AFTER_ALARM if suite.regressed else None
    worst = suspects(live, question.min_delta)[:limit] if suite.regressed else _search(live, question, sampler, cleared)
    regressed = confirm(worst, question, sampler, alpha=alpha_each * len(live), cleared=cleared, direction=1)

    stored = [task for task in judged if task.stored is not None]
    if suite.regressed:
        stored = suspects(stored, question.min_delta)[:limit]
    regressed_on_stored, undecided = judge_stored(stored, question, sampler, alpha_each)
    regressed |= regressed_on_stored

    statuses = {t: "regressed" if t.task_id in regressed else _unconfirmed_status(t, question) for t in tasks}
    if question.confirm_gains:
        gains = [task for task in tasks if statuses[task] == "higher" and task.stored is None]
        improved = confirm(gains, question, sampler, alpha=question.alpha / 2, cleared=cleared, direction=-1)
        statuses |= {t: "improved" if t.task_id in improved else _unconfirmed_status(t, question) for t in gains}

    decided = {t.task_id: TaskDecision(status=statuses[t], shown=t.shown, drift=t.drift) for t in tasks}
    # After drift, the first new pair stands in for the stale ones.
    samples = [sides_of(task.pairs[:1] if task.renewed else pairs) for task, pairs in least_pairs.items()]
    decision = summarise(decided, samples)
    decision.suite_regressed = suite.regressed
    decision.drift = suite.drift or any(task.drift for task in tasks)
    decision.detectable_drop = detectable_drop(samples, min((t.stored for t in tasks if t.stored), default=None))
    decision.too_few_stored = undecided
    decision.copied = {t.task_id: _left_lower(t, statuses[t], question) for t in tasks if t.copies}
    return decision


def _search(tasks: Sequence[TaskEvidence], question: Question, sampler: Sampler, cleared: float) -> list[TaskEvidence]:
    """The tasks to confirm. Where the agent changed, the last of base's chances to pass is a new trial."""
    screen(tasks, sampler, cleared, RECHECK, BASE_CHANCES - 1 if question.agent_changed else BASE_CHANCES)
    found = suspects(tasks, question.min_delta)
    if not question.agent_changed:
        return found
    if not any(trial.score for task in tasks for trial in task.base[-1:] + task.head[-1:]):
        # A small suite fits into one burst, with all of its chances.
        failing = [task for task in tasks if task.usable and task.base[-1].calls_digest and not passes(task.head)]
        outlast_burst(sampler, failing, "base", RECHECK)
    suspected = set(found)
    return found + wrongly_excused([task for task in tasks if task not in suspected], sampler, question.min_delta)


def _left_lower(task: TaskEvidence, status: Status, question: Question) -> bool:
    """Whether it looks lower, and was neither confirmed nor cleared by trials that were no copies."""
    if status == "flaky" and task.task_id not in question.accepted:
        return task.only_copies and looks_worse(task.base, task.head, question.min_delta)
    return status == "lower"


def _evidence_so_far(task_id: str, sampler: Sampler) -> TaskEvidence:
    stored = sampler.stored_only(task_id)
    # Stored trials that must serve as evidence cannot also steer the bets.
    return TaskEvidence(task_id, stored, sampler.history(task_id) if stored is None else ())


def _least_pairs(tasks: Sequence[TaskEvidence], question: Question) -> list[Request]:
    requests: list[Request] = []
    for task in tasks:
        least = max(1, question.least_trials[task.task_id])
        requests += [(task, PAIR)] * (least if task.stored is None else min(least, task.stored))
    return requests


def _unpaired(tasks: Sequence[TaskEvidence], question: Question) -> list[Request]:
    return [request for t in tasks for request in rest_of_least_trials(t, question.least_trials[t.task_id])]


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
    return "flaky" if task.varies(question.min_delta) else "unchanged"


def _crossed(before: Sequence[Observation], after: Sequence[Observation], min_delta: float) -> bool:
    turned_fail = passes(before) == len(before) and passes(after) < len(after)
    lost_every_pass = passes(before) > 0 and passes(after) == 0
    return turned_fail or lost_every_pass or sign_beyond(mean_score(before) - mean_score(after), min_delta) > 0


def _unconfirmed_status(task: TaskEvidence, question: Question) -> Status:
    """For a task that the evidence has shown neither to have regressed nor to have improved."""
    if task.errored or not (task.base and task.head):
        return "error"
    varies = task.varies(question.min_delta)

    def moved(before: Sequence[Observation], after: Sequence[Observation]) -> bool:
        return looks_worse(before, after, question.min_delta) and (not varies or odds_of_fall(before, after) >= SUSPECT)

    if moved(task.base, task.head):
        return "accepted" if task.task_id in question.accepted else "lower"
    if moved(task.head, task.base):
        return "higher"
    return "flaky" if varies else "unchanged"
