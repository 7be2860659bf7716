"""The gateway's HTTP side. It is loaded only when a trial runs, since aiohttp is slow to import."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from aiohttp import web

from agenteval.gateway.attempt import Attempt
from agenteval.gateway.budget import Outage
from agenteval.gateway.call_cache import CallCache
from agenteval.gateway.model_call import ModelCall
from agenteval.jsondata import encode
from agenteval.trace.secrets import Secrets

LARGEST_REQUEST = 2**27
_Handler = Callable[[web.Request, Attempt], Awaitable[web.StreamResponse]]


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
        result = await attempt.call_tool(request.match_info["name"], await request.read())
        return web.Response(body=encode(result), content_type="application/json")

    async def close(self) -> None:
        await self._runner.cleanup()
