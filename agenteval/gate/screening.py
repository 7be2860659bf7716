"""Finding the suspects: single trials, on the side that is in doubt, until each task is cleared or stands out."""

from collections.abc import Sequence

from agenteval.gate.belief import CLEARED, SUSPECT, is_graded, suspicion
from agenteval.gate.record import BASE, HEAD, SHARED, Record, Request, draw_batch, looks_worse, passes
from agenteval.gate.sampling import Sampler

MOST_LOOKS = 6
BASE_CHANCES = 3  # or one unlucky cached trial would hide a breakage for good
SMALL_SUITE = 20


def clearing_level(tasks: int) -> float:
    """In a small suite each task is likelier to be the one that changed, and another look costs little."""
    return CLEARED * min(1.0, max(tasks / SMALL_SUITE, 0.25))


def screen(records: Sequence[Record], sampler: Sampler, cleared: float, drift_series: str) -> None:
    """Tasks whose stored trials are known to be stale go on in `drift_series`."""
    for _ in range(MOST_LOOKS):
        requests = [request for record in records if record.usable for request in _next_look(record, cleared)]
        draw_batch(sampler, [request for request in requests if not request[0].drift], SHARED)
        draw_batch(sampler, [request for request in requests if request[0].drift], drift_series)
        records = list(dict.fromkeys(record for record, _ in requests))


def suspects(records: Sequence[Record], min_delta: float) -> list[Record]:
    """The tasks to confirm, worst first."""
    odds = {record: suspicion(record) for record in records if record.usable}
    found = [
        record
        for record in odds
        if odds[record] >= 1
        and not record.replayed
        and (looks_worse(record.base, record.head, min_delta) or _worse_than_history(record, min_delta))
    ]
    return sorted(found, key=odds.__getitem__, reverse=True)


def _worse_than_history(record: Record, min_delta: float) -> bool:
    return looks_worse(record.history + record.base, record.head, min_delta)


def _next_look(record: Record, cleared: float) -> list[Request]:
    known = record.history + record.base
    head_passed = passes(record.head)
    if not head_passed and not passes(known) and len(known) < BASE_CHANCES:
        return [(record, BASE)] * (BASE_CHANCES - len(known))
    if record.replayed:
        # Replaying a failure shows nothing about the path that succeeds, so head follows base until that passes.
        if head_passed or not passes(known):
            return []
        if passes(record.base):
            return [(record, HEAD)] * (len(record.base) - len(record.head))
        return [(record, BASE)] * (BASE_CHANCES - len(record.base))
    if not cleared <= suspicion(record) < SUSPECT:
        return []
    spotless = head_passed == len(record.head) and not is_graded(record.head)
    return [(record, HEAD if spotless or len(record.head) < len(known) else BASE)]
