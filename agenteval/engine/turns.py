"""The order in which a diff's trials get their turn to run."""

import asyncio
import heapq
from collections.abc import Awaitable, Callable, Sequence
from itertools import count
from typing import TypeVar

from agenteval.gate import Draw

T = TypeVar("T")


class Turns:
    """Runs `width` trials at a time. A task that was asked for earlier goes first, also with its later trials.

    So a likely failure is confirmed before the rest are begun, and a budget that runs out has been spent on it.
    """

    def __init__(self, width: int) -> None:
        self._free = width
        self._ranks: dict[str, int] = {}
        self._arrivals = count()
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []

    async def run(self, draws: Sequence[Draw], trial: Callable[[Draw], Awaitable[T]]) -> dict[Draw, T]:
        async with asyncio.TaskGroup() as group:
            running = {draw: group.create_task(self._in_turn(draw, trial)) for draw in sorted(draws, key=self._place)}
        return {draw: task.result() for draw, task in running.items()}

    def _place(self, draw: Draw) -> tuple[int, str, int, bool]:
        """A pair's sides meet the provider at one moment.

        The side that is ahead makes a shared call and the other replays it, so the lead changes by task and by trial.
        """
        rank = self._ranks.setdefault(draw.task_id, len(self._ranks))
        return rank, draw.series, draw.index, draw.side != ("head" if (rank + draw.index) % 2 else "base")

    async def _in_turn(self, draw: Draw, trial: Callable[[Draw], Awaitable[T]]) -> T:
        if self._free:
            self._free -= 1
        else:
            turn = asyncio.get_running_loop().create_future()
            heapq.heappush(self._waiting, (self._ranks[draw.task_id], next(self._arrivals), turn))
            await turn
        result = await trial(draw)  # an error ends the command, so then no turn is handed on
        if not self._waiting:
            self._free += 1
        elif not (turn := heapq.heappop(self._waiting)[2]).done():
            turn.set_result(None)
        return result
