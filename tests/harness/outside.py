"""An outside host on loopback, and agents that call it with each client."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.harness.upstream import Raw

BINARY = bytes(range(256))


class Received(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class OutsideHost:
    """Set `reply` to a function of a Received that returns a Raw. By default, no two answers are the same."""

    def __init__(self):
        self.received = []
        self.reply = lambda request: Raw({"number": len(self.received)})
        host = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                host.received.append(request := Received(self.command, self.path, headers, body))
                with suppress(ConnectionError):
                    self.send(host.reply(request))

            do_POST = do_PUT = do_DELETE = do_GET

            def send(self, reply):
                content = json.dumps(reply.body).encode() if isinstance(reply.body, dict) else reply.body
                whole = isinstance(content, bytes)
                self.send_response(reply.status)
                framing = {"Content-Length": len(content)} if whole else {"Connection": "close"}
                for name, value in ({"Content-Type": "application/json"} | framing | reply.headers).items():
                    for line in str(value).split("\n"):
                        self.send_header(name, line)
                self.end_headers()
                for chunk in [content] if whole else content:
                    self.wfile.write(chunk)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


# Each defines `send(url, body)`, which follows redirects and returns the final URL and the content.
_HTTPX = """
import {0}
def send(url, body=None):
    reply = {0}.request("POST" if body else "GET", url, content=body, follow_redirects=True)
    return str(reply.url), reply.content
"""
_ASYNC_HTTPX = """
import asyncio, {0}
async def ask(url, body):
    async with {0}.AsyncClient(follow_redirects=True) as client:
        reply = await client.request("POST" if body else "GET", url, content=body)
    return str(reply.url), reply.content
def send(url, body=None):
    return asyncio.run(ask(url, body))
"""
CLIENTS = {
    "httpx": _HTTPX.format("httpx"),
    "httpx2": _HTTPX.format("httpx2"),
    "async_httpx": _ASYNC_HTTPX.format("httpx"),
    "async_httpx2": _ASYNC_HTTPX.format("httpx2"),
    "urllib": """
import urllib.request
def send(url, body=None):
    with urllib.request.urlopen(url, body) as reply:
        return reply.url, reply.read()
""",
    "aiohttp": """
import asyncio, aiohttp
async def ask(url, body):
    async with aiohttp.ClientSession() as session, session.request("POST" if body else "GET", url, data=body) as reply:
        return str(reply.url), await reply.read()
def send(url, body=None):
    return asyncio.run(ask(url, body))
""",
    "requests": """
import requests
def send(url, body=None):
    reply = requests.request("POST" if body else "GET", url, data=body)
    return reply.url, reply.content
""",
}
TOUR = """
import json, sys
def answer(message):
    url, content = send("{outside}/moved?q=a%20b")
    asked = {{"model": "small", "messages": [{{"role": "user", "content": send("{outside}/canned")[1].decode()}}]}}
    said = json.loads(send("{model}/chat/completions", json.dumps(asked).encode())[1])
    return " ".join([url, content.hex(), said["choices"][0]["message"]["content"]])
if __name__ == "__main__":
    print(answer(""))
"""


def take_the_tour(project, upstream, outside, agent):
    """For an agent like TOUR: a redirect to a streamed binary body, a task's answer, and a model at its own address."""
    moved = Raw(status=302, headers={"Location": "/file"})
    outside.reply = lambda request: moved if "moved" in request.path else Raw([BINARY[:100], BINARY[100:]])
    project.configure(agent={**agent, "record": [outside.host]})
    canned = [{"url": f"{outside.url}/can*", "text": "from the task"}]
    project.task("tour", f"{outside.url}/file {BINARY.hex()} from the task", http=canned)
    for flags in ([], ["--offline"]):
        project.write("edited.txt", str(flags))  # so that the agent runs again
        trial = project.only_trial(*flags)
        assert trial["score"] == 1, trial
        calls = [(step["type"], step.get("source"), step.get("cached")) for step in project.trace(trial)[1:-2]]
        recorded = ("outside_call", "recorded", bool(flags))
        assert calls == [recorded, recorded, ("outside_call", "task", None), ("model_call", None, bool(flags))]
        assert [request.path for request in outside.received] == ["/moved?q=a%20b", "/file"]
        assert len(upstream.requests) == 1
    assert not any("agenteval" in str(request.headers) for request in outside.received)
