"""An attempt at a trial, and the cache of its calls: head replays base's replies while it asks the same things."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakValueDictionary

from agenteval.config import Model
from agenteval.gateway.budget import Clock, Outage
from agenteval.gateway.network import Network
from agenteval.gateway.requests import MASKED, Masks, Request, own_values
from agenteval.gateway.timeline import Overlap, Timeline
from agenteval.gateway.upstream import Answer, Upstream
from agenteval.jsondata import digest
from agenteval.results.reports import Usage
from agenteval.store.cache import Cache
from agenteval.trace.recorder import Recorder
from agenteval.wire.base import BadReply, Wire

_KIND = "step"  # as `cache info` and earlier releases call a cached model call
_NOT_STORED = b'{"error": {"message": "agenteval: this call is not in the cache"}}'


@dataclass(frozen=True)
class Route:
    """Where a side's model calls go."""

    model: Model
    upstreams: dict[str, Upstream]  # by the API family in the worker's URL
    key: str | None  # replaces the agent's own
    replay_only: bool = False  # a call that is not in the cache is rejected


@dataclass(kw_only=True)
class Attempt:
    """What the gateway knows and learns about one attempt at a trial."""

    route: Route
    network: Network
    clock: Clock
    recorder: Recorder
    sample: tuple[str, str] | None  # task id and trial key; None turns the cache off
    tool_schemas: list[dict[str, Any]] = field(default_factory=list)
    call_tool: Callable[[str, bytes], Awaitable[Any]] | None = None

    outage: Outage | None = None
    repeatable: bool = True  # false once something happened that may not happen again, such as a rejected call
    occurrences: Counter[str] = field(default_factory=Counter)
    requests: list[Request] = field(default_factory=list)
    call_keys: list[str] = field(default_factory=list)
    slow_calls: list[str] = field(default_factory=list)  # the keys of those that took most of the time limit
    replayed_ids: dict[str, str] = field(default_factory=dict)  # a replayed reply's held ids, to its key in the cache
    drawn_by: set[str] = field(default_factory=set)
    oldest_call: float = field(default_factory=time.time)
    timeline: Timeline = field(default_factory=Timeline)
    in_flight: set[asyncio.Task[Any]] = field(default_factory=set)

    async def settle(self) -> None:
        """Wait for calls that the agent did not wait for, such as the last bytes of a stream."""
        while self.in_flight:
            await asyncio.wait(self.in_flight)


Draw = Callable[[], Awaitable[tuple[Answer, bool]]]  # makes the call, and says whether the agent got a reply in time


@dataclass(frozen=True)
class CachePolicy:
    not_before: float  # older entries are drawn again
    offline: bool
    ignore: Sequence[str]


