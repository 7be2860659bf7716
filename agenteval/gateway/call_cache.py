"""The step cache: head replays base's replies for as long as it asks the same things."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from agenteval.gateway.attempt import Attempt
from agenteval.gateway.budget import Outage
from agenteval.gateway.masks import Masks
from agenteval.gateway.upstream import Answer
from agenteval.jsondata import digest
from agenteval.results.reports import Usage
from agenteval.store.cache import Cache
from agenteval.wire.base import BadReply, Body, Wire

# Any other header may choose a model or a feature, so it is part of the key.
_NO_BEARING = re.compile(
    r"^(accept|content-|user-agent|x-stainless|sec-|baggage|date$|openai-(organization|project))"
    r"|auth|key|token|secret|cookie|trace|span|session|correlation|request-id"
)
NO_BEARING_FIELDS = ("prompt_cache_key",)  # it only picks the provider's server, and is often random
_NOT_STORED = b'{"error": {"message": "agenteval: this call is not in the cache"}}'


@dataclass(frozen=True)
class CachePolicy:
    not_before: float  # older entries are drawn again
    offline: bool
    ignore: Sequence[str]


def _note_if_slow(attempt: Attempt, key: str, answer: Answer) -> None:
    if answer.seconds > attempt.clock.limit / 2:
        attempt.slow_steps.append(key)


class CallCache:
    def __init__(self, cache: Cache, policy: CachePolicy, command_id: str, usage: Usage) -> None:
        self.policy = policy
        self.masks = Masks(policy.ignore)
        self._cache = cache
        self._command_id = command_id
        self._usage = usage
        self._live_only: set[tuple[str, str] | None] = set()
        self._drawing: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def key(self, attempt: Attempt, url: str, headers: Mapping[str, str], body: Body) -> str:
        bearing = {name.lower(): value for name, value in headers.items() if not _NO_BEARING.search(name.lower())}
        asked = {name: value for name, value in body.items() if name not in NO_BEARING_FIELDS}
        request = digest([url, self.masks.canonical(bearing), self.masks.canonical(asked)], sort_keys=False)
        attempt.occurrences[request] += 1
        return digest([request, attempt.sample, attempt.occurrences[request]])

    async def answer(
        self, attempt: Attempt, key: str, wire: Wire, body: Body, draw: Callable[[], Awaitable[tuple[Answer, bool]]]
    ) -> tuple[Answer, bool]:
        """The answer, and whether it was replayed. `draw` also says whether its answer may be stored."""
        lock = self._drawing.setdefault(key, asyncio.Lock())
        with attempt.clock.paused():
            await lock.acquire()
        try:
            ignored = self.masks.hidden_values(body)
            step = self._stored(attempt, key)
            # A reply that repeats an ignored id would hand the agent another trial's id.
            if step and not ignored.issuperset(step.get("repeats", ())):
                key = digest([key, sorted(ignored)])
                step = self._stored(attempt, key)
            if wire.converses:
                attempt.step_keys.append(key)
            if step and (answer := self._replay(attempt, key, step, wire)):
                _note_if_slow(attempt, key, answer)
                return answer, True
            if attempt.route.replay_only:
                return Answer(400, "application/json", _NOT_STORED, 0), False
            self.require_online()
            answer, storable = await draw()
            attempt.drawn_by.add(self._command_id)
            _note_if_slow(attempt, key, answer)
            share = attempt.clock.own_share(answer.seconds)
            if storable and attempt.sample and answer.reply and not answer.reply.had_effects:
                said = str([answer.reply.text, answer.reply.tool_requests])
                step = {"type": answer.content_type, "content": answer.content.decode("latin-1"), "at": time.time()}
                step["repeats"] = sorted(value for value in ignored if value in said)
                await self._store(key, step | {"seconds": answer.seconds, "share": share, "by": self._command_id})
            return answer, False
        finally:
            lock.release()

    async def _store(self, key: str, step: dict[str, Any]) -> None:
        self._cache.put_later("step", key, step)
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
            self._cache.put("step", key, {"at": -1})

    def require_online(self) -> None:
        if self.policy.offline:
            raise Outage("a model call is not in the cache, and --offline is set. Run once without it.")

    def _stored(self, attempt: Attempt, key: str) -> dict[str, Any] | None:
        if not attempt.sample or attempt.sample in self._live_only:
            return None
        return self._cache.get("step", key, self.policy.not_before)

    def _replay(self, attempt: Attempt, key: str, step: dict[str, Any], wire: Wire) -> Answer | None:
        content = step["content"].encode("latin-1")
        try:
            reply = wire.read(content, step["type"].startswith("text/event-stream"))
        except BadReply:
            return None
        attempt.replayed_ids |= dict.fromkeys(reply.held_ids, key)
        attempt.drawn_by.add(step["by"])
        attempt.oldest_step = min(attempt.oldest_step, step["at"])
        attempt.clock.add(step["share"])
        self._usage.cached_calls += 1
        return Answer(200, step["type"], content, step["seconds"], reply)
