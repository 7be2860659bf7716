"""Naming what a task's trials show."""

from collections.abc import Sequence

from agenteval.gate.belief import SUSPECT, odds_of_fall
from agenteval.gate.decision import Question, Status
from agenteval.gate.record import Record
from agenteval.gate.trial import Trial, looks_worse, mean_score, passes, sign_beyond


def delta_status(record: Record, question: Question) -> Status:
    """Takes every difference at face value."""
    if not (record.base and record.head):
        return "error"
    fell = _crossed(record.base, record.head, question.min_delta)
    if fell and record.task_id not in question.accepted:
        return "regressed"
    if record.errored:
        return "error"
    if fell:
        return "accepted"
    if _crossed(record.head, record.base, question.min_delta):
        return "improved"
    return "flaky" if record.varies(question.min_delta) else "unchanged"


def _crossed(before: Sequence[Trial], after: Sequence[Trial], min_delta: float) -> bool:
    turned_fail = passes(before) == len(before) and passes(after) < len(after)
    lost_every_pass = passes(before) > 0 and passes(after) == 0
    return turned_fail or lost_every_pass or sign_beyond(mean_score(before) - mean_score(after), min_delta) > 0


def unconfirmed_status(record: Record, question: Question) -> Status:
    """For a task that the evidence has shown neither to have regressed nor to have improved."""
    if record.errored or not (record.base and record.head):
        return "error"
    varies = record.varies(question.min_delta)

    def moved(before: Sequence[Trial], after: Sequence[Trial]) -> bool:
        return looks_worse(before, after, question.min_delta) and (not varies or odds_of_fall(before, after) >= SUSPECT)

    if moved(record.base, record.head):
        return "accepted" if record.task_id in question.accepted else "lower"
    if moved(record.head, record.base):
        return "higher"
    return "flaky" if varies else "unchanged"
