"""The gate's two methods, from the first batch of trials to each task's status."""

from collections.abc import Sequence

from agenteval.gate.confirmation import confirm
from agenteval.gate.decision import Decision, Question, TaskDecision
from agenteval.gate.figures import detectable_drop, sides_of, summarise
from agenteval.gate.record import PAIR, Record, Request, draw_batch
from agenteval.gate.sampling import Sampler
from agenteval.gate.screening import clearing_level, screen, suspects
from agenteval.gate.status import delta_status, unconfirmed_status
from agenteval.gate.stored import judge_stored, rest_of_least_trials
from agenteval.gate.suite import RECHECK, SuiteTest

CONFIRMED_AFTER_ALARM = 10


def decide(question: Question, sampler: Sampler) -> Decision:
    """Judge head against base. The same question and samples always lead to the same draws and the same decision."""
    return _by_delta(question, sampler) if question.method == "delta" else _by_evidence(question, sampler)


def _by_delta(question: Question, sampler: Sampler) -> Decision:
    records = [Record(task_id, sampler.stored_only(task_id)) for task_id in question.least_trials]
    draw_batch(sampler, _least_pairs(records, question))
    draw_batch(sampler, _unpaired(records, question))
    tasks = {
        record.task_id: TaskDecision(status=delta_status(record, question), shown=record.shown) for record in records
    }
    return summarise(tasks, [(record.base, record.head) for record in records if record.base and record.head])


def _by_evidence(question: Question, sampler: Sampler) -> Decision:
    records = [_open_record(task_id, sampler) for task_id in question.least_trials]
    draw_batch(sampler, _least_pairs(records, question))
    least_pairs = {record: list(record.pairs) for record in records if record.pairs}

    judged = [record for record in records if record.task_id not in question.accepted]
    suite = SuiteTest(judged, question, sampler).run()
    draw_batch(sampler, _unpaired(records, question))

    # Half of alpha went to the suite test. The tasks share the other half.
    alpha_each = question.alpha / 2 / max(len(judged), 1)
    live = [record for record in judged if record.stored is None]
    cleared = clearing_level(len(judged))
    if not suite.regressed:
        screen(live, sampler, cleared, RECHECK)
    limit = CONFIRMED_AFTER_ALARM if suite.regressed else None
    worst = suspects(live, question.min_delta)[:limit]
    regressed = confirm(worst, question, sampler, alpha=alpha_each * len(live), cleared=cleared, direction=1)

    stored = [record for record in judged if record.stored is not None]
    if suite.regressed:
        stored = suspects(stored, question.min_delta)[:limit]
    regressed_on_stored, undecided = judge_stored(stored, question, sampler, alpha_each)
    regressed |= regressed_on_stored

    statuses = {r: "regressed" if r.task_id in regressed else unconfirmed_status(r, question) for r in records}
    if question.confirm_gains:
        gains = [record for record in records if statuses[record] == "higher" and record.stored is None]
        improved = confirm(gains, question, sampler, alpha=question.alpha / 2, cleared=cleared, direction=-1)
        statuses |= {r: "improved" if r.task_id in improved else unconfirmed_status(r, question) for r in gains}

    tasks = {r.task_id: TaskDecision(status=statuses[r], shown=r.shown, drift=r.drift) for r in records}
    # After drift, the first new pair stands in for the stale ones.
    samples = [sides_of(record.pairs[:1] if record.renewed else pairs) for record, pairs in least_pairs.items()]
    decision = summarise(tasks, samples)
    decision.suite_regressed = suite.regressed
    decision.drift = suite.drift or any(record.drift for record in records)
    decision.detectable_drop = detectable_drop(samples, min((r.stored for r in records if r.stored), default=None))
    decision.too_few_stored = undecided
    return decision


def _open_record(task_id: str, sampler: Sampler) -> Record:
    stored = sampler.stored_only(task_id)
    # Stored trials that must serve as evidence cannot also steer the bets.
    return Record(task_id, stored, sampler.history(task_id) if stored is None else ())


def _least_pairs(records: Sequence[Record], question: Question) -> list[Request]:
    requests: list[Request] = []
    for record in records:
        least = max(1, question.least_trials[record.task_id])
        requests += [(record, PAIR)] * (least if record.stored is None else min(least, record.stored))
    return requests


def _unpaired(records: Sequence[Record], question: Question) -> list[Request]:
    return [request for r in records for request in rest_of_least_trials(r, question.least_trials[r.task_id])]
