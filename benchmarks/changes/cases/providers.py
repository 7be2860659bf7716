"""A provider's bad moments: rate limits, errors, and bursts of useless answers."""

from benchmarks.changes.agents import NODE_SERVER, PYTHON, SHELL, suite
from benchmarks.changes.case import Case, replace
from benchmarks.changes.provider import Conditions

REWORD = {"prompt.txt": replace("You answer", "Kindly answer")}
BREAK_REFUNDS = {"prompt.txt": replace("30 days", "14 days")}
TEN_BAD = Conditions(bad_answers=range(10, 20), latency=0.05)

HARMLESS = [
    Case("a limit with Retry-After", SHELL, REWORD, base=suite(10), provider=Conditions(per_second=3)),
    Case(
        "a limit told in the body", PYTHON, REWORD, base=suite(10), provider=Conditions(per_second=3, retry_after=False)
    ),
    Case("a few calls get 503", NODE_SERVER, REWORD, provider=Conditions(errors=range(3, 5))),
    Case("ten bad answers in a row", SHELL, REWORD, base=suite(10), provider=TEN_BAD),
    Case("a diff that met a burst is repeated", PYTHON, REWORD, base=suite(10), earlier=TEN_BAD, cache="repeat"),
    Case(
        "a burst meets only head",
        SHELL,
        REWORD,
        base=suite(10),
        provider=Conditions(bad_answers=range(10)),
        cache="warm",
        earlier=Conditions(),
    ),
    Case("the model is right half the time", SHELL, REWORD, base=suite(8), provider=Conditions(skill=0.5)),
]

HARMFUL = [
    Case("a drop under a rate limit", SHELL, BREAK_REFUNDS, provider=Conditions(per_second=6)),
    Case("a drop while a few calls get 503", PYTHON, BREAK_REFUNDS, provider=Conditions(errors=range(3, 5))),
    Case("a drop during an outage", SHELL, BREAK_REFUNDS, provider=Conditions(errors=range(4, 10_000))),
    Case("a drop behind an opening burst", SHELL, BREAK_REFUNDS, provider=Conditions(bad_answers=range(8))),
    Case("a drop among noisy tasks", SHELL, BREAK_REFUNDS, base=suite(12), provider=Conditions(skill=0.8)),
]
