"""The limits on a command's model calls and cost, and on a trial's calls and time.

`max_calls` counts every request to a provider, retries and the judge included, unless a rate limit refused it.
`max_cost` needs a known price. A call is sent only if the cap would hold at its worst case: a token for each byte of
the request plus `max_tokens`, or the dearest call so far if that is more. `--max-seconds` counts from when the tasks
have been read. At a cap the verdict is `incomplete`, unless a regression is already confirmed. Finished work is kept.
"""

import asyncio
import copy
import math
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

from agenteval.core.errors import AgentevalError
from agenteval.core.prices import Rates, Tokens
from agenteval.core.results.reports import Usage

ASSUMED_OUTPUT_TOKENS = 1024  # where a request sets no limit of its own
NOTICEABLE_WAIT = 0.05  # seconds
RAISE_THE_CAP = "Raise it and run again; finished work is kept."


class Outage(Exception):
    """A trial cannot be evaluated, through no fault of the agent's. It gets no score."""

    def __init__(self, message: str, *, worth_rerun: bool = False) -> None:
        super().__init__(message)
        self.worth_rerun = worth_rerun


class GaveUpWaiting(Outage):
    """The agent timed out while the gateway held its call back for a busy provider."""

    def __init__(self) -> None:
        cause = (
            "the agent's own timeout passed while the provider was busy. Raise that timeout, or lower --concurrency."
        )
        super().__init__(cause, worth_rerun=True)


class Runaway(Outage):
    """A trial used far more calls or tokens than its task ever did.

    Like any outage it ends the trial's calls. Unlike the others it is the agent's fault, so the trial fails.
    """


# Given the model calls and tokens that a trial has used, why it may not make another call. None if it may.
WhyStop = Callable[[int, int], str | None]


class TrialMeter:
    """Counts one attempt's model calls and tokens, and stops it if it runs away."""

    def __init__(self, why_stop: WhyStop | None = None) -> None:
        self._why_stop = why_stop
        self._calls = 0
        self.tokens = 0  # without those that the provider read from its prompt cache, which cost little

    def admit_call(self, clock: "Clock") -> None:
        """Counts a call, or raises Runaway. The clock then runs out, since an agent may ignore the refusal."""
        if self._why_stop and (cause := self._why_stop(self._calls, self.tokens)):
            clock.run_out()
            raise Runaway(cause)
        self._calls += 1


def unpriced(model: str) -> AgentevalError:
    return AgentevalError(f"max_cost needs a `price` for `{model}`, since none is listed. Add one, or use max_calls.")


@dataclass
class _Spent:
    """What counts against `max_cost` so far."""

    dollars: float


