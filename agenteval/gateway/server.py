"""The server itself. Each worker has its own unguessable path, which is how calls are tied to trials."""

import asyncio
import secrets as randomness
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from agenteval.config import Model
from agenteval.gateway.addresses import FAMILIES, provider_url, sdk_environment
from agenteval.gateway.attempt import Attempt, Route
from agenteval.gateway.budget import Budget, Outage
from agenteval.gateway.model_call import ModelCall
from agenteval.gateway.steps import StepCache
from agenteval.gateway.upstream import Upstream
from agenteval.jsondata import encode
from agenteval.trace.secrets import Secrets

_Handler = Callable[[web.Request, Attempt], Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class Line:
    token: str
    url: str

    def base_url(self, family: str) -> str:
        return f"{self.url}/{family}/v1"

    @property
    def tools_url(self) -> str:
        return f"{self.url}/tools"

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        direct = ",".join(filter(None, [inherited.get("NO_PROXY") or inherited.get("no_proxy"), "127.0.0.1"]))
        env = {"NO_PROXY": direct, "no_proxy": direct, "AGENTEVAL_TOOLS_URL": self.tools_url}
        return env | sdk_environment(self.url, inherited)


class Gateway:
    def __init__(self, steps: StepCache, budget: Budget, secrets: Secrets) -> None:
        self.masks = steps.masks
        self._steps = steps
        self._budget = budget
        self._secrets = secrets
        self._attempts: dict[str, Attempt] = {}
        self._upstreams: dict[tuple[str | None, ...], Upstream] = {}
        self._starting = asyncio.Lock()
        self._runner: web.AppRunner | None = None
        self._http: aiohttp.ClientSession | None = None
        self._fault: Exception | None = None

    def http(self) -> aiohttp.ClientSession:
        if self._http is None:
            self._http = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        return self._http

    def route(self, model: Model, env: Mapping[str, str]) -> Route:
        key = env.get(model.api_key_env or "", "").strip() or None
        self._secrets.add(key or "")
        upstreams = {}
        for name, family in FAMILIES.items():
            if (url := provider_url(name, model, env)) is None:
                continue
            # Sides that use the same entry share its limit on concurrency, and its backoff.
            identity = (url, key, model.model_dump_json(include={"model", "concurrency", "retry", "price"}))
            if identity not in self._upstreams:
                upstream = Upstream(
                    url, model, model.api_key_env or family.key_variable, self.http, self._budget, self._secrets
                )
                if model.api_key_env and not key:
                    upstream.stop(f"{model.api_key_env} is not set. Export it, or put it in agent.env_file.")
                self._upstreams[identity] = upstream
            upstreams[name] = self._upstreams[identity]
        return Route(model, upstreams, key)

    async def open_line(self) -> Line:
        async with self._starting:
            if self._runner is None:
                app = web.Application(client_max_size=2**27)
                app.router.add_get("/{token}/tools", self._guarded(self._list_tools))
                app.router.add_post("/{token}/tools/{name:.*}", self._guarded(self._call_tool))
                app.router.add_route("*", "/{token}/{family:openai|anthropic}/v1/{path:.*}", self._guarded(self._model))
                app.router.add_route("*", "/{token}/{family:azure}/openai/{path:.*}", self._guarded(self._model))
                self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
                await self._runner.setup()
                await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        token = randomness.token_urlsafe(18)
        return Line(token, f"http://127.0.0.1:{self._runner.addresses[0][1]}/{token}")

    @contextmanager
    def connected(self, line: Line, attempt: Attempt) -> Iterator[None]:
        """The line answers only while it has an attempt."""
        self._attempts[line.token] = attempt
        try:
            yield
        finally:
            del self._attempts[line.token]
            for task in attempt.in_flight:
                task.cancel()
            if self._fault:  # ours, or a full disk: it must not be scored as the agent's crash
                raise self._fault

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
                self._fault = error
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
        result = await attempt.call_tool(request.match_info["name"], await request.read())
        return web.Response(body=encode(result), content_type="application/json")

    async def close(self) -> None:
        if self._runner:
            await self._runner.cleanup()
        if self._http:
            await self._http.close()
