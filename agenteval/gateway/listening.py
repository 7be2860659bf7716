"""The gateway's HTTP side, which takes each call from its arrival to its record in the trace.

It is loaded only when a trial runs, since aiohttp is slow to import.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

from aiohttp import web

from agenteval.gateway.addresses import Target, end_to_end, family_meant, forwarded_headers
from agenteval.gateway.attempt import Attempt, CallCache
from agenteval.gateway.budget import GaveUpWaiting, Outage
from agenteval.gateway.requests import UNKEYED_FIELDS, Addressed, describe, replaced_settings
from agenteval.gateway.upstream import Answer, Listener, Outgoing
from agenteval.jsondata import decode_object, encode, shorten
from agenteval.trace.secrets import Secrets
from agenteval.wire.base import Body, Reply, Wire, count, parameters, split_events
from agenteval.wire.chat import ChatCompletions
from agenteval.wire.embeddings import Embeddings
from agenteval.wire.messages import Messages
from agenteval.wire.responses import Responses

LARGEST_REQUEST = 2**27
_Handler = Callable[[web.Request, Attempt], Awaitable[web.StreamResponse]]
_WIRES: dict[str, Wire] = {
    "chat/completions": ChatCompletions(),
    "responses": Responses(),
    "messages": Messages(),
    "embeddings": Embeddings(),
}


class HttpServer:
    def __init__(self, attempts: Mapping[str, Attempt], steps: CallCache, secrets: Secrets) -> None:
        self.fault: Exception | None = None
        self._attempts = attempts
        self._steps = steps
        self._secrets = secrets
        app = web.Application(client_max_size=LARGEST_REQUEST)
        app.router.add_get("/{token}/tools", self._guarded(self._list_tools))
        app.router.add_post("/{token}/tools/{name:.*}", self._guarded(self._call_tool))
        app.router.add_route("*", "/{token}/{family:openai|anthropic}/v1/{path:.*}", self._guarded(self._model))
        app.router.add_route("*", "/{token}/{family:azure}/openai/{path:.*}", self._guarded(self._model))
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)

    async def start(self) -> None:
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    def _guarded(self, handler: _Handler) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
        async def handle(request: web.Request) -> web.StreamResponse:
            if (attempt := self._attempts.get(request.match_info["token"])) is None:
                return web.json_response({"error": {"message": "agenteval: no trial is running here"}}, status=403)
            task = asyncio.ensure_future(handler(request, attempt))
            attempt.in_flight.add(task)
            task.add_done_callback(attempt.in_flight.discard)
            try:
                return await task
            except Outage as outage:
                attempt.outage = outage
            except (ConnectionError, web.HTTPException):
                pass  # the agent hung up in the middle of its request, or sent too much
            except Exception as error:
                self.fault = error
            return web.json_response({"error": "agenteval could not serve this call"}, status=400)

        return handle

    async def _model(self, request: web.Request, attempt: Attempt) -> web.StreamResponse:
        if request.match_info["family"] not in attempt.route.upstreams:
            raise web.HTTPNotFound
        return await ModelCall(request, attempt, self._steps, self._secrets).respond()

    async def _list_tools(self, request: web.Request, attempt: Attempt) -> web.StreamResponse:
        return web.json_response(attempt.tool_schemas)

    async def _call_tool(self, request: web.Request, attempt: Attempt) -> web.StreamResponse:
        if attempt.call_tool is None:
            raise web.HTTPNotFound
        with attempt.timeline.call():
            result = await attempt.call_tool(request.match_info["name"], await request.read())
        attempt.timeline.tool_answered()
        return web.Response(body=encode(result), content_type="application/json")

    async def close(self) -> None:
        await self._runner.cleanup()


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
    def __init__(self, request: web.Request, attempt: Attempt, cache: CallCache, secrets: Secrets) -> None:
        self._request = request
        self._attempt = attempt
        self._cache = cache
        path, upstreams = request.raw_path.split("/", 4)[4].lstrip("/"), attempt.route.upstreams
        family = family_meant(request.match_info["family"], path, upstreams)
        self._path = path
        self._upstream = upstreams[family]
        self._target = Target.of(family, path, self._upstream.base_url)
        self._headers = forwarded_headers(request.headers, attempt.route.key, secrets)
        if self._target.path != path and "api-key" in self._headers:  # only Azure's own URLs read that header
            self._headers.setdefault("authorization", f"Bearer {self._headers['api-key']}")
        self._events = _Events(request)
        self._listener = Listener(self._events.send, lambda: request.transport is None)

    async def respond(self) -> web.StreamResponse:
        content, pauses = await self._request.read(), self._attempt.clock.long_pauses
        try:
            if self._attempt.outage:
                raise self._attempt.outage
            wire, body = _WIRES.get(self._target.endpoint), decode_object(content)
            if wire and body is not None and wire.handles(body):
                answer = await self._cached(wire, body, content)
            else:
                answer = await self._passed_through(content)
            if self._listener.gave_up and (self._listener.kept_waiting or self._attempt.clock.long_pauses > pauses):
                raise self._attempt.outage or GaveUpWaiting
        except Outage as outage:
            self._attempt.outage = outage
            if self._events.stream:
                self._events.stream.force_close()
                return self._events.stream
            error = {"error": {"message": f"agenteval: {outage}", "type": "agenteval_error"}}
            return web.json_response(error, status=502, headers={"x-should-retry": "false"})
        if not answer.streamed:
            headers = {"Content-Type": answer.content_type}
            return web.Response(status=answer.status, body=answer.content, headers=headers)
        if self._events.stream is None:
            events, rest = split_events(answer.content)
            for event in [*events, rest]:
                await self._events.send(event)
        return self._events.stream or web.Response()

    async def _passed_through(self, content: bytes) -> Answer:
        self._cache.require_online()
        if self._attempt.route.replay_only:
            raise Outage(f"{self._target.endpoint} is not cached")
        outgoing = Outgoing(self._attempt.network, self._request.method, self._target.path, self._headers, content)
        answer = await self._upstream.send(outgoing, self._attempt.clock, self._listener)
        if answer.status >= 300:
            self._cache.redraw_if_forgotten(self._attempt, f"{self._target.path} {answer.complaint}")
        _record_http_call(self._attempt, self._target.endpoint, answer)
        return answer

    async def _cached(self, wire: Wire, asked: Body, content: bytes) -> Answer:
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
            # Replayed at once, a reply that came too late for the agent would hide its timeout.
            return answer, answer.reply is not None and (self._listener.kept_waiting or not self._listener.gave_up)

        replaced = replaced_settings(wire, asked, attempt.route.model) if wire.converses else {}
        if wire.converses and attempt.route.model.model:
            replaced["model"] = asked.get("model")
        own, sent = Addressed(self._path, asked), Addressed(f"{self._upstream.base_url} {path}", body)
        request = describe(own, sent, content, end_to_end(self._request.headers), replaced, self._cache.masks)
        answer, replayed = await self._cache.answer(attempt, request, wire, draw)
        if answer.reply is None and not attempt.route.replay_only:
            self._cache.redraw_if_forgotten(attempt, f"{wire.continues(body)} {answer.complaint}")
        if wire.converses:
            _record_model_call(attempt, wire, asked, body, answer, replayed)
        else:
            _record_http_call(attempt, self._target.endpoint, answer, cached=replayed)
        return answer


def _record_http_call(attempt: Attempt, path: str, answer: Answer, **fields: bool) -> None:
    attempt.repeatable &= answer.status < 300 and not answer.rejection
    attempt.recorder.add("http_call", answer.seconds * 1000, path=path, http_status=answer.status, **fields)


def _record_model_call(attempt: Attempt, wire: Wire, asked: Body, sent: Body, answer: Answer, replayed: bool) -> None:
    reply = answer.reply or Reply(shorten(answer.complaint, 2000))
    unreadable = any(not isinstance(request.args, dict) for request in reply.tool_requests)
    attempt.repeatable &= answer.reply is not None
    replaced = replaced_settings(wire, asked, attempt.route.model)
    attempt.recorder.add(
        "model_call",
        answer.seconds * 1000,
        status="rejected" if answer.reply is None else "parse_error" if unreadable else "success",
        model=sent.get("model"),
        requested_model=asked.get("model"),
        prompt=wire.prompt(sent),
        parameters={name: value for name, value in parameters(sent).items() if name not in UNKEYED_FIELDS},
        raw_output=reply.raw,
        output={
            "text": reply.text,
            "tool_calls": [{"tool": request.name, "args": request.args} for request in reply.tool_requests],
            "finish_reason": reply.finish_reason,
        },
        input_tokens=reply.input_tokens,
        output_tokens=reply.output_tokens,
        cached=replayed,
        **({"replaced": replaced} if replaced else {}),
    )
    for request, result in reply.provider_calls:
        attempt.recorder.provider_ran(request, result)
    attempt.recorder.model_asked(reply.tool_requests)
