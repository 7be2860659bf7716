"""Finds the rate that a provider allows, and keeps to it, by additive increase and multiplicative decrease.

Nothing is paced until the provider refuses a call. From then on time is divided into rounds, each of which ends with
the wait that a refusal asked for. The calls that a round got through measure the limit. The chances to send that pass
during a wait are saved up, because a provider that counts by the minute then accepts a whole minute's calls.
"""

import asyncio
import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass

from agenteval.suite.config.models import Retry

LONGEST_WAIT = 120  # seconds
_LONGEST_BACKOFF = 16
_EXTRA_ROUNDS = 5  # beyond max_attempts. With the default backoff they outlast a limit that is counted by the minute.
_INCREASE = 0.03  # for each answer, as a share of the rate at which the round began
_DECREASE = 0.9
_ANSWERS_UNTIL_UNPACED = 20

_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_SPAN = r"(\d+(?:\.\d+)?) ?(ms|s|m|h)(?:ec(?:ond)?s?|in(?:ute)?s?|ours?)?(?![a-z])"
_WAIT_IN_TEXT = rf"(?:(?:try again|retry) (?:in|after) |retry_?delay\W+)((?:{_SPAN} ?)+)"


def asked_wait(headers: Mapping[str, str], text: str) -> float | None:
    """The seconds that a refusal asks for, in its headers or in words such as "try again in 1m3s"."""
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    if found := re.search(_WAIT_IN_TEXT, text.lower()):
        return sum(float(number) * _SECONDS_IN[unit] for number, unit in re.findall(_SPAN, found[1]))
    return None


@dataclass(frozen=True)
class RateLimitWait:
    """A wait for a rate limit, for the progress display."""

    host: str
    until: float  # on the monotonic clock
    rate: float | None  # calls a second, once measured


# Set by whatever shows progress, so that no command has to hand it down to the gateway.
on_wait: ContextVar[Callable[[RateLimitWait], None]] = ContextVar("on_wait", default=lambda wait: None)


class Pace:
    """The rate limiter for one account's calls to one model. It is made at the first refusal."""

    def __init__(self, host: str) -> None:
        self.round = 0
        # Set once an agent has given up waiting. Serving calls in order of arrival would then let every agent time out.
        self.newest_first = False
        self._host = host
        self._queue: list[asyncio.Event] = []
        self._rate: float | None = None
        self._step = 0.0  # what each answer adds to the rate
        self._next_turn = 0.0
        self._began: float | None = None  # None for a first round, whose opening burst would overstate the rate
        self._accepted = 0  # this round's calls that were not refused, whether or not their answers have come
        self._answers_until_unpaced = _ANSWERS_UNTIL_UNPACED
        self._refused_at: float | None = None
        self._quiet_until = 0.0
        self._rounds_without_answer = 0
        self._last_progress = time.monotonic()

    @property
    def holds_back(self) -> bool:
        """Whether a new call would have to wait."""
        return bool(self._queue) or self._delay() > 0

    async def turn(self, check: Callable[[], None]) -> int:
        """Waits until a call may go, and returns its round. `check` raises if the call should wait no longer."""
        woken = asyncio.Event()
        self._queue.append(woken)
        try:
            while True:
                check()
                first = self._queue[-1 if self.newest_first else 0]
                if woken is first:
                    delay = self._delay()
                    if delay <= 0:
                        break
                    on_wait.get()(RateLimitWait(self._host, time.monotonic() + delay, self._rate))
                else:
                    delay = None
                    first.set()
                woken.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(woken.wait(), delay)
        finally:
            self._queue.remove(woken)
            self.wake()
        self._accepted += 1
        if self._rate:
            self._next_turn += 1 / self._rate
        return self.round

    def wake(self) -> None:
        for woken in self._queue:
            woken.set()

    def _delay(self) -> float:
        now = time.monotonic()
        if now < self._quiet_until:
            return self._quiet_until - now
        if self._refused_at is not None:
            self._begin_round(now, self._refused_at)
        return self._next_turn - now if self._rate else 0

    def _begin_round(self, now: float, refused_at: float) -> None:
        if self._accepted > 0 and self._began is not None:
            measured = self._accepted / (now - self._began)
            # A round that ends at once says little, so one round at most halves the rate.
            self._rate = max(_DECREASE * measured, (self._rate or 0) / 2)
            self._step = _INCREASE * self._rate
        self._answers_until_unpaced = _ANSWERS_UNTIL_UNPACED + 2 * self._accepted
        self._next_turn = min(now, refused_at + 1 / self._rate) if self._rate else now
        self._began, self._refused_at, self._accepted = now, None, 0
        self.round += 1

    def answered(self) -> None:
        """Notes that a call succeeded, which raises the rate a little."""
        self._rounds_without_answer, self._last_progress = 0, time.monotonic()
        self._answers_until_unpaced -= 1
        if self._answers_until_unpaced <= 0:  # the limit has been lifted, or was temporary
            self._rate = self._began = None
        elif self._rate:
            self._rate += self._step

    def refused(self, round: int, wait: float | None, retry: Retry) -> bool:
        """Notes a refusal, which holds back every call. Returns False once the provider has refused for too long."""
        now = time.monotonic()
        if round == self.round:
            self._accepted = max(0, self._accepted - 1)
            if self._refused_at is None:  # calls that were refused together count as one refusal
                self._refused_at = now
                self._rounds_without_answer += 1
        rounds = self._rounds_without_answer
        if wait is None or rounds > 2:  # by then, the wait that the provider asks for has proved too short
            wait = max(wait or 0, min(_LONGEST_BACKOFF, math.ldexp(retry.backoff_base, min(rounds, 30) - 1)))
        self._quiet_until = max(self._quiet_until, now + wait)
        too_long = rounds >= retry.max_attempts and now - self._last_progress > LONGEST_WAIT
        return not too_long and rounds < retry.max_attempts + _EXTRA_ROUNDS
