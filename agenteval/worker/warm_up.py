"""Does once, before any fork, the work that the OpenAI SDK and LiteLLM put off until their first call."""

from __future__ import annotations

import contextlib
import copy
import functools
import json
import os
import sys
from typing import Any

# The SDK builds a validator for each kind of value when it first meets one, so this has those of a usual reply.
_TOOL_CALL = {"id": "", "type": "function", "function": {"name": "", "arguments": ""}}
_REPLY = {
    "id": "",
    "object": "chat.completion",
    "created": 0,
    "model": "",
    "choices": [
        {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": ""}},
        {"index": 1, "finish_reason": "tool_calls", "message": {"content": None, "tool_calls": [_TOOL_CALL]}},
    ],
    "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
}
# Python rewrites a function's bytecode during its first few calls. A fork that does so must copy each page it is on.
_WARM_UP_CALLS = 10


@functools.lru_cache(maxsize=None)  # once is enough
def warm_up_openai(openai: Any) -> None:
    httpx = sys.modules[openai.DefaultHttpxClient.__mro__[1].__module__.partition(".")[0]]  # or httpx2
    for _ in range(_WARM_UP_CALLS):
        _call_once(openai, httpx)
    _read_certificates(httpx)


def warm_up_litellm(litellm: Any) -> None:
    """Builds the validators of a call, and a TLS context, which LiteLLM keeps by its settings.

    A real call would start a thread, and leave a client behind.
    """
    litellm.ModelResponse(**copy.deepcopy(_REPLY))
    litellm.types.router.GenericLiteLLMParams()
    litellm.types.router.LiteLLM_Params(model="")
    litellm.llms.custom_httpx.http_handler.get_ssl_configuration()


def _call_once(openai: Any, httpx: Any) -> None:
    """Makes one call to a server in this process, since most of the OpenAI SDK loads only on its first call."""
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
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    # After `asyncio.run`, a program's `get_event_loop` would raise.
    with contextlib.closing(asyncio.SelectorEventLoop()) as loop:
        try:
            loop.run_until_complete(call())
        finally:
            loop.run_until_complete(loop.shutdown_asyncgens())
            loop.run_until_complete(loop.shutdown_default_executor())


def _read_certificates(httpx: Any) -> None:
    """Gives each worker's first client a ready TLS context. Without it, the speed benchmark takes 12-15% more CPU."""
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
