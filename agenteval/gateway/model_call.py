"""One request from an agent, from its arrival to its record in the trace."""

import json
from contextlib import suppress

from aiohttp import web

from agenteval.gateway.addresses import Target, family_meant
from agenteval.gateway.attempt import Attempt
from agenteval.gateway.budget import Outage
from agenteval.gateway.call_cache import CallCache
from agenteval.gateway.headers import forwarded_headers
from agenteval.gateway.recording import record_http_call, record_model_call
from agenteval.gateway.upstream import Answer, Listener, Outgoing
from agenteval.jsondata import encode
from agenteval.trace.secrets import Secrets
from agenteval.wire.base import Body, Wire, count, split_events
from agenteval.wire.chat import ChatCompletions
from agenteval.wire.embeddings import Embeddings
from agenteval.wire.messages import Messages
from agenteval.wire.responses import Responses

_WIRES: dict[str, Wire] = {
    "chat/completions": ChatCompletions(),
    "responses": Responses(),
    "messages": Messages(),
    "embeddings": Embeddings(),
}


class _Events:
    """The stream to the agent, opened by its first event."""

    def __init__(self, request: web.Request) -> None:
        self._request = request
        self.stream: web.StreamResponse | None = None
        self.hide_usage_of: Wire | None = None

    async def send(self, event: bytes) -> None:
        with suppress(ConnectionError):  # an agent may hang up once it has seen enough
            if self.stream is None:
                self.stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
                await self.stream.prepare(self._request)
            if not (self.hide_usage_of and self.hide_usage_of.is_only_usage(event)):
                await self.stream.write(event)


class ModelCall:
    def __init__(self, request: web.Request, attempt: Attempt, steps: CallCache, secrets: Secrets) -> None:
        self._request = request
        self._attempt = attempt
        self._steps = steps
        path, upstreams = request.raw_path.split("/", 4)[4].lstrip("/"), attempt.route.upstreams
        family = family_meant(request.match_info["family"], path, upstreams)
        self._upstream = upstreams[family]
        self._target = Target.of(family, path, self._upstream.base_url)
        self._headers = forwarded_headers(request.headers, attempt.route.key, secrets)
        if self._target.path != path and "api-key" in self._headers:  # only Azure's own URLs read that header
            self._headers.setdefault("authorization", f"Bearer {self._headers['api-key']}")
        self._events = _Events(request)
        self._listener = Listener(self._events.send)

    async def respond(self) -> web.StreamResponse:
        content = await self._request.read()
        try:
            if self._attempt.outage:
                raise self._attempt.outage
            wire, body = _WIRES.get(self._target.endpoint), _json_object(content)
            if wire and body is not None and wire.handles(body):
                answer = await self._cached(wire, body)
            else:
                answer = await self._passed_through(content)
        except Outage as outage:
            self._attempt.outage = outage
            if self._events.stream:
                self._events.stream.force_close()
                return self._events.stream
            error = {"error": {"message": f"agenteval: {outage}", "type": "agenteval_error"}}
            return web.json_response(error, status=502, headers={"x-should-retry": "false"})
        if not answer.streamed:
            return web.Response(
                status=answer.status, body=answer.content, headers={"Content-Type": answer.content_type}
            )
        if self._events.stream is None:
            events, rest = split_events(answer.content)
            for event in [*events, rest]:
                await self._events.send(event)
        return self._events.stream or web.Response()

    async def _passed_through(self, content: bytes) -> Answer:
        self._steps.require_online()
        if self._attempt.route.replay_only:
            raise Outage(f"{self._target.endpoint} is not cached")
        outgoing = Outgoing(self._attempt.network, self._request.method, self._target.path, self._headers, content)
        answer = await self._upstream.send(outgoing, self._attempt.clock, self._listener)
        if answer.status >= 300:
            self._steps.redraw_if_forgotten(self._attempt, f"{self._target.path} {answer.complaint}")
        record_http_call(self._attempt, self._target.endpoint, answer)
        return answer

    async def _cached(self, wire: Wire, asked: Body) -> Answer:
        attempt = self._attempt
        if self._target.deployment:
            asked = asked | {"model": self._target.deployment}
        body = wire.override(asked, attempt.route.model)
        path = self._target.path_for(str(body.get("model")))
        counted = wire.with_usage(body)
        self._events.hide_usage_of = wire if counted is not body else None
        attempt.recorder.results_sent(lambda: wire.tool_results(asked))

        async def send(body: Body) -> Answer:
            limit = next(filter(None, (count(value) for name, value in body.items() if name.startswith("max_"))), None)
            headers = self._headers | {"content-type": "application/json"}
            outgoing = Outgoing(attempt.network, "POST", path, headers, encode(body), wire, limit)
            return await self._upstream.send(outgoing, attempt.clock, self._listener)

        async def draw() -> tuple[Answer, bool]:
            answer = await send(counted)
            # What we added may be what it rejected.
            if answer.reply is None and counted is not body and not self._listener.received_any:
                answer = await send(body)
            hung_up = self._request.transport is None and not self._listener.received_any
            if hung_up and self._listener.kept_waiting:
                attempt.outage = Outage("the agent's own timeout passed while the provider was busy", worth_rerun=True)
                return answer, answer.reply is not None
            # Replayed at once, a reply that came too late for the agent would hide its timeout.
            return answer, answer.reply is not None and not hung_up

        key = self._steps.key(attempt, f"{self._upstream.base_url} {path}", self._headers, body)
        answer, replayed = await self._steps.answer(attempt, key, wire, body, draw)
        if answer.reply is None and not attempt.route.replay_only:
            self._steps.redraw_if_forgotten(attempt, f"{wire.continues(body)} {answer.complaint}")
        if wire.converses:
            record_model_call(attempt, wire, asked, body, answer, replayed)
        else:
            record_http_call(attempt, self._target.endpoint, answer, cached=replayed)
        return answer


def _json_object(content: bytes) -> Body | None:
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        return None
    return body if isinstance(body, dict) else None
