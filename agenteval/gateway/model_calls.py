"""A model call passes through a gateway on loopback, which traces it, caches it and sends it on.

Tool calls are read from that traffic, also handoffs and the tools that a provider runs, such as `web_search`. A
background reply is one call, however often it is polled, and a message marked as `commentary` is no part of a reply's
text. [Embeddings](embeddings.md) and counts of tokens are cached, and are not in a trial's tokens. A trial fails if its
last model call was refused or failed, whatever the agent then answers.

A replayed reply may name a response (as `previous_response_id` does), a container or a file that the provider has since
dropped. If a later call fails on that, the trial runs again, live. A reply that called an MCP server or added to a
`conversation` is never replayed. Between trials, only calls for embeddings are served.
"""

import asyncio
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from aiohttp import web

from agenteval.core.jsondata import digest, encode
from agenteval.core.observations import Seen
from agenteval.core.prices import Tokens
from agenteval.core.trace.steps import HttpCallStep, ModelCallStep, ModelOutput, Step
from agenteval.core.wording import shorten
from agenteval.gateway.attempt import Attempt, Slowness
from agenteval.gateway.background import StartedReply
from agenteval.gateway.budget import GaveUpWaiting, Outage
from agenteval.gateway.call_cache import CacheableCall, CallCache
from agenteval.gateway.destinations import Destination
from agenteval.gateway.embedding_calls import EmbeddingCall
from agenteval.gateway.providers.base import ApiFormat, BadReply, Body, ModelReply, count, events_in
from agenteval.gateway.providers.embeddings import EmbeddingFormat
from agenteval.gateway.providers.errors import Cause
from agenteval.gateway.providers.fetches import Fetch
from agenteval.gateway.providers.other_endpoints import may_run_a_model
from agenteval.gateway.providers.unread import unread_in_failed
from agenteval.gateway.reply_headers import for_replay
from agenteval.gateway.requests import (
    Addressed,
    ModelRequest,
    describe,
    replaced_settings,
    split_unkeyed,
    varying_values,
)
from agenteval.gateway.upstream import KeyRefused, Listener, Outgoing, ProviderFailed, UpstreamResponse
from agenteval.suite.config.models import OVERRIDES, Model

_NO_ENTRY = Model()
_CONTAINER_EXPIRED = re.compile(rb'"error_code": ?"container_expired"')  # a tool's result in a reply of Anthropic's
_NOT_FETCHED = "a background reply that the agent did not wait for"
_HANG_UP_CHECK = 0.05  # seconds between looks at whether the agent still waits for a reply that is held back


class _EventStream:
    """The streamed response to the agent, which is opened by its first event."""

    def __init__(self, request: web.Request) -> None:
        self._request = request
        self.stream: web.StreamResponse | None = None
        self.hide_usage_of: ApiFormat | None = None

    async def send(self, event: bytes, headers: Mapping[str, str]) -> None:
        with suppress(ConnectionError):  # an agent may hang up once it has seen enough
            if self.stream is None:
                self.stream = web.StreamResponse(headers=headers)
                await self.stream.prepare(self._request)
            if not (self.hide_usage_of and self.hide_usage_of.is_only_usage(event)):
                await self.stream.write(event)


def error_response(outage: Outage) -> web.Response:
    """Tells the agent's SDK that the call failed, and that it should not retry."""
    error = {"error": {"message": f"agenteval: {outage}", "type": "agenteval_error"}}
    return web.json_response(error, status=502, headers={"x-should-retry": "false"})


