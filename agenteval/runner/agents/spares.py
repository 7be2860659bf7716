"""Starts an agent's next processes while its running trials wait for their model."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_USED_UP_PER_SPARE = 4


class Spares(Generic[T]):
    """Processes that are started ahead, for an agent that needs a new one in each trial.

    There is one for every two running trials at most, so none where trials run one at a time: such an agent may not
    bear a second start beside it. A short command gets few, since those that are left at its end were started in vain.
    """

    def __init__(self) -> None:
        self.running = 0  # trials that have a process
        self.used_up = 0  # processes that ended with their trial
        self._starts: deque[asyncio.Task[T]] = deque()
        self.is_open = True  # whether more may be started

    def top_up(self, start: Callable[[], Coroutine[Any, Any, T]]) -> None:
        wanted = min(self.running // 2, self.used_up // _USED_UP_PER_SPARE)
        while self.is_open and len(self._starts) < wanted:
            self._starts.append(asyncio.create_task(start()))

    async def take(self) -> T | None:
        """The oldest, if any. If it did not start, no more are tried, and the trial's own start will show why."""
        if not self._starts:
            return None
        try:
            return await self._starts.popleft()
        except Exception:
            self.is_open = False
            return None

    async def close(self) -> None:
        """Stops the starts that are under way. The host ends the processes."""
        self.is_open = False
        for start in self._starts:
            start.cancel()
        await asyncio.gather(*self._starts, return_exceptions=True)
        self._starts.clear()
