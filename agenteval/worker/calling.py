"""Calling the user's functions, sync or async, with the arguments that they declare."""

from __future__ import annotations

import asyncio
import functools
import inspect
from typing import Any, Callable


@functools.lru_cache(maxsize=None)
def event_loop() -> asyncio.AbstractEventLoop:
    """One for the worker's life, because a module-level async client is bound to the loop that first used it."""
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop


def finish(result: Any) -> Any:
    return event_loop().run_until_complete(result) if inspect.isawaitable(result) else result


def declared(function: Callable[..., Any], offered: dict[str, Any]) -> dict[str, Any]:
    names = inspect.signature(function).parameters
    return {name: value for name, value in offered.items() if name in names}
