"""A trial's time, counted so that a replayed side and a live side time out alike."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager


class Clock:
    """It adds the latency that replayed calls once had, and leaves out our own queueing and backoff."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self._counted = 0.0
        self._running_since: float | None = None
        self._pauses = 0
        self._timeout: asyncio.Timeout | None = None
        self._last_call_ended = 0.0
        self._calls_began: list[float] = []
        self.longest_wait_at_end = 0.0  # of the upstream calls that were still open when the clock stopped

    @property
    def elapsed(self) -> float:
        return self._counted + (0 if self._running_since is None else time.monotonic() - self._running_since)

    def add(self, seconds: float) -> None:
        self._counted = self.elapsed + seconds
        ticking = self._timeout is not None and not self._pauses
        self._running_since = time.monotonic() if ticking else None
        if self._timeout and not self._timeout.expired():
            deadline = asyncio.get_running_loop().time() + self.limit - self._counted
            self._timeout.reschedule(deadline if ticking else None)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises TimeoutError at the limit."""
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
        self._pauses += 1
        self.add(0)
        try:
            yield
        finally:
            self._pauses -= 1
            self.add(0)

    @contextmanager
    def upstream_call(self) -> Iterator[None]:
        self._calls_began.append(began := time.monotonic())
        try:
            yield
        finally:
            self._calls_began.remove(began)

    def own_share(self, seconds: float) -> float:
        """How much of a call that just ended did not overlap earlier ones. A replay adds only this."""
        now = time.monotonic()
        share, self._last_call_ended = min(seconds, now - self._last_call_ended), now
        return share
