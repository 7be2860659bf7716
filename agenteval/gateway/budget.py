"""Counts what a command spends, and holds it under `max_calls` and `max_cost`."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agenteval.config import Price
from agenteval.results.reports import Usage

ASSUMED_OUTPUT_TOKENS = 1024  # where a request sets no limit of its own


class Outage(Exception):
    """A trial cannot be evaluated, through no fault of the agent's."""

    def __init__(self, message: str, *, worth_rerun: bool = False) -> None:
        super().__init__(message)
        self.worth_rerun = worth_rerun


class Budget:
    def __init__(self, usage: Usage, max_calls: int | None, max_cost: float | None) -> None:
        self._usage = usage
        self._max_calls = max_calls
        self._max_cost = max_cost
        self._spent = math.inf if usage.cost is None else usage.cost  # of an unknown cost, nothing is left
        self._reserved: list[float] = []
        self._dearest: float | None = None
        self._settled = asyncio.Event()

    @asynccontextmanager
    async def call(self, price: Price | None, request_bytes: int, output_limit: int | None) -> AsyncIterator[float]:
        """Admits a call only if the cap would hold were it and all others in flight to cost their most."""
        bound = price.of(request_bytes, output_limit or ASSUMED_OUTPUT_TOKENS) if price else 0
        while self._max_cost is not None:
            bound = max(bound, self._dearest or 0)
            fits = self._spent + sum(self._reserved) + bound <= self._max_cost
            if fits and (self._dearest is not None or not self._reserved):  # the first call goes alone
                break
            if not self._reserved:
                raise Outage(
                    f"stopped at max_cost (${self._max_cost:g}). Raise it and run again; finished work is kept."
                )
            self._settled.clear()
            await self._settled.wait()
        if self._max_calls is not None and self._usage.model_calls >= self._max_calls:
            raise Outage(f"stopped at max_calls ({self._max_calls}). Raise it and run again; finished work is kept.")
        self._usage.model_calls += 1
        if price is None:
            self._usage.cost = None
        self._reserved.append(bound)
        try:
            yield bound
        finally:
            self._reserved.remove(bound)
            self._settled.set()

    def pay(self, price: Price | None, bound: float, input_tokens: int | None, output_tokens: int | None) -> None:
        self._usage.tokens += (input_tokens or 0) + (output_tokens or 0)
        cost = price.of(input_tokens, output_tokens or 0) if price and input_tokens is not None else None
        self._usage.cost = None if cost is None or self._usage.cost is None else self._usage.cost + cost
        self._spent += bound if cost is None else cost
        self._dearest = max(self._dearest or 0, bound if cost is None else cost)
