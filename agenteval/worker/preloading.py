"""Work that every worker would repeat, done once before they are forked. It leaves no thread or socket behind."""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import sys
from typing import Any

_REPLY = {"choices": [{"message": {"tool_calls": [{"type": "function", "function": {}}]}}], "usage": {}}


def preload(names: list[str]) -> None:
    gc.disable()  # all that is loaded here stays
    for name in names:
        with contextlib.suppress(Exception):  # the agent's own import will report it
            module = importlib.import_module(name)
            if name == "openai":
                httpx = sys.modules[module.DefaultHttpxClient.__mro__[1].__module__.partition(".")[0]]  # or httpx2
                _call_once(module, httpx)
                _read_certificates(httpx)
    gc.freeze()
    gc.enable()


def _call_once(openai: Any, httpx: Any) -> None:
    """Most of the SDK loads on its first call, so it makes one, to a server in this process."""
    import asyncio

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await reader.readuntil(b"\r\n\r\n")
        body = json.dumps(_REPLY).encode()
        writer.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(body) + body
        )
        with contextlib.closing(writer), contextlib.suppress(asyncio.CancelledError):  # which asyncio would log
            await reader.read()

    async def call() -> None:
        async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            plain = httpx.AsyncClient(verify=False, trust_env=False)
            async with openai.AsyncOpenAI(api_key="unused", base_url=url, http_client=plain, max_retries=0) as client:
                await client.chat.completions.create(model="", messages=[{"role": "user", "content": ""}], timeout=5)

    asyncio.run(call())


def _read_certificates(httpx: Any) -> None:
    """A new client reads the trusted certificates, in 50 ms. Each worker's first one gets a context that has them."""
    import ssl

    def circumstances(*args: Any, **settings: Any) -> Any:
        return args, settings, ssl.SSLContext, os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")

    transports = httpx._transports.default
    create, usual = transports.create_ssl_context, {"verify": True, "cert": None, "trust_env": True}
    ready, made_in = create(**usual), circumstances(**usual)

    def first_time(*args: Any, **settings: Any) -> Any:
        transports.create_ssl_context = create
        return ready if circumstances(*args, **settings) == made_in else create(*args, **settings)

    transports.create_ssl_context = first_time
