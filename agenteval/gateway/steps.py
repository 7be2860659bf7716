"""The step cache: head replays base's replies for as long as it asks the same things."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import regex

from agenteval.gateway.attempt import Attempt
from agenteval.gateway.budget import Outage
from agenteval.gateway.upstream import Answer
from agenteval.jsondata import digest
from agenteval.results import Usage
from agenteval.store.cache import Cache
from agenteval.wire.base import BadReply, Body, Wire

# Any other header may choose a model or a feature, so it is part of the key.
_NO_BEARING = re.compile(
    r"^(accept|content-|user-agent|x-stainless|sec-|baggage|date$|openai-(organization|project))"
    r"|auth|key|token|secret|cookie|trace|span|session|correlation|request-id"
)


@dataclass(frozen=True)
class CachePolicy:
    not_before: float  # older entries are drawn again
    offline: bool
    ignore: Sequence[str]


class StepCache:
    def __init__(self, cache: Cache, policy: CachePolicy, command_id: str, usage: Usage) -> None:
        self.policy = policy
        self._cache = cache
        self._command_id = command_id
        self._usage = usage
        self._masks = [regex.compile(pattern) for pattern in policy.ignore]
        self._drawing: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def _canonical(self, value: Any, ordered: bool = False) -> Any:
        if isinstance(value, dict):
            # A model writes a schema's properties in the order given, so that order can change its answer.
            return {
                key: self._canonical(value[key], key == "properties") for key in (value if ordered else sorted(value))
            }
        if isinstance(value, list):
            return [self._canonical(child) for child in value]
        if isinstance(value, str):
            for mask in self._masks:
                value = mask.sub("\0", value)
        return value

    def key(self, attempt: Attempt, url: str, headers: Mapping[str, str], body: Body) -> str:
        bearing = {name.lower(): value for name, value in headers.items() if not _NO_BEARING.search(name.lower())}
        request = digest([url, self._canonical(bearing), self._canonical(body)], sort_keys=False)
        attempt.occurrences[request] += 1
        return digest([request, attempt.sample, attempt.occurrences[request]])

    async def answer(
        self, attempt: Attempt, key: str, wire: Wire, draw: Callable[[], Awaitable[tuple[Answer, bool]]]
    ) -> tuple[Answer, bool]:
        """The answer, and whether it was replayed. `draw` also says whether its answer may be stored."""
        lock = self._drawing.setdefault(key, asyncio.Lock())
        with attempt.clock.paused():
            await lock.acquire()
        try:
            attempt.step_keys.append(key)
            if answer := self._replay(attempt, key, wire):
                return answer, True
            self.require_online()
            answer, storable = await draw()
            attempt.drawn_by.add(self._command_id)
            share = attempt.clock.own_share(answer.seconds)
            if storable and attempt.sample:
                step = {"type": answer.content_type, "content": answer.content.decode("latin-1"), "at": time.time()}
                self._cache.put("step", key, step | {"seconds": answer.seconds, "share": share, "by": self._command_id})
            return answer, False
        finally:
            lock.release()

    def require_online(self) -> None:
        if self.policy.offline:
            raise Outage("a model call is not in the cache, and --offline is set. Run once without it.")

    def _replay(self, attempt: Attempt, key: str, wire: Wire) -> Answer | None:
        if not attempt.sample or not (step := self._cache.get("step", key, self.policy.not_before)):
            return None
        content = step["content"].encode("latin-1")
        try:
            reply = wire.read(content, step["type"].startswith("text/event-stream"))
        except BadReply:
            return None
        attempt.drawn_by.add(step["by"])
        attempt.oldest_step = min(attempt.oldest_step, step["at"])
        attempt.clock.add(step["share"])
        self._usage.cached_calls += 1
        return Answer(200, step["type"], content, step["seconds"], reply)
