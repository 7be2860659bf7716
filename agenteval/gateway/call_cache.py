"""The cache of model calls and external HTTP requests. Head replays base's replies as long as it sends the same
requests.

A call's key is the provider's address, the request with its headers, a salted digest of the API key, the task, the
trial's number, and how often that request has occurred in the trial. It leaves out the commit, the checkout's path,
cookies, short-lived tokens, trace and session ids, and what describes the client, such as `user-agent`,
`prompt_cache_key`, `client_metadata` and `metadata.user_id`. Errors and cut streams are never stored.
"""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from agenteval.core.cache import Cache
from agenteval.core.jsondata import digest
from agenteval.core.results.reports import Usage
from agenteval.gateway.accounts import Accounts
from agenteval.gateway.attempt import Attempt
from agenteval.gateway.budget import Outage
from agenteval.gateway.embedding_cache import EmbeddingCache
from agenteval.gateway.providers.split_text import replace_across_events
from agenteval.gateway.requests import MASKED, Masks, ModelRequest, varying_values
from agenteval.gateway.timeline import Overlap
from agenteval.gateway.upstream import Outgoing, UpstreamResponse

_KIND = "step"  # as `cache info` calls a cached model call
_HEADERS_KIND = "headers"
# A provider may sign a model's reasoning together with the exact text before it. In a replay that text can differ,
# where `cache.ignore` matches, and the provider then rejects the next call with words like these.
_SIGNED_REASONING = re.compile(r"signature|encrypted.content", re.IGNORECASE)
_FILE_FIELDS = ("container_id", "file_id", "fileUri")  # of a reply. They name what the provider keeps for a while.
_NOT_STORED = b'{"error": {"message": "agenteval: this call is not in the cache"}}'


@dataclass(frozen=True)
class CacheableCall:
    """How to send, store and replay one model call or external HTTP request."""

    name: str  # for messages
    # Makes the live call. It gives the answer, and whether the agent got it in time.
    send: Callable[[], Awaitable[tuple[UpstreamResponse, bool]]]
    # Gives the content to store, the text in which the reply may quote the request, and further fields to store.
    # If it gives None, nothing is stored.
    to_store: Callable[[UpstreamResponse], tuple[bytes, str, dict[str, Any]] | None]
    # Completes an answer from its stored entry. If it gives None, the call is made live.
    from_stored: Callable[[UpstreamResponse, dict[str, Any]], UpstreamResponse | None]
    keys: list[str]  # the call's cache key is appended to this list
    # Gives None if a stored entry fits the host's present state, or else data that tells the two states apart.
    other_state: Callable[[dict[str, Any]], object] = lambda stored: None
    key_from_environment: bool = True  # false where its credential is in the agent's code, or it has none


@dataclass(frozen=True)
class CachePolicy:
    """What the config and the flags say about using the cache."""

    not_before: float  # entries older than this time are not replayed
    offline: bool
    ignore: Sequence[str]