class ModelCall:
    """One request from the agent to a model's provider."""

    def __init__(self, request: web.Request, destination: Destination, attempt: Attempt, cache: CallCache) -> None:
        self._request = request
        self._to = destination
        self._attempt = attempt
        self._cache = cache
        self._events = _EventStream(request)
        self._listener = Listener(self._events.send, lambda: request.transport is None)
        self._cut_short = False  # the agent hung up while an event of its stream was held back

    async def respond(self, body: Body | None) -> web.StreamResponse:
        content, pauses = await self._request.read(), self._attempt.clock.long_pauses
        try:
            if self._attempt.outage:
                raise self._attempt.outage
            wire = self._to.wire
            if started := self._attempt.started.fetched_by(self._request.method, self._to.target.path):
                answer = await self._fetched(started, content)
            elif isinstance(wire, EmbeddingFormat) and body is not None:
                call = EmbeddingCall(wire, body, content, self._to, self._attempt, self._cache)
                answer = await call.answer(self._listener.hung_up)
                _record_http_call(self._attempt, self._to.endpoint, answer, cached=call.replayed)
            elif wire and body is not None:
                answer = await self._cached(wire, body, content)
            else:
                answer = await self._passed_through(body or {}, content)
            if self._listener.gave_up and (self._listener.kept_waiting or self._attempt.clock.long_pauses > pauses):
                raise self._attempt.outage or GaveUpWaiting
        except Outage as outage:
            self._attempt.outage = outage
            if isinstance(outage, KeyRefused):
                self._attempt.observations.add(Seen.KEY_REFUSED)
            if self._events.stream:
                self._events.stream.force_close()
                return self._events.stream
            return error_response(outage)
        if not answer.framing:
            return web.Response(status=answer.status, body=answer.content, headers=answer.all_headers)
        if self._events.stream is None:
            events, rest = answer.framing.split(answer.content)
            for event in [*events, rest]:
                await self._events.send(event, answer.all_headers)
        return self._events.stream or web.Response()

    def _outgoing(self, path: str, headers: dict[str, str], content: bytes) -> Outgoing:
        attempt = self._attempt
        settings, method = attempt.route.network_settings, self._request.method
        return Outgoing(attempt.network, settings, method, path, headers, content, is_the_agents=attempt.is_the_agents)

    async def _send(self, outgoing: Outgoing) -> UpstreamResponse:
        """Makes a live call. Raises Outage, also if it fails for want of something that a replayed reply named."""
        attempt = self._attempt
        try:
            answer = await self._to.upstream.send(outgoing, attempt.clock, self._listener)
        except ProviderFailed:  # Anthropic answers with a plain 500 for a container that it has dropped
            self._cache.rerun_if_file_expired(attempt, outgoing)
            raise
        if answer.cause is Cause.REFUSED or _CONTAINER_EXPIRED.search(answer.content):
            self._cache.rerun_if_file_expired(attempt, outgoing)
        return answer

    async def _passed_through(self, body: Body, content: bytes) -> UpstreamResponse:
        """Forwards a request that agenteval cannot read, without caching it."""
        self._cache.require_online("a model call")
        if self._attempt.route.replay_only:
            raise Outage(f"{self._to.endpoint} is not cached")
        outgoing = self._outgoing(self._to.target.path, self._to.headers, content)
        answer = await self._send(outgoing)
        if answer.cause is Cause.REFUSED:
            self._cache.rerun_if_replay_expired(self._attempt, f"{self._to.target.path} {answer.complaint}")
        if answer.status < 300 and may_run_a_model(self._request.method, f"/{self._to.endpoint}", body):
            self._attempt.observations.add(Seen.ENDPOINT_UNREAD, self._to.endpoint)
        _record_http_call(self._attempt, self._to.endpoint, answer)
        return answer

    async def _fetched(self, started: StartedReply, content: bytes) -> UpstreamResponse:
        """Answers a request that polls, resumes or cancels a reply, and records that reply once it is finished."""
        attempt, to, wire = self._attempt, self._to, Fetch(started.wire)
        method, creation = self._request.method, attempt.requests[started.position]

        async def send_live() -> tuple[UpstreamResponse, bool]:
            # The trial that started a replayed reply may still be waiting for it, or may have cancelled it.
            if creation.replayed and method == "POST":
                raise self._cache.rerun_live(
                    attempt, "a replayed background reply cannot be cancelled. Add --no-cache."
                )
            outgoing = replace(self._outgoing(to.target.path, to.headers, content), wire=wire)
            answer = await to.upstream.send(outgoing, attempt.clock, self._listener)
            if creation.replayed and answer.reply and answer.reply.finish_reason == "cancelled":
                raise self._cache.rerun_live(attempt, "a replayed background reply was cancelled. Add --no-cache.")
            return answer, answer.reply is not None

        # The API key is left out of the address, as it is out of a model call's.
        address = [method, re.sub(r"\bkey=[^&]*", "", to.target.path)]
        request = started.request._replace(
            asked=digest([started.request.asked, address])[:16], sent=digest([started.request.sent, address])
        )
        call = CacheableCall("a background reply", send_live, _to_store, partial(_from_stored, wire), [])
        try:
            answer, replayed = await self._cache.answer(attempt, request, call)
        except Outage:
            if started.record and not attempt.route.replay_only:
                self._cache.forget([creation.cache_key])  # or each rerun would poll the same failed reply
            raise
        if answer.cause is Cause.REFUSED and not answer.rejection:  # the provider may have dropped it
            self._cache.rerun_if_replay_expired(attempt, f"{to.target.path} {answer.complaint}")
        is_over = not answer.reply.pending if answer.reply else bool(answer.rejection)
        if is_over and started.record:
            record, started.record = started.record, None
            record(answer)
            if not replayed and not _can_replay(answer, started.request):
                self._cache.forget([creation.cache_key])
        else:
            _record_http_call(attempt, to.endpoint, answer, cached=replayed)
        return answer

    def _watch_for_id(self, started: StartedReply) -> None:
        """An agent may drop a background stream once it has the reply's id, and fetch it while the stream goes on."""

        async def on_event(event: bytes, headers: Mapping[str, str]) -> None:
            with suppress(BadReply):
                for id in filter(None, map(started.wire.id_in, events_in(event))):
                    self._attempt.started[id] = started
                    self._listener.on_event = self._events.send
            await self._events.send(event, headers)

        self._listener.on_event = on_event

    async def _hold_back(self, seconds: float) -> None:
        """Keeps the agent waiting, until it hangs up. The time does not count against the trial's limit."""
        until = time.monotonic() + seconds
        while not self._listener.hung_up() and (step := min(until - time.monotonic(), _HANG_UP_CHECK)) > 0:
            self._attempt.clock.add(-step)
            await asyncio.sleep(step)

    def _slow_down_stream(self, least: Slowness) -> None:
        """Makes each event follow a silence, until the stream has taken its time. No wait is longer than that one."""
        last_event = time.monotonic()
        until = last_event + least.seconds

        async def before_event() -> None:
            nonlocal last_event
            wait = min(last_event + least.silence, until) - time.monotonic()
            if wait > 0:
                await self._hold_back(wait)
                self._cut_short = self._listener.hung_up()
            last_event = time.monotonic()

        self._listener.before_event = before_event

    async def _cached(self, wire: ApiFormat, own_body: Body, content: bytes) -> UpstreamResponse:
        """Applies the `models` entry to the request, and answers it from the cache or the provider."""
        attempt, to = self._attempt, self._to
        if wire.converses:
            attempt.meter.admit_call(attempt.clock)
        asked = own_body | {"model": to.target.model} if to.target.model else own_body
        overridable = to.takes_overrides and not wire.unread_format and wire.can_override(asked, to.entry)
        entry = to.entry if overridable else _NO_ENTRY
        body = wire.override(asked, entry)
        path = to.target.path_for(str(body.get("model")))
        with_usage = body if to.signed else wire.with_usage(body)
        self._events.hide_usage_of = wire if with_usage is not body else None
        attempt.recorder.results_sent(lambda: wire.tool_results(asked))

        async def send(body: Body) -> UpstreamResponse:
            model, limit = str(wire.model_of(body)), count(wire.own_settings(body)["max_tokens"])
            if to.target.model_at and "model" not in own_body:  # the path names it
                body = {name: value for name, value in body.items() if name != "model"}
            if to.signed or wire.unread_format:
                headers, sent = to.headers, content
            else:
                headers, sent = to.headers | {"content-type": "application/json"}, encode(body)
            outgoing = replace(self._outgoing(path, headers, sent), wire=wire, model=model, output_limit=limit)
            return await self._send(outgoing)

        async def send_live() -> tuple[UpstreamResponse, bool]:
            if least.silence:
                self._slow_down_stream(least)
            answer = await send(with_usage)
            # The provider may have rejected only the option that asks for token counts, so try without it.
            if answer.cause is Cause.REFUSED and with_usage is not body and not self._listener.received_any:
                answer = await send(body)
            if answer.reply and not answer.streamed:
                await self._hold_back(least.seconds - answer.seconds)
            # A reply that came too late for the agent is not cached, since an instant replay would hide the timeout.
            # It is cached if the gateway itself caused the delay.
            in_time = self._listener.kept_waiting or not self._listener.gave_up
            return answer, answer.reply is not None and in_time

        replaced = replaced_settings(wire, asked, entry) if wire.converses else {}
        if wire.converses and entry.model:
            replaced["model"] = asked.get("model")
        own = Addressed(to.asked_path, wire.steady(asked))
        sent = Addressed(f"{to.upstream.base_url} {path}", wire.steady(body))
        request = describe(own, sent, content, to.headers, replaced, self._cache.masks)
        least = _least_slowness(attempt, request)
        key_places = " ".join([path, *to.headers.values()])
        from_environment = any(key in key_places for key in attempt.route.environment_keys)
        keys = attempt.call_keys if wire.converses else []
        call = CacheableCall(
            "a model call",
            send_live,
            lambda answer: None if self._cut_short else _to_store(answer),
            partial(_from_stored, wire),
            keys,
            key_from_environment=from_environment,
        )
        started = StartedReply(wire, request, len(attempt.requests))
        if body.get("background"):
            self._watch_for_id(started)
        answer, replayed = await self._cache.answer(attempt, request, call)
        self._cache.usage.cached_calls += replayed
        if self._cut_short:
            attempt.observations.add(Seen.STREAM_CUT_SHORT)
        if answer.cause is Cause.REFUSED:
            self._cache.rerun_if_replay_expired(attempt, f"{wire.continues(body)} {answer.complaint}")
        if wire.converses:
            record = partial(_record_model_call, attempt, to, wire, entry, asked, body, replayed=replayed)
            step = record(answer)
            if answer.reply and answer.reply.id:
                attempt.started[answer.reply.id] = started
                if answer.reply.pending:
                    started.record = partial(_record_finished, attempt, step, record)
        else:
            _record_http_call(attempt, to.endpoint, answer, cached=replayed)
        return answer