class CallCache:
    def __init__(self, cache: Cache, policy: CachePolicy, command_id: str, usage: Usage) -> None:
        self.policy = policy
        self.masks = Masks(policy.ignore)
        self._cache = cache
        self._command_id = command_id
        self._usage = usage
        self._live_only: set[tuple[str, str] | None] = set()
        self._drawing: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def answer(self, attempt: Attempt, request: Request, wire: Wire, draw: Draw) -> tuple[Answer, bool]:
        """The answer, and whether it was replayed."""
        attempt.occurrences[request.sent] += 1
        key = digest([request.sent, attempt.sample, attempt.occurrences[request.sent]])
        position = len(attempt.requests)
        attempt.requests.append(request)
        lock = self._drawing.setdefault(key, asyncio.Lock())  # the other side may be making this very call
        with attempt.timeline.call() as began:
            with attempt.clock.paused():
                await lock.acquire()
            try:
                key, stored = self._find(attempt, request, key)
                if wire.converses:
                    attempt.call_keys.append(key)
                if not (stored and (answer := _read(stored, wire, request.checkout))):
                    answer, delivered = await self._draw(attempt, request, key, began, draw)
                    attempt.requests[position] = request._replace(seconds=answer.seconds, delivered=delivered)
                    return answer, False
            finally:
                lock.release()
            await self._replay(attempt, key, stored, answer, began)
        attempt.requests[position] = request._replace(
            replayed=True, delivered=True, seconds=answer.seconds, masked_when_drawn=stored.get("masked")
        )
        return answer, True

    def _find(self, attempt: Attempt, request: Request, key: str) -> tuple[str, dict[str, Any] | None]:
        stored, own = self._look_up(attempt, key), own_values(request)
        # A reply that repeats a masked id would hand the agent another trial's id.
        if stored and not own.issuperset(stored.get("repeats", ())):
            key = digest([key, sorted(own)])
            stored = self._look_up(attempt, key)
        return key, stored

    async def _draw(
        self, attempt: Attempt, request: Request, key: str, began: float, draw: Draw
    ) -> tuple[Answer, bool]:
        if attempt.route.replay_only:
            return Answer(400, "application/json", _NOT_STORED, 0), False
        self.require_online()
        answer, delivered = await draw()
        attempt.drawn_by.add(self._command_id)
        overlap, share = _answered(attempt, key, answer, began), attempt.clock.own_share(answer.seconds)
        if delivered and attempt.sample and answer.reply and not answer.reply.had_effects:
            said = str([answer.reply.text, answer.reply.tool_requests])
            # A checkout's path can be exchanged on replay, unless a stream has cut it into pieces.
            fixed = own_values(request) - (set() if answer.streamed else {request.checkout})
            stored = {
                "type": answer.content_type,
                "content": answer.content.decode("latin-1"),
                "repeats": sorted(value for value in fixed if value in said),
                "masked": request.withheld.get(MASKED),
                "checkout": request.checkout,
                "overlap": overlap,
            }
            await self._store(key, stored | {"seconds": answer.seconds, "share": share, "by": self._command_id})
        return answer, delivered

    async def _replay(self, attempt: Attempt, key: str, stored: dict[str, Any], answer: Answer, began: float) -> None:
        attempt.replayed_ids |= dict.fromkeys(answer.reply.held_ids if answer.reply else (), key)
        attempt.drawn_by.add(stored["by"])
        attempt.oldest_call = min(attempt.oldest_call, stored["at"])
        self._usage.cached_calls += 1
        waiting_since = time.monotonic()
        if overlap := stored.get("overlap"):
            await attempt.timeline.wait_for_turn(overlap, began, answer.seconds)
        attempt.clock.add(max(0, stored["share"] - (time.monotonic() - waiting_since)))
        _answered(attempt, key, answer, began)

    async def _store(self, key: str, stored: dict[str, Any]) -> None:
        self._cache.put_later(_KIND, key, stored)
        await asyncio.sleep(0)  # replies that arrived together are written together
        self._cache.flush()

    def redraw_if_forgotten(self, attempt: Attempt, rejection: str) -> None:
        """Raises Outage where a rejected call rests on a replayed reply, which the provider may no longer hold.

        Sending the history in place of the id would pass an agent whose provider never keeps one, so the trial
        starts again, live.
        """
        if any(held in rejection for held in attempt.replayed_ids):
            self._live_only.add(attempt.sample)
            self.forget(set(attempt.replayed_ids.values()))
            raise Outage("the provider cannot continue a replayed response. Run again to redraw it.", worth_rerun=True)

    def forget(self, keys: Iterable[str]) -> None:
        for key in () if self.policy.offline else keys:
            self._cache.put(_KIND, key, {"at": -1})

    def require_online(self) -> None:
        if self.policy.offline:
            raise Outage("a model call is not in the cache, and --offline is set. Run once without it.")

    def _look_up(self, attempt: Attempt, key: str) -> dict[str, Any] | None:
        if not attempt.sample or attempt.sample in self._live_only:
            return None
        return self._cache.get(_KIND, key, self.policy.not_before)


def _read(stored: dict[str, Any], wire: Wire, checkout: str) -> Answer | None:
    content = stored["content"]
    if checkout and stored.get("checkout"):
        content = content.replace(stored["checkout"], checkout)
    answer = Answer(200, stored["type"], content.encode("latin-1"), stored["seconds"])
    try:
        return replace(answer, reply=wire.read(answer.content, answer.streamed))
    except BadReply:
        return None


def _answered(attempt: Attempt, key: str, answer: Answer, began: float) -> Overlap | None:
    if answer.seconds > attempt.clock.limit / 2:
        attempt.slow_calls.append(key)
    return attempt.timeline.model_answered(key, began, answer.streamed)
