"""Doing many things, a few at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


async def in_order(items: Sequence[T], action: Callable[[T], Awaitable[R]], width: int) -> list[R]:
    """The first exception stops the rest."""
    results: dict[int, R] = {}
    waiting = enumerate(items)

    async def work() -> None:
        for index, item in waiting:
            results[index] = await action(item)
            await asyncio.sleep(0)  # cached work never waits, and must not starve live trials or Ctrl-C

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(width, len(items))):
                group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [results[index] for index in range(len(items))]