class Budget:
    """Keeps a command within `max_calls` and `max_cost`."""

    def __init__(self, usage: Usage, max_calls: int | None, max_cost: float | None) -> None:
        self._usage = usage
        self._max_calls = max_calls
        self._max_cost = max_cost
        self._spent = _Spent(math.inf if usage.cost is None else usage.cost)  # an unknown cost uses up any cap
        self._reserved: list[float] = []  # the upper bound on the cost of each call in flight
        self._highest_cost: float | None = None  # of any one call so far
        self._settled = asyncio.Event()

    def for_another_loop(self) -> "Budget":
        """A budget with the same caps and totals, for calls on another thread's event loop."""
        other = copy.copy(self)
        other._reserved, other._settled = [], asyncio.Event()
        return other

    def require_price(self, model: str, rates: Rates | None) -> None:
        if rates is None and self._max_cost is not None:
            raise unpriced(model)

    @asynccontextmanager
    async def call(self, rates: Rates | None, request_bytes: int, output_limit: int | None) -> AsyncIterator[float]:
        """Admits a call only if the caps would hold even if it, and all others in flight, cost the most they can.

        It yields that upper bound on the call's cost. Raises Outage at a cap.
        """
        bound = rates(Tokens(request_bytes, output_limit or ASSUMED_OUTPUT_TOKENS)) if rates else 0
        while True:
            if self._max_cost is not None:
                bound = max(bound, self._highest_cost or 0)
            cap = self._blocking_cap(bound)
            if cap is None:
                break
            if not self._reserved:  # otherwise wait: a call in flight may yet cost less, or be refunded
                raise Outage(f"stopped at {cap}. {RAISE_THE_CAP}")
            self._settled.clear()
            await self._settled.wait()
        self._usage.model_calls += 1
        self._reserved.append(bound)
        try:
            yield bound
        finally:
            self._reserved.remove(bound)
            self._settled.set()

    def _blocking_cap(self, bound: float) -> str | None:
        if self._max_cost is not None:
            # The first call runs alone, to learn what a call costs.
            first_is_running = self._highest_cost is None and self._reserved
            if first_is_running or self._spent.dollars + sum(self._reserved) + bound > self._max_cost:
                return f"max_cost (${self._max_cost:g})"
        if self._max_calls is not None and self._usage.model_calls >= self._max_calls:
            return f"max_calls ({self._max_calls})"
        return None

    def refund_call(self) -> None:
        """Takes back the count of a call that a rate limit refused, since that costs nothing."""
        self._usage.model_calls -= 1

    def hold(self, dollars: float) -> None:
        """Counts this much against the cap, for a background reply that is not yet paid. Less than 0 frees it."""
        self._spent.dollars += dollars

    def pay(self, model: str, rates: Rates | None, bound: float, tokens: Tokens | None) -> None:
        """Counts an answered call's cost. If that is unknown, its upper bound counts against the cap."""
        cost = rates(tokens) if rates and tokens else None
        self._usage.add_answer(model, tokens.input + tokens.output if tokens else 0, cost)
        self._spent.dollars += bound if cost is None else cost
        self._highest_cost = max(self._highest_cost or 0, bound if cost is None else cost)


class Clock:
    """Measures a trial's time so that replayed and live trials time out alike.

    It adds the latency that replayed calls originally had, and leaves out the gateway's own queueing and backoff.
    """

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self._counted = 0.0
        self._running_since: float | None = None
        self._pauses = 0
        self._has_run_out = False
        self.long_pauses = 0  # how often the gateway has kept the agent waiting
        self._timeout: asyncio.Timeout | None = None
        self._last_call_ended = 0.0
        self._calls_began: list[float] = []
        self.longest_wait_at_end = 0.0  # of the upstream calls that were still open when the clock stopped

    @property
    def elapsed(self) -> float:
        return self._counted + (0 if self._running_since is None else time.monotonic() - self._running_since)

    def add(self, seconds: float) -> None:
        """Adds these seconds, and moves the timeout to match. With 0, it only applies a pause or a restart."""
        self._counted = self.elapsed + seconds
        ticking = self._timeout is not None and not self._pauses
        self._running_since = time.monotonic() if ticking else None
        if self._timeout and not self._timeout.expired():
            deadline = asyncio.get_running_loop().time() + self.limit - self._counted
            self._timeout.reschedule(0 if self._has_run_out else deadline if ticking else None)

    def run_out(self) -> None:
        """Ends the trial now, as if its time were up."""
        self._has_run_out = True
        self.add(0)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Runs the clock, and raises TimeoutError at the limit."""
        async with asyncio.timeout(None) as self._timeout:
            self.add(0)
            try:
                yield
            finally:
                self._timeout = None
                self.add(0)
                self.longest_wait_at_end = time.monotonic() - min(self._calls_began, default=time.monotonic())

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stops the clock while the gateway keeps the agent waiting."""
        self._pauses += 1
        self.add(0)
        began = time.monotonic()
        try:
            yield
        finally:
            self.long_pauses += time.monotonic() - began > NOTICEABLE_WAIT
            self._pauses -= 1
            self.add(0)

    @contextmanager
    def upstream_call(self) -> Iterator[None]:
        """Marks a call to a provider or an external host as open."""
        began = time.monotonic()
        self._calls_began.append(began)
        try:
            yield
        finally:
            self._calls_began.remove(began)

    def unshared_seconds(self, seconds: float) -> float:
        """How much of a call that just ended did not overlap earlier calls. A replay adds only this much time."""
        now = time.monotonic()
        share, self._last_call_ended = min(seconds, now - self._last_call_ended), now
        return share
