"""A model that echoes its prompt. /LATENCY_MS/PADDING/v1 is its base URL, and /count says how many calls it served."""

import asyncio
import random
import socket
import string

from aiohttp import web

served = 0
_chance = random.Random(0)
_vocabulary = ["".join(_chance.choices(string.ascii_lowercase, k=_chance.randint(2, 9))) for _ in range(2000)]
WORDS = " ".join(_chance.choices(_vocabulary, k=50_000))  # it compresses about as well as prose


async def complete(request: web.Request) -> web.Response:
    global served
    body = await request.json()
    served += 1
    await asyncio.sleep(int(request.match_info["latency"]) / 1000)
    text = f"{body['messages'][-1]['content']} {WORDS[: int(request.match_info['padding'])]}"
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}
    reply = {"id": "mock", "object": "chat.completion", "created": 0, "model": "mock"}
    return web.json_response({**reply, "choices": [choice], "usage": usage})


async def count(request: web.Request) -> web.Response:
    return web.json_response(served)


if __name__ == "__main__":
    app = web.Application()
    app.add_routes([web.post("/{latency}/{padding}/v1/chat/completions", complete), web.get("/count", count)])
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)
