"""The gateway's HTTP server, which finds each request's attempt and hands the request to the code for its kind.

It is imported only when a trial runs, since aiohttp is slow to import.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from agenteval.core.jsondata import decode_object, encode
from agenteval.core.observations import Seen
from agenteval.core.prices import load_price_list
from agenteval.core.trace.secrets import Secrets
from agenteval.core.url_patterns import host_of
from agenteval.gateway import mcp
from agenteval.gateway.addresses import HOOK_HEADER, Target
from agenteval.gateway.attempt import Attempt, GuardedEndpoint, Route
from agenteval.gateway.budget import Outage
from agenteval.gateway.call_cache import CallCache
from agenteval.gateway.destinations import by_hook, by_variable, model_api
from agenteval.gateway.external_calls import ExternalCall, is_intercepted, note_host, unsupported_client
from agenteval.gateway.external_rules import NotSent, Ruling, is_a_provider, is_for_the_model, is_loopback, ruling_on
from agenteval.gateway.model_calls import ModelCall
from agenteval.gateway.providers.embeddings import EmbeddingFormat
from agenteval.gateway.providers.other_endpoints import may_run_a_model, runs_a_model
from agenteval.gateway.providers.registry import ModelApi, api_at
from agenteval.gateway.requests import key_in_query
from agenteval.gateway.startup import Startup

LARGEST_REQUEST = 2**27
LONGEST_LINE = 2**16  # of a request's URL, or a header
_Handler = Callable[[web.Request, Attempt], Awaitable[web.StreamResponse]]


class HttpServer:
    """Serves model calls, external HTTP requests, the task's tools and MCP, on a loopback port."""

    def __init__(
        self,
        attempts: Mapping[str, Attempt],
        guarded: Mapping[str, GuardedEndpoint],
        startups: Mapping[str, Startup],
        calls: CallCache,
        secrets: Secrets,
    ) -> None:
        self.fault: Exception | None = None  # an error in agenteval's own code, which `Gateway.connected` raises
        self._attempts = attempts
        self._guarded = guarded
        self._startups = startups
        self._calls = calls
        self._secrets = secrets
        redirected = self._in_attempt(self._redirected, self._redirected_between_trials)
        model = self._in_attempt(self._model, self._model_between_trials)

        @web.middleware
        async def any_path(request: web.Request, handler: Handler) -> web.StreamResponse:
            return await (redirected if HOOK_HEADER in request.headers else handler)(request)

        app = web.Application(client_max_size=LARGEST_REQUEST, middlewares=[any_path])
        app.router.add_post("/{token}/hook", self._in_attempt(self._advise_hook, self._advise_between_trials))
        app.router.add_post("/{token}/mcp", self._mcp)
        app.router.add_get("/{token}/tools", self._in_attempt(self._list_tools))
        app.router.add_post("/{token}/tools/{name:.*}", self._in_attempt(self._call_tool))
        app.router.add_route("*", "/{token}/{family:openai|anthropic}/v1/{path:.*}", model)
        app.router.add_route("*", "/{token}/{family:azure}/openai/{path:.*}", model)
        self._runner = web.AppRunner(
            app, access_log=None, shutdown_timeout=0.1, max_line_size=LONGEST_LINE, max_field_size=LONGEST_LINE
        )

    async def start(self) -> None:
        load_price_list()  # the agent's libraries are loading meanwhile, in another process
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    def _in_attempt(self, handler: _Handler, between_trials: Handler | None = None) -> Handler:
        """Wraps a handler, so that it gets the attempt that the request's token stands for."""

        async def handle(request: web.Request) -> web.StreamResponse:
            attempt = self._attempts.get(_token_of(request))
            if attempt is None:
                return await between_trials(request) if between_trials else _no_trial()
            return await self._serve(handler, request, attempt, attempt.in_flight)

        return handle

    async def _serve(
        self, handler: _Handler, request: web.Request, attempt: Attempt, in_flight: set[asyncio.Task[Any]]
    ) -> web.StreamResponse:
        task = asyncio.ensure_future(handler(request, attempt))
        in_flight.add(task)
        task.add_done_callback(in_flight.discard)
        try:
            return await task
        except Outage as outage:
            # A failed external request comes first, since it may be why a tool crashed.
            attempt.outage = attempt.outage or attempt.external.failure or outage
        except (ConnectionError, web.HTTPException):
            pass  # the agent hung up in the middle of its request, or sent too much
        except Exception as error:
            self.fault = error
        return web.json_response({"error": "agenteval could not serve this call"}, status=400)

    async def _serve_between_trials(self, handler: _Handler, request: web.Request, route: Route) -> web.StreamResponse:
        startup = self._startups[_token_of(request)]
        attempt = startup.attempt(route)
        response = await self._serve(handler, request, attempt, startup.in_flight)
        startup.learn_from(attempt)
        # A worker that still has a connection open once it has loaded the agent cannot be forked.
        response.force_close()
        return response

    async def _model_between_trials(self, request: web.Request) -> web.StreamResponse:
        startup = self._startups.get(_token_of(request))
        route = startup and _route_for(startup, api_at(Target(_path_at_provider(request)).endpoint))
        return await self._serve_between_trials(self._model, request, route) if route else _no_trial()

    async def _redirected_between_trials(self, request: web.Request) -> web.StreamResponse:
        url = request.headers[HOOK_HEADER].partition(" ")[2] + request.raw_path
        if route := self._hooked_route(request, request.method, url, decode_object(await request.read()) or ()):
            return await self._serve_between_trials(self._redirected, request, route)
        return await self._keep_in(request)

    def _hooked_route(self, request: web.Request, method: str, url: str, fields: Collection[str]) -> Route | None:
        """The route for a request that the hook saw outside a trial, if it is a model call that is served there."""
        startup = self._startups.get(_token_of(request))
        api = startup and model_api(startup.route, method, url, fields)
        return _route_for(startup, api) if startup and api else None

    async def _model(self, request: web.Request, attempt: Attempt) -> web.StreamResponse:
        family, path = request.match_info["family"], _path_at_provider(request)
        if family not in attempt.route.upstreams:
            raise web.HTTPNotFound
        if request.headers.get("Upgrade", "").lower() == "websocket":
            raise Outage(
                f"the agent opened a WebSocket to {path.partition('?')[0]}, which agenteval cannot trace or cache. "
                "Have it use HTTP, or give that client the provider's own address."
            )
        body = decode_object(await request.read())
        routed_by = _routed_by(attempt, request.method, path, body)
        destination = by_variable(attempt.route, family, path, routed_by, request.headers, self._secrets)
        return await ModelCall(request, destination, attempt, self._calls).respond(body)

    async def _advise_hook(self, request: web.Request, attempt: Attempt) -> web.StreamResponse:
        """Tells the request hook what to do with a request or a bare connection.

        200 means that the request must come to the gateway, or that the connection must not be made. 204 lets it go.
        """
        asked = await request.json()
        host, is_request, owner = host_of(asked["origin"]), "method" in asked, _owner_of_external_requests(attempt)
        if is_request and _hooked_api(attempt, asked["method"], asked["origin"] + asked["path"], asked["fields"]):
            return web.Response()
        if owner and is_intercepted(owner, host):
            if not is_request:
                owner.outage = owner.outage or unsupported_client(host)
            return web.Response()
        if self._is_kept_in(request, asked):
            return web.Response()
        if is_request:
            _note_if_unread(attempt, asked["method"], asked["origin"], asked["path"], asked["fields"])
        if owner:
            note_host(owner, host, "direct" if is_request else "connection")
            is_known = owner.route.is_direct(host) or is_for_the_model(
                owner.route, asked["origin"], asked.get("path", "/")
            )
            if is_request and not is_known and not is_loopback(asked["origin"]):
                owner.repeatable = False  # or one side's cached trial would keep an old answer of this host
        return web.Response(status=204)

    async def _advise_between_trials(self, request: web.Request) -> web.StreamResponse:
        asked = await request.json()
        if "method" in asked:
            url = asked["origin"] + asked["path"]
            if self._hooked_route(request, asked["method"], url, asked["fields"]):
                return web.Response()
        return web.Response() if self._is_kept_in(request, asked) else _no_trial()

    def _is_kept_in(self, request: web.Request, asked: dict[str, Any]) -> bool:
        """Whether the request that the hook asks about must not leave the machine."""
        ruling = self._ruling(request, asked.get("method"), asked["origin"], asked.get("path", ""))
        # A request is refused only when it arrives, since its body may yet show that it is a model call.
        if ruling is Ruling.REFUSE and "method" not in asked:
            self._refuse(request, None, asked["origin"])
        return ruling is not Ruling.SEND

    def _ruling(self, request: web.Request, method: str | None, origin: str, path: str) -> Ruling:
        token = _token_of(request)
        if token not in self._guarded:
            return Ruling.SEND
        route, offline = self._guarded[token].route, self._calls.policy.offline
        return ruling_on(route, method, origin, path, offline=offline, in_trial=token in self._attempts)

    def _refuse(self, request: web.Request, method: str | None, origin: str) -> NotSent:
        """Takes the score from the trials that a request was for, even if the agent catches the error."""
        token, host, offline = _token_of(request), host_of(origin), self._calls.policy.offline
        guarded = self._guarded[token]
        refusal = NotSent(guarded.route, method, host, offline=offline)
        if not offline:
            guarded.route.unsent_writes.add(host)
        if attempt := self._attempts.get(token):
            owner = _owner_of_external_requests(attempt) or attempt
            owner.outage = owner.outage or refusal
        else:
            guarded.refusal = refusal
        return refusal

    async def _keep_in(self, request: web.Request) -> web.StreamResponse:
        """Answers a redirected request that must not leave the machine."""
        origin = request.headers[HOOK_HEADER].partition(" ")[2]
        await request.read()
        ruling = self._ruling(request, request.method, origin, request.raw_path.partition("?")[0])
        if ruling is Ruling.SEND:  # its trial has ended since the hook asked
            return _no_trial()
        if ruling is Ruling.DISCARD:
            return web.json_response({}) if "json" in request.content_type else web.Response()
        cause = self._refuse(request, request.method, origin) if ruling is Ruling.REFUSE else "--offline is set"
        # Some libraries fall back on their own copy of a file only if the host seems to be down.
        status = 403 if ruling is Ruling.REFUSE else 503
        return web.json_response({"error": {"message": f"agenteval: {cause}"}}, status=status)

    async def _redirected(self, request: web.Request, attempt: Attempt) -> web.StreamResponse:
        """Serves a request that the request hook sent here in place of its own address."""
        origin, path = request.headers[HOOK_HEADER].partition(" ")[2], request.raw_path
        body = decode_object(await request.read())
        if api := _hooked_api(attempt, request.method, origin + path, body or ()):
            self._secrets.add(key_in_query(path))
            routed_by = _routed_by(attempt, request.method, path, body)
            destination = by_hook(attempt.route, api, origin, path, routed_by, request.headers, self._secrets)
            return await ModelCall(request, destination, attempt, self._calls).respond(body)
        owner = _owner_of_external_requests(attempt)
        if owner and is_intercepted(owner, host_of(origin)):
            _note_if_unread(attempt, request.method, origin, path, body or ())
            return await ExternalCall(request, origin, owner, self._calls, self._secrets).respond()
        return await self._keep_in(request)

    async def _list_tools(self, request: web.Request, attempt: Attempt) -> web.StreamResponse:
        return web.json_response(attempt.tool_schemas)

    async def _call_tool(self, request: web.Request, attempt: Attempt) -> web.StreamResponse:
        if attempt.call_tool is None:
            raise web.HTTPNotFound
        result = await attempt.serve_tool(request.match_info["name"], await request.read())
        return web.Response(body=encode(result), content_type="application/json")

    async def _mcp(self, request: web.Request, attempt: Attempt | None = None) -> web.StreamResponse:
        if attempt is None and request.match_info["token"] in self._attempts:
            return await self._in_attempt(self._mcp)(request)
        status, reply = await mcp.answer(decode_object(await request.read()), attempt)
        if reply is None:
            return web.Response(status=status)
        return web.Response(status=status, body=encode(reply), content_type="application/json")

    async def close(self) -> None:
        await self._runner.cleanup()