class CallCache:
    """Answers a call from the cache, or else sends it and stores the reply."""

    def __init__(self, cache: Cache, policy: CachePolicy, usage: Usage) -> None:
        self.policy = policy
        self.masks = Masks(policy.ignore)
        self.accounts = Accounts(cache, policy.not_before)
        self.embeddings = EmbeddingCache(cache, self.masks, policy.not_before, offline=policy.offline)
        self._cache = cache
        self.usage = usage
        self._live_only: set[tuple[str, str] | None] = set()
        self._keys_by_sample: dict[tuple[str, str] | None, set[str]] = defaultdict(set)  # of this command's calls
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def answer(
        self, attempt: Attempt, request: ModelRequest, call: CacheableCall
    ) -> tuple[UpstreamResponse, bool]:
        """The answer, and whether it was replayed."""
        attempt.occurrences[request.sent] += 1
        occurrence = digest([request.sent, attempt.sample, attempt.occurrences[request.sent]])
        request = self._with_account(attempt, request, occurrence)
        key = digest([occurrence, request.account])
        position = len(attempt.requests)
        attempt.requests.append(request)
        lock = self._locks.setdefault(key, asyncio.Lock())  # the other side may be making this very call
        with attempt.timeline.call() as began:
            with attempt.clock.paused():
                await lock.acquire()
            try:
                key, stored = self._find(attempt, request, key, call)
                call.keys.append(key)
                self._keys_by_sample[attempt.sample].add(key)
                request = request._replace(cache_key=key)
                answer = call.from_stored(_stored_answer(stored, request.folders), stored) if stored else None
                if stored is None or answer is None:
                    answer, delivered = await self._send_and_store(attempt, request, key, began, call)
                    attempt.requests[position] = request._replace(
                        seconds=answer.seconds, silence=answer.silence, delivered=delivered
                    )
                    if delivered and attempt.sample:
                        self.accounts.note_use(occurrence, request.account, from_environment=call.key_from_environment)
                    return answer, False
            finally:
                lock.release()
            await self._replay(attempt, key, stored, answer, began)
        attempt.requests[position] = request._replace(
            replayed=True,
            delivered=True,
            seconds=answer.seconds,
            silence=answer.silence,
            masked_when_sent=stored["masked"],
        )
        return answer, True

    def _with_account(self, attempt: Attempt, request: ModelRequest, occurrence: str) -> ModelRequest:
        """Where no live call may be made, another account's reply will do: --offline needs no key."""
        request = self.accounts.identified(request)
        if not (self.policy.offline or attempt.route.replay_only):
            return request
        other = self.accounts.last_used(occurrence)
        if other in (None, request.account) or self._look_up(attempt, digest([occurrence, request.account])):
            return request
        attempt.repeatable &= attempt.route.replay_only  # online, this trial would get replies of its own
        return request._replace(account=other or "")

    def _find(
        self, attempt: Attempt, request: ModelRequest, key: str, call: CacheableCall
    ) -> tuple[str, dict[str, Any] | None]:
        """The key under which this call is stored, and its entry if there is one."""
        stored, own = self._look_up(attempt, key), varying_values(request)
        state = call.other_state(stored) if stored else None
        if state:
            key = digest([key, state])
            stored = self._look_up(attempt, key)
        # A reply that repeats a masked id would hand the agent another trial's id.
        if stored and not own.issuperset(stored["repeats"]):
            key = digest([key, sorted(own)])
            stored = self._look_up(attempt, key)
        return key, stored

    async def _send_and_store(
        self, attempt: Attempt, request: ModelRequest, key: str, began: float, call: CacheableCall
    ) -> tuple[UpstreamResponse, bool]:
        if attempt.route.replay_only:
            return UpstreamResponse(400, "application/json", _NOT_STORED, 0), False
        self.require_online(call.name)
        answer, delivered = await call.send()
        overlap, share = _note_answer(attempt, key, answer, began), attempt.clock.unshared_seconds(answer.seconds)
        kept = call.to_store(answer) if delivered and attempt.sample else None
        if kept:
            content, said, more = kept
            # A folder's path is replaced on replay. Of streams, only server-sent events allow that.
            replaceable = not answer.streamed or _is_event_stream(answer.content_type)
            fixed = varying_values(request) - (set(request.folders) if replaceable else set())
            now = time.time()
            attempt.oldest_call = min(attempt.oldest_call, now)
            stored = {
                "at": now,
                "type": answer.content_type,
                "content": content.decode("latin-1"),
                "repeats": sorted(value for value in fixed if value in said),
                "masked": request.withheld.get(MASKED),
                "folders": request.folders,
                "overlap": overlap,
                **more,
            }
            await self._store(key, stored | {"seconds": answer.seconds, "silence": answer.silence, "share": share})
        return answer, delivered

    async def _replay(
        self, attempt: Attempt, key: str, stored: dict[str, Any], answer: UpstreamResponse, began: float
    ) -> None:
        if answer.reply:
            files = set(_containers_and_files(answer.reply.raw))
            attempt.replayed_files |= files
            attempt.replayed_ids |= dict.fromkeys([*answer.reply.held_ids, *files], key)
        attempt.oldest_call = min(attempt.oldest_call, stored["at"])
        waiting_since = time.monotonic()
        if overlap := stored["overlap"]:
            await attempt.timeline.wait_for_turn(overlap, began, answer.seconds)
        attempt.clock.add(max(0, stored["share"] - (time.monotonic() - waiting_since)))
        _note_answer(attempt, key, answer, began)

    async def _store(self, key: str, stored: dict[str, Any]) -> None:
        self._cache.put_later(_KIND, key, stored)
        await asyncio.sleep(0)  # replies that arrived together are written together
        self._cache.flush()

    def rerun_if_replay_expired(self, attempt: Attempt, rejection: str) -> None:
        """Raises Outage if a rejected call refers to a replayed reply, which the provider may no longer hold.

        The trial then starts again with live calls. Sending the history in place of the reply's id would be cheaper,
        but would pass an agent whose provider never keeps any history.
        """
        if any(held in rejection for held in attempt.replayed_ids):
            self.forget(set(attempt.replayed_ids.values()))
            raise self.rerun_live(
                attempt, "the provider cannot continue a replayed response. Run again to make that call live."
            )
        if _SIGNED_REASONING.search(rejection) and any(request.replayed for request in attempt.requests):
            raise self.rerun_live(attempt, "the provider refused the reasoning in a replayed response. Add --no-cache.")

    def rerun_if_file_expired(self, attempt: Attempt, failed: Outgoing) -> None:
        """Raises Outage if a failed request names a container or a file of a replayed reply. Its error may not."""
        for held in attempt.replayed_files:
            if held in failed.path or held.encode(errors="replace") in failed.body:
                self.rerun_if_replay_expired(attempt, held)

    def rerun_live(self, attempt: Attempt, cause: str) -> Outage:
        """An Outage to raise, after which the trial starts again and replays nothing."""
        self._live_only.add(attempt.sample)
        return Outage(cause, worth_rerun=True)

    def forget(self, keys: Iterable[str]) -> None:
        """Makes these entries too old to be replayed. With --offline they stay, since nothing could replace them."""
        for key in () if self.policy.offline else keys:
            self._cache.put(_KIND, key, {"at": -1})

    def forget_sample(self, sample: tuple[str, str]) -> None:
        """Forgets every call that this command made or replayed under this sample."""
        self.forget(self._keys_by_sample.pop(sample, ()))

    def keep_headers(self, scope: str, headers: Mapping[str, str]) -> None:
        """Stores the headers of the latest live embedding call. Its vectors are stored one by one, without them."""
        self._cache.put(_HEADERS_KIND, scope, {"headers": headers})

    def kept_headers(self, scope: str) -> Mapping[str, str]:
        stored = self._cache.get(_HEADERS_KIND, scope, 0)
        return stored["headers"] if stored else {}

    def require_online(self, call: str) -> None:
        if self.policy.offline:
            raise Outage(f"{call} is not in the cache, and --offline is set. Run once without it.")

    def _look_up(self, attempt: Attempt, key: str) -> dict[str, Any] | None:
        if not attempt.sample or attempt.sample in self._live_only:
            return None
        return self._cache.get(_KIND, key, self.policy.not_before)


