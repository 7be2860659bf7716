"""Finding the suspects: single trials, on the side that is in doubt, until each task is cleared or stands out."""

from collections.abc import Sequence

from agenteval.gate.belief import CLEARED, is_graded, suspicion
from agenteval.gate.drift import contradicts
from agenteval.gate.record import BASE, HEAD, SHARED, Record, Request, draw_batch
from agenteval.gate.sampling import Sampler
from agenteval.gate.trial import looks_worse, passes

MOST_LOOKS = 6
BASE_CHANCES = 3  # or one unlucky cached trial would hide a breakage for good
SMALL_SUITE = 40
WORTH_CONFIRMING = 2.0  # suspicion, once the looks have run out
STANDS_OUT = 15.0  # suspicion at which more looks would only put off the confirmation


def clearing_level(tasks: int) -> float:
    """In a small suite each task is likelier to be the one that changed, and another look costs little."""
    return CLEARED * min(1.0, max(tasks / SMALL_SUITE, 0.125))


def screen(records: Sequence[Record], sampler: Sampler, cleared: float, drift_series: str) -> None:
    """Tasks whose stored trials are known to be stale go on in `drift_series`."""
    for _ in range(MOST_LOOKS):
        requests = [request for record in records if record.usable for request in _next_look(record, cleared)]
        draw_batch(sampler, [request for request in requests if not request[0].renewed], SHARED)
        draw_batch(sampler, [request for request in requests if request[0].renewed], drift_series)
        records = list(dict.fromkeys(record for record, _ in requests))


def suspects(records: Sequence[Record], min_delta: float) -> list[Record]:
    """The tasks to confirm, worst first."""
    found = [record for record in records if record.usable and not record.replayed and _is_suspect(record, min_delta)]
    return sorted(found, key=suspicion, reverse=True)


def _is_suspect(record: Record, min_delta: float) -> bool:
    worse = looks_worse(record.base, record.head, min_delta)
    if worse and not record.varies(min_delta):
        return True  # whatever history says, nothing seen here speaks against a fall
    if contradicts(record.old_base, record.new_base + record.head, min_delta, 1):
        return True  # the commit or the provider: new pairs tell which
    if not worse and not (record.history and looks_worse(record.history + record.base, record.head, min_delta)):
        return False
    return suspicion(record) >= WORTH_CONFIRMING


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
    if not cleared <= suspicion(record) < STANDS_OUT:
        return []
    spotless = head_passed == len(record.head) and not is_graded(record.head)
    return [(record, HEAD if spotless or len(record.head) < len(known) else BASE)]