def _least_slowness(attempt: Attempt, request: ModelRequest) -> Slowness:
    """How slow the attempt's next request must be, if it is one that the route holds back, or a retry of one."""
    for position, hold in attempt.route.holds.get(attempt.sample, {}).items():
        if position == len(attempt.requests):
            return hold.first_try
        if position < len(attempt.requests):
            held = attempt.requests[position]
            if held.sent == request.sent and not held.delivered:
                return hold.retries
    return Slowness()


def _to_store(answer: UpstreamResponse) -> tuple[bytes, str, dict[str, Any]] | None:
    """A reply is not cached if it was a rejection, or if it had effects that a replay would leave out."""
    if answer.reply is None or answer.reply.had_effects:
        return None
    said = [answer.reply.text, answer.reply.tool_requests]
    return answer.content, str(said if any(said) else answer.reply.raw), {"headers": answer.headers}


def _can_replay(answer: UpstreamResponse, request: ModelRequest) -> bool:
    """Whether the call that started a finished background reply may be replayed, and so lead to that reply again."""
    kept = _to_store(answer)
    masked = varying_values(request).difference(request.folders)
    return kept is not None and not any(value in kept[1] for value in masked)


def _from_stored(wire: ApiFormat, answer: UpstreamResponse, stored: dict[str, Any]) -> UpstreamResponse | None:
    try:
        return replace(answer, reply=wire.read(answer.content, answer.streamed), headers=for_replay(stored["headers"]))
    except BadReply:
        return None


