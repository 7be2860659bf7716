"""One request from an agent, from its arrival to its record in the trace."""

import json
from contextlib import suppress

from aiohttp import web

from agenteval.gateway.attempt import Attempt
from agenteval.gateway.budget import Outage
from agenteval.gateway.steps import StepCache
from agenteval.gateway.upstream import Answer, Listener, Outgoing
from agenteval.jsondata import encode, shorten
from agenteval.trace.secrets import Secrets
from agenteval.wire.base import Body, Reply, Wire, count, split_events
from agenteval.wire.chat import ChatCompletions

NO_KEY = "agenteval-no-key"  # SDKs refuse to start without a key, even where none is needed
_WIRES: dict[str, Wire] = {"chat/completions": ChatCompletions()}
_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_NOT_FORWARDED = ("host", "content-length", "connection", "keep-alive", "transfer-encoding", "expect", "upgrade")


class ModelCall:
    def __init__(self, request: web.Request, attempt: Attempt, steps: StepCache, secrets: Secrets) -> None:
        self._request = request
        self._attempt = attempt
        self._steps = steps
        self._upstream = attempt.route.upstreams[request.match_info["family"]]
        self._endpoint = request.match_info["path"].strip("/")
        self._path = request.raw_path.split("/", 4)[4].lstrip("/")
        self._headers = self._forwarded_headers(secrets)
        self._listener = Listener(self._send_event)
        self._stream: web.StreamResponse | None = None
        self._hide_usage_of: Wire | None = None

    def _forwarded_headers(self, secrets: Secrets) -> dict[str, str]:
        headers = {name.lower(): value for name, value in self._request.headers.items()}
        headers = {name: v for name, v in headers.items() if name not in _NOT_FORWARDED and "-encoding" not in name}
        used = [name for name in _KEY_HEADERS if name in headers]
        if key := self._attempt.route.key:
            return headers | {
                name: f"Bearer {key}" if name == "authorization" else key for name in used or ["authorization"]
            }
        for name in used:
            if NO_KEY in headers[name]:
                del headers[name]
            else:
                secrets.add(headers[name].removeprefix("Bearer "))
        return headers

    async def respond(self) -> web.StreamResponse:
        content = await self._request.read()
        try:
            if self._attempt.outage:
                raise self._attempt.outage
            wire, body = _WIRES.get(self._endpoint), _json_object(content)
            answer = await (self._traced(wire, body) if wire and body is not None else self._passed_through(content))
        except Outage as outage:
            self._attempt.outage = outage
            if self._stream:
                self._stream.force_close()
                return self._stream
            error = {"error": {"message": f"agenteval: {outage}", "type": "agenteval_error"}}
            return web.json_response(error, status=502, headers={"x-should-retry": "false"})
        if not answer.streamed:
            return web.Response(
                status=answer.status, body=answer.content, headers={"Content-Type": answer.content_type}
            )
        if self._stream is None:
            events, rest = split_events(answer.content)
            for event in [*events, rest]:
                await self._send_event(event)
        return self._stream or web.Response()

    async def _send_event(self, event: bytes) -> None:
        with suppress(ConnectionError):  # an agent may hang up once it has seen enough
            if self._stream is None:
                self._stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
                await self._stream.prepare(self._request)
            if not (self._hide_usage_of and self._hide_usage_of.is_only_usage(event)):
                await self._stream.write(event)

    async def _passed_through(self, content: bytes) -> Answer:
        self._steps.require_online()
        outgoing = Outgoing(self._request.method, self._path, self._headers, content)
        answer = await self._upstream.send(outgoing, self._attempt.clock, self._listener)
        self._attempt.repeatable &= answer.status < 300
        self._attempt.recorder.add("http_call", answer.seconds * 1000, path=self._endpoint, http_status=answer.status)
        return answer

    async def _traced(self, wire: Wire, asked: Body) -> Answer:
        attempt = self._attempt
        body = wire.override(asked, attempt.route.model)
        counted = wire.with_usage(body)
        self._hide_usage_of = wire if counted is not body else None
        attempt.recorder.results_sent(lambda: wire.tool_results(asked))

        async def send(body: Body) -> Answer:
            limit = next(filter(None, (count(value) for name, value in body.items() if name.startswith("max_"))), None)
            headers = self._headers | {"content-type": "application/json"}
            outgoing = Outgoing("POST", self._path, headers, encode(body), wire, limit)
            return await self._upstream.send(outgoing, attempt.clock, self._listener)

        async def draw() -> tuple[Answer, bool]:
            answer = await send(counted)
            if answer.reply is None and counted is not body:  # what we added may be what it rejected
                answer = await send(body)
            hung_up = self._request.transport is None and not self._listener.received_any
            if hung_up and self._listener.kept_waiting:
                attempt.outage = Outage("the agent's own timeout passed while the provider was busy", worth_rerun=True)
                return answer, answer.reply is not None
            # Replayed at once, a reply that came too late for the agent would hide its timeout.
            return answer, answer.reply is not None and not hung_up

        key = self._steps.key(attempt, f"{self._upstream.base_url} {self._path}", self._headers, body)
        answer, replayed = await self._steps.answer(attempt, key, wire, draw)
        self._record(wire, asked, body, answer, replayed)
        return answer

    def _record(self, wire: Wire, asked: Body, body: Body, answer: Answer, replayed: bool) -> None:
        reply = answer.reply or Reply(shorten(answer.content.decode(errors="replace"), 2000))
        unreadable = any(not isinstance(request.args, dict) for request in reply.tool_requests)
        self._attempt.repeatable &= answer.reply is not None
        self._attempt.recorder.add(
            "model_call",
            answer.seconds * 1000,
            status="rejected" if answer.reply is None else "parse_error" if unreadable else "success",
            model=body.get("model"),
            requested_model=asked.get("model"),
            prompt=wire.prompt(body),
            raw_output=reply.raw,
            output={
                "text": reply.text,
                "tool_calls": [{"tool": request.name, "args": request.args} for request in reply.tool_requests],
                "finish_reason": reply.finish_reason,
            },
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
            cached=replayed,
        )
        self._attempt.recorder.model_asked(reply.tool_requests)


def _json_object(content: bytes) -> Body | None:
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        return None
    return body if isinstance(body, dict) else None
