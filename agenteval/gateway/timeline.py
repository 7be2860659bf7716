"""The order of an attempt's parallel calls, which a replay must keep.

A replay is instant, so a sub-agent with one slow call would overtake another with three quick ones. A call that
overlapped others is therefore replayed in its own time, and after the reply that came before it.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TypedDict

_STREAM_TAIL = 0.05  # an agent goes on once it has the last event, which is a moment before the stream closes
_HEAD_START = 0.03  # for the agent to act on one reply before it gets the next
_PATIENCE = 1.0  # for an earlier reply, which a changed agent may never ask for


class Overlap(TypedDict):
    after: str | None  # the cache key of the last reply that came while this call was open


class Timeline:
    def __init__(self) -> None:
        self._open: list[float] = []  # when each call began
        self._last_ended = 0.0
        self._last_reply: tuple[float, str] = (0.0, "")
        self._replied: dict[str, asyncio.Event] = defaultdict(asyncio.Event)

    @contextmanager
    def call(self) -> Iterator[float]:
        """For the length of a model call or a tool call. Gives the time at which it began."""
        self._open.append(began := time.monotonic())
        try:
            yield began
        finally:
            self._open.remove(began)

    def tool_answered(self) -> None:
        self._last_ended = time.monotonic()

    def model_answered(self, key: str, began: float, streamed: bool) -> Overlap | None:
        """How the call overlapped others, if it did."""
        ended = time.monotonic() - (_STREAM_TAIL if streamed else 0)
        overlapped = self._last_ended > began or any(other != began and other < ended for other in self._open)
        at, previous = self._last_reply
        self._last_ended, self._last_reply = max(self._last_ended, ended), (ended, key)
        self._replied[key].set()
        return Overlap(after=previous if at > began else None) if overlapped else None

    async def wait_for_turn(self, overlap: Overlap, began: float, seconds: float) -> None:
        """Until a replayed call, which once took `seconds`, may be answered."""
        await asyncio.sleep(began + seconds - time.monotonic())
        if overlap["after"]:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._replied[overlap["after"]].wait(), _PATIENCE + seconds)
            await asyncio.sleep(self._last_reply[0] + _HEAD_START - time.monotonic())
