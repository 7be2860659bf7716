"""The cache of embeddings. A vector is no sample, so each text is embedded once, for all trials and both sides.

A vector's key is the provider's address, the model, the text, and each setting or header that can change it, such as
`dimensions`. The batch, the order and the API key are not in it.

- **Cost.** Live calls count in the command's total and against its caps, and in no trial's tokens, cost or time. Price
  an unlisted model in the `models` entry: `for: {my-embedder: {price: {input: 0.02, output: 0}}}`.
- **An outage** makes the verdict `incomplete`, even if the app catches the error. A request that the provider rejects,
  such as a chunk that is too long, is the app's fault.
- **A new API key** has one text embedded live, so that cached vectors do not hide a bad key. A batch over the
  provider's limit is sent whole, once, for the same reason. So is a signed batch, as on Bedrock, if any text is new.
- **A slow start** that times out while it waits for vectors is tried again with those that it got. The client's own
  timeout is tested only when it has new texts.
- **`--offline`** replays vectors, also in `agent.setup`. A text that was never embedded is an error.
- **`--no-cache`** embeds each text once more. It keeps an index that `setup` built; `agenteval cache clear` removes it.
- **A trace** has an `http_call` step for each call, with no text or vector. Embedded text does not count as sent to the
  model, so an edited sentence that no task retrieves is listed as untested.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from agenteval.core.cache import Cache
from agenteval.core.jsondata import digest, to_text
from agenteval.gateway.budget import Outage
from agenteval.gateway.requests import Masks
from agenteval.gateway.upstream import KeyRefused, UpstreamResponse

VECTOR_KIND = "vector"
_CLIENT_KIND = "embedding-client"


class Embedded(NamedTuple):
    """One text's vector, as the provider wrote it, and its share of the tokens that its batch was billed for."""

    vector: Any
    tokens: int


class Rejected(Exception):
    """The provider found fault with the request. The agent gets its response."""

    def __init__(self, response: UpstreamResponse) -> None:
        self.response = response


@dataclass(frozen=True)
class EmbeddingRequest:
    """The texts that an agent wants embedded, and how to have that done."""

    scope: str  # a digest of the address, the model and the settings: all that decides a vector, but for its text
    texts: list[Any]
    client: str  # a digest of what else the provider may refuse it for, such as its key
    is_oversized: bool  # it has more texts than the provider is known to take
    send: Callable[[list[Any]], Awaitable[list[Embedded]]]  # embeds some of the texts. Raises Outage or Rejected.


class EmbeddingCache:
    """Finds the vectors of a request's texts. It sends only those that are neither stored nor on their way."""

    def __init__(self, cache: Cache, masks: Masks, not_before: float, *, offline: bool) -> None:
        self._cache = cache
        self._masks = masks
        self._not_before = not_before
        self._offline = offline
        self._on_their_way: dict[str, asyncio.Task[None]] = {}  # by the key of each text, and of the client

    async def vectors(self, request: EmbeddingRequest, on_wait: Callable[[], None]) -> list[Embedded]:
        """Calls `on_wait` whenever it has to wait for the provider. Raises Outage or Rejected."""
        keys = [digest([request.scope, text]) for text in request.texts]
        texts = dict(zip(keys, request.texts, strict=True))
        found: dict[str, Embedded] = {}
        while True:
            for key in texts.keys() - found.keys():
                if stored := self._stored(request, key, texts[key]):
                    found[key] = stored
            missing = [key for key in texts if key not in found]
            is_tried = self._offline or self._cache.get(_CLIENT_KIND, request.client, self._not_before)
            if not missing and is_tried:
                return [found[key] for key in keys]
            if self._offline:
                raise Outage("an embedding is not in the cache, and --offline is set. Run once without it.")
            on_wait()
            unsent = [key for key in missing if key not in self._on_their_way]
            if not is_tried and request.client not in self._on_their_way:
                # Stored vectors must not hide that the provider refuses this key, or a batch of this size.
                unsent = list(texts) if request.is_oversized else unsent or keys[:1]
            if unsent:
                await asyncio.shield(self._start(request, {key: texts[key] for key in unsent}, found))
            else:
                await _wait_for_another(self._on_their_way[missing[0] if missing else request.client])

    def _stored(self, request: EmbeddingRequest, key: str, text: Any) -> Embedded | None:
        stored = self._cache.get(VECTOR_KIND, key, self._not_before)
        if stored is None and self._offline:  # a text that differs only where `cache.ignore` matches stands in
            stored = self._cache.get(VECTOR_KIND, self._masked_key(request, text))
        return Embedded(stored["vector"], stored["tokens"]) if stored else None

    def _masked_key(self, request: EmbeddingRequest, text: Any) -> str:
        return digest([request.scope, self._masks.canonical(text)])

    def _start(
        self, request: EmbeddingRequest, texts: dict[str, Any], found: dict[str, Embedded]
    ) -> asyncio.Task[None]:
        """The call is a task of its own, since others may need it after the trial that made it has ended."""
        awaited = [key for key in (*texts, request.client) if key not in self._on_their_way]

        async def embed() -> None:
            try:
                embedded = await request.send(list(texts.values()))
            finally:
                for key in awaited:
                    del self._on_their_way[key]
            for (key, text), new in zip(texts.items(), embedded, strict=True):
                # A second vector for a text may differ in its last digits, and so change what is retrieved.
                found[key] = self._stored(request, key, text) or new
                if found[key] is new:
                    for name in {key, self._masked_key(request, text)}:
                        self._cache.put_later(VECTOR_KIND, name, new._asdict())
            self._cache.put(_CLIENT_KIND, request.client, {})

        task = asyncio.ensure_future(embed())
        task.add_done_callback(lambda done: done.cancelled() or done.exception())  # perhaps nobody waits for it
        self._on_their_way |= dict.fromkeys(awaited, task)
        return task

    async def close(self) -> None:
        tasks = set(self._on_their_way.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _wait_for_another(call: asyncio.Task[None]) -> None:
    """An outage of another request's call is this one's too. A fault of that request or its key is not."""
    await asyncio.wait([call])
    error = call.exception()
    if isinstance(error, Outage) and not isinstance(error, KeyRefused):
        raise error


def with_token_shares(texts: list[Any], vectors: list[Any], tokens: int) -> list[Embedded]:
    """Divides a batch's tokens among its texts, by their length."""
    lengths = [len(to_text(text)) for text in texts]
    total = sum(lengths)
    return [Embedded(vector, round(tokens * length / total)) for vector, length in zip(vectors, lengths, strict=True)]