def _record_http_call(attempt: Attempt, path: str, answer: UpstreamResponse, cached: bool | None = None) -> None:
    attempt.repeatable &= answer.status < 300 and not answer.rejection
    step = HttpCallStep(latency_ms=answer.seconds * 1000, path=path, http_status=answer.status, cached=cached)
    attempt.recorder.add(step)


def _record_finished(
    attempt: Attempt, pending: Step, record: Callable[[UpstreamResponse], Step], answer: UpstreamResponse
) -> None:
    """Replaces the step of a background call by one that has its finished reply."""
    attempt.recorder.remove(pending)
    record(replace(answer, seconds=answer.seconds + pending.latency_ms / 1000))


def _record_model_call(
    attempt: Attempt,
    to: Destination,
    wire: ApiFormat,
    entry: Model,
    asked: Body,
    sent: Body,
    answer: UpstreamResponse,
    replayed: bool,
) -> Step:
    unread = unread_in_failed(answer.content) if answer.rejection else []
    reply = answer.reply or ModelReply(shorten(answer.complaint, 2000), unread_parts=unread)
    unreadable = reply.malformed_call or any(not isinstance(request.args, dict) for request in reply.tool_requests)
    status = "parse_error" if unreadable else "success"
    if answer.reply is None:
        status, attempt.repeatable = "rejected", False
    skipped = entry is _NO_ENTRY and any(getattr(to.entry, name) is not None for name in OVERRIDES)
    output = ModelOutput(
        text=reply.text,
        tool_calls=[{"tool": request.name, "args": request.args} for request in reply.tool_requests],
        finish_reason=reply.finish_reason,
    )
    if reply.reasoning:
        output["reasoning"] = reply.reasoning
    tokens = reply.tokens or Tokens(0, 0)
    step = ModelCallStep(
        latency_ms=answer.seconds * 1000,
        status=status,
        model=wire.model_of(sent),
        requested_model=wire.model_of(asked),
        host=to.upstream.host,
        prompt=wire.prompt(sent),
        parameters=wire.parameters(split_unkeyed(sent)[0]),
        tool_schemas=wire.tool_schemas(sent) or None,
        raw_output=reply.raw,
        output=output,
        input_tokens=tokens.input if reply.tokens else None,
        cached_tokens=tokens.cached,
        cache_write_tokens=tokens.cache_write,
        output_tokens=tokens.output if reply.tokens else None,
        reasoning_tokens=tokens.reasoning,
        charges=list(tokens.charges) or None,
        cached=replayed,
        replaced=replaced_settings(wire, asked, entry) or None,
        unread_format=wire.unread_format,
        unread_parts=[_NOT_FETCHED] if reply.pending else reply.unread_parts or None,
        overrides_skipped=skipped,
    )
    attempt.recorder.add(step)
    recorded = attempt.recorder.steps[-1]  # a copy, if it held a key
    attempt.meter.tokens += tokens.input - tokens.cached + tokens.output
    attempt.recorder.results_sent(lambda: reply.late_results)
    for request, result in reply.provider_calls:
        attempt.recorder.provider_ran(request, result)
    attempt.recorder.model_asked([*reply.open_provider_calls, *reply.tool_requests])
    return recorded
