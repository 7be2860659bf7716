"""Handles an embedding call: in a trial, while the agent starts, or in `agent.setup`.

Which trial pays for a text is a matter of luck, so nothing that is compared may show it. The call is not among a
trial's model requests, its time is not on the trial's clock, and its tokens count only in the command's total.
"""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from agenteval.core.jsondata import digest, encode
from agenteval.core.observations import Seen
from agenteval.gateway.attempt import Attempt
from agenteval.gateway.budget import Clock, Outage
from agenteval.gateway.call_cache import CallCache
from agenteval.gateway.destinations import Destination
from agenteval.gateway.embedding_cache import Embedded, EmbeddingRequest, Rejected, with_token_shares
from agenteval.gateway.providers.base import Body
from agenteval.gateway.providers.embeddings import EmbeddingFormat
from agenteval.gateway.reply_headers import for_replay
from agenteval.gateway.requests import Addressed, describe, key_in_query
from agenteval.gateway.upstream import KeyRefused, Listener, Outgoing, UpstreamResponse

_LONGEST_WAIT = 600  # seconds, for one call and for all of a trial's. No other clock would end them.
_KEPT = "What is embedded is kept, so run again."


async def _no_event(event: bytes, headers: Mapping[str, str]) -> None:
    """An embedding is never streamed."""


class EmbeddingCall:
    """One request from the agent for the vectors of some texts."""

    def __init__(
        self, wire: EmbeddingFormat, body: Body, content: bytes, to: Destination, attempt: Attempt, cache: CallCache
    ) -> None:
        self._wire = wire
        self._content = content
        self._to = to
        self._attempt = attempt
        self._cache = cache
        self._model = str(to.target.model or body.get("model"))
        # An Azure deployment's name moves from the path to the body, for a provider that expects it there.
        self._body = body | {"model": self._model} if to.target.model and not to.target.model_at else body
        self._texts = wire.texts(self._body)  # if there are none, the whole request is cached as one
        self._waited = False
        self._headers_key = digest([to.upstream.base_url, self._model])
        self.replayed = True

    async def answer(self, hung_up: Callable[[], bool]) -> UpstreamResponse:
        """Raises Outage."""
        attempt = self._attempt
        attempt.observations.add(Seen.TEXT_EMBEDDED)
        try:
            with ExitStack() as pauses:
                for waiting in filter(None, [attempt, attempt.tool_of]):
                    pauses.enter_context(waiting.clock.paused())
                embedded = await self._cache.embeddings.vectors(self._request(), self._note_wait)
        except Rejected as rejected:
            return rejected.response
        except KeyRefused as refused:
            # The other side may have all its vectors cached, so its trials cannot show that its key is any better.
            raise Outage(str(refused)) from None
        attempt.waited_for_embeddings |= self._waited
        if self._waited and hung_up():
            raise Outage(f"the agent's own timeout passed while it waited for embeddings. {_KEPT}", worth_rerun=True)
        self._cache.usage.cached_calls += self.replayed
        vectors, tokens = [one.vector for one in embedded], sum(one.tokens for one in embedded)
        reply = self._wire.reply({"model": self._model} | self._body, vectors, tokens) if self._texts else vectors[0]
        headers = self._cache.kept_headers(self._headers_key)
        headers = for_replay(headers) if self.replayed else headers
        return UpstreamResponse(200, "application/json", encode(reply), 0, headers=headers)

    def _note_wait(self) -> None:
        self._waited = True

    def _request(self) -> EmbeddingRequest:
        to, wire, calls = self._to, self._wire, self._cache
        path = to.target.path.partition("?")[0].replace(":batchEmbedContents", ":embedContent")
        url = f"{to.upstream.base_url.partition('?')[0].rstrip('/')}/{path}"
        # `describe` tells the headers that may choose a model from those that hold a key or an id.
        address = Addressed(url, {"model": self._model})
        keyed = describe(address, address, b"", to.headers, {}, calls.masks)
        account = calls.accounts.identified(keyed).account
        is_oversized = wire.largest_batch is not None and len(self._texts) > wire.largest_batch
        client = [keyed.sent, account, calls.accounts.salted(key_in_query(to.target.path))]
        return EmbeddingRequest(
            scope=digest([keyed.sent, wire.vector_settings(self._body) if self._texts else None]),
            texts=self._texts or [self._body],
            client=digest([client, len(self._texts) if is_oversized else 0]),
            is_oversized=is_oversized,
            send=self._send,
        )

    async def _send(self, texts: list[Any]) -> list[Embedded]:
        wire, self.replayed = self._wire, False
        if not self._texts:
            raw, tokens = await self._exchange(self._content if self._to.signed else encode(self._body))
            return [Embedded(raw, tokens)]
        # A signed request cannot be changed, so all its texts are sent.
        sent = self._texts if self._to.signed else texts
        body = self._body if sent == self._texts else wire.asking_for(self._body, sent)
        raw, tokens = await self._exchange(self._content if self._to.signed else encode(body))
        vectors = wire.vectors(raw)
        if len(vectors) != len(sent):
            raise Outage(f"{self._to.upstream.host} was asked for {len(sent)} embeddings, and gave {len(vectors)}.")
        embedded = with_token_shares(sent, vectors, tokens)
        return [embedded[sent.index(text)] for text in texts] if self._to.signed else embedded

    async def _exchange(self, content: bytes) -> tuple[Body, int]:
        """The provider's reply, and the tokens that it billed."""
        attempt, to = self._attempt, self._to
        if attempt.embedding_seconds > _LONGEST_WAIT:
            raise Outage(f"one trial spent over {_LONGEST_WAIT} s on embeddings. {_KEPT}")
        headers = to.headers if to.signed else to.headers | {"content-type": "application/json"}
        # The entry's own price is for the chat model. One under `for` is for this one.
        price = to.entry.price if self._model in attempt.route.by_model else None
        outgoing = Outgoing(
            attempt.network,
            attempt.route.network_settings,
            "POST",
            to.target.path,
            headers,
            content,
            wire=self._wire,
            model=self._model,
            rates=price.of if price else None,
        )
        clock = Clock(_LONGEST_WAIT)
        try:
            async with clock.running():
                answer = await to.upstream.send(outgoing, clock, Listener(_no_event))
        except TimeoutError:
            raise Outage(f"{to.upstream.host} gave no embeddings within {_LONGEST_WAIT} s.") from None
        attempt.embedding_seconds += answer.seconds
        if answer.reply is None:
            raise Rejected(answer)
        self._cache.keep_headers(self._headers_key, answer.headers)
        return answer.reply.raw, answer.reply.tokens.input if answer.reply.tokens else 0