def _token_of(request: web.Request) -> str:
    return request.headers.get(HOOK_HEADER, "").partition(" ")[0] or request.match_info.get("token", "")


def _path_at_provider(request: web.Request) -> str:
    return request.raw_path.split("/", 4)[4].lstrip("/")


def _hooked_api(attempt: Attempt, method: str, url: str, fields: Collection[str]) -> ModelApi | None:
    """The API of a request that is a model call, or that fetches the reply to one."""
    if started := attempt.started.fetched_by(method, url):
        return ModelApi(started.wire, "", ())
    return model_api(attempt.route, method, url, fields)


def _routed_by(attempt: Attempt, method: str, path: str, body: dict[str, Any] | None) -> dict[str, Any]:
    """The body that chooses a request's route. A fetch names no model, and goes where its model call went."""
    started = attempt.started.fetched_by(method, path)
    return {"model": started.request.model} if started else body or {}


def _note_if_unread(attempt: Attempt, method: str, origin: str, path: str, fields: Collection[str]) -> None:
    """Observes a request that the hook saw and that is not read as a model call, if it may yet run a model."""
    host, path = host_of(origin), path.partition("?")[0]
    is_unread = may_run_a_model if is_a_provider(origin) else runs_a_model
    if is_unread(method, path, fields) and not attempt.route.is_direct(host):
        attempt.observations.add(Seen.ENDPOINT_UNREAD, host + path)


def _route_for(startup: Startup, api: ModelApi | None) -> Route | None:
    return startup.route if api and isinstance(api.wire, EmbeddingFormat) else startup.chat_route


def _no_trial() -> web.Response:
    return web.json_response({"error": {"message": "agenteval: no trial is running here"}}, status=403)


def _owner_of_external_requests(attempt: Attempt) -> Attempt | None:
    """The attempt whose trace records this one's external requests, or None if they bypass the gateway."""
    return attempt if attempt.is_the_agents else attempt.tool_of