def _containers_and_files(reply: Any) -> Iterator[str]:
    """The ids of the containers and files that a reply names, at any depth."""
    if isinstance(reply, list):
        for item in reply:
            yield from _containers_and_files(item)
    elif isinstance(reply, dict):
        for name, value in reply.items():
            if name in _FILE_FIELDS and isinstance(value, str) and value:
                yield value
            elif name == "container" and isinstance(value, dict) and value.get("id"):
                yield str(value["id"])
            elif name not in ("input", "args", "arguments"):  # an id in a tool call's arguments is the agent's own
                yield from _containers_and_files(value)


def _stored_answer(stored: dict[str, Any], folders: Sequence[str]) -> UpstreamResponse:
    """The stored reply, with this trial's checkout and workspace in place of the original trial's."""
    content = stored["content"].encode("latin-1")
    for theirs, ours in zip(stored["folders"], folders, strict=False):
        if not (theirs and ours) or theirs == ours:
            continue
        if _is_event_stream(stored["type"]):
            content = replace_across_events(content, theirs, ours)
        else:
            content = content.replace(theirs.encode(), ours.encode())
    return UpstreamResponse(200, stored["type"], content, stored["seconds"], silence=stored["silence"])


def _is_event_stream(content_type: str) -> bool:
    return content_type.lower().startswith("text/event-stream")


def _note_answer(attempt: Attempt, key: str, answer: UpstreamResponse, began: float) -> Overlap | None:
    if answer.seconds > attempt.clock.limit / 2:
        attempt.slow_calls.append(key)
    return attempt.timeline.model_answered(key, began, answer.streamed)
