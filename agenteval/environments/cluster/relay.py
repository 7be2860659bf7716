"""HTTP over a link. A response travels as its status, headers and charset, and then its chunks."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from typing import Any

from aiohttp import web

from agenteval.environments.cluster.keys import Keys
from agenteval.environments.cluster.link import Link, MachineLost
from agenteval.gateway.headers import end_to_end
from agenteval.gateway.listening import LARGEST_REQUEST
from agenteval.gateway.network import DirectNetwork, Unreachable
from agenteval.wire.base import split_events


async def fetch(
    network: DirectNetwork,
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: bytes,
    proxied: bool = False,
    hide: Callable[[bytes], bytes] = bytes,
) -> AsyncGenerator[Any, None]:
    async with network.request(method, url, headers, body, proxied=proxied) as response:
        yield response.status, response.headers, response.charset
        if not response.streamed:
            yield hide(await response.read())
            return
        rest = b""
        async for chunk in response.chunks:
            events, rest = split_events(rest + chunk)  # a key may span chunks, but not events
            if events:
                yield hide(b"".join(events))
        yield hide(rest)


class Entrance:
    """Where a worker's agents reach the command's gateway."""

    def __init__(self, link: Link, keys: Keys) -> None:
        self._link = link
        self._keys = keys
        app = web.Application(client_max_size=LARGEST_REQUEST)
        app.router.add_route("*", "/{path:.*}", self._pass_on)
        # Cancelled with its request, so that the gateway sees an agent hang up.
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)

    async def open(self) -> str:
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _pass_on(self, request: web.Request) -> web.StreamResponse:
        headers = self._keys.conceal(end_to_end(request.headers))
        body = self._keys.secrets.hide_in_bytes(await request.read())
        parts = self._link.stream("gateway", request.method, request.rel_url.raw_path_qs, headers, body)
        response = web.StreamResponse(status=502)
        with suppress(Unreachable, MachineLost, ConnectionError):
            async with aclosing(parts):
                status, headers, _ = await anext(parts)
                response = web.StreamResponse(status=status, headers=end_to_end(headers))
                if "content-length" in headers:
                    response.content_length = int(headers["content-length"])
                await response.prepare(request)
                async for chunk in parts:
                    await response.write(chunk)
                return response
        if isinstance(request.transport, asyncio.Transport):
            request.transport.abort()
        return response

    async def close(self) -> None:
        await self._runner.cleanup()
