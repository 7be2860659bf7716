"""Carries requests to an agent behind HTTP. agents/http/ makes them, and reads the replies.

Each worker starts a server of its own, which inherits the worker's gateway address and process group. So its model
calls belong to the worker's trial, and it ends when the worker does.
"""

from __future__ import annotations

import base64
import contextlib
import http.client
import os
import re
import socket
import time
from typing import Any
from urllib.parse import quote, urlsplit

from .command import in_checkout
from .isolation import CheckoutLayout
from .programs import Program
from .results import MAX_ANSWER_BYTES, AgentFailed

_CONNECT_TIMEOUT = 5
_LOG_DELAY = 0.1  # servers log an exception, or exit, only after they have answered
_UNAVAILABLE = (502, 503, 504)
_NOT_THE_AGENTS_DOING = (401, 403, 407, 429, *_UNAVAILABLE)
_NO_ANSWER = (OSError, http.client.HTTPException)


class UrlAgent:
    """Sends requests to an agent at a `url` that someone else serves."""

    def __init__(self, spec: dict[str, Any], layout: CheckoutLayout) -> None:
        self._port = str(spec["port"])
        self._url = urlsplit(spec["url"].replace("${PORT}", self._port))

    def handle(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            reply = self._send("POST", request)
        except _NO_ANSWER as error:
            return {"outage": f"the agent at {self._url.netloc} cannot be reached: {error}"}
        if reply["status"] in _NOT_THE_AGENTS_DOING:
            advice = ". If it needs a key, send that with agent.headers" if reply["status"] in (401, 403) else ""
            return {"outage": f"the agent at {self._url.netloc} answered HTTP {reply['status']}{advice}"}
        return reply

    def _send(self, method: str, request: dict[str, Any], timeout: float | None = None) -> dict[str, Any]:
        url = urlsplit(request["url"].replace("${PORT}", self._port))
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        target = quote((url.path or "/") + (f"?{url.query}" if url.query else ""), safe="%/?&=:@+,;$")
        headers = {name: _header(name, parts) for name, parts in request.get("headers", {}).items()}
        with contextlib.closing(kind(self._url.netloc, timeout=_CONNECT_TIMEOUT)) as connection:
            connection.connect()
            connection.sock.settimeout(timeout)  # with none, the trial's clock decides
            connection.request(method, target, _body(request), headers)
            response = connection.getresponse()
            content = response.read(MAX_ANSWER_BYTES + 1)
        if len(content) > MAX_ANSWER_BYTES:
            raise AgentFailed(f"the server sent more than {MAX_ANSWER_BYTES // 1_000_000} MB")
        if response.length:
            raise http.client.IncompleteRead(content, response.length)
        return {
            "status": response.status,
            "type": response.headers.get_content_type(),
            "location": response.getheader("Location"),
            "cookies": response.headers.get_all("Set-Cookie", []),
            "body": content.decode("utf-8-sig", errors="replace"),
        }


def _body(request: dict[str, Any]) -> bytes:
    if "body_in_base64" in request:
        return base64.b64decode(request["body_in_base64"])
    return str(request.get("body", "")).encode(errors="replace")


def _header(name: str, parts: list[str]) -> bytes:
    """Every second part names a variable. It is read here, so that on a cluster a key stays on its machine."""
    value = "".join(os.environ[part].strip() if index % 2 else part for index, part in enumerate(parts)).strip()
    if re.search(r"[\0\r\n]", value):  # the library's own error would quote the value
        raise AgentFailed(f"the value of the header {name} has a line break, which HTTP does not allow")
    return value.encode(errors="replace")


class ServedAgent(UrlAgent):
    """Starts the agent's server with `agent.serve`, and sends requests to it."""

    def __init__(self, spec: dict[str, Any], layout: CheckoutLayout) -> None:
        super().__init__(spec, layout)
        command = [re.sub(r"\$PORT\b|\$\{PORT\}", self._port, word) for word in spec["command"]]
        self._hung_up = False
        self._ready_by = time.monotonic() + spec["start_timeout"]  # 0 once it has shown that it is ready
        env = {**os.environ, "PORT": self._port, "PYTHONUNBUFFERED": "1"}
        words = in_checkout(command, layout, "serve")
        program = Program(words, spec, layout)
        program.preload(env, is_server=True)
        self._server = program.start(words, env, [0, 1, 2])
        while not self._listens():
            if self._server.poll() is not None:
                advice = "" if self._server.returncode else ". It must stay in the foreground"
                raise AgentFailed(f"agent.serve exited with code {self._server.returncode} before it listened{advice}")
            time.sleep(0.02)
        # Next.js holds a request until it has compiled the route, which must not be on a trial's clock. Other servers
        # get no request that they do not expect: a plain one may crash on it, or never answer.
        if os.path.isdir("node_modules/next") or "next" in " ".join(command).split():
            self._takes_requests(timeout=None)

    def _listens(self) -> bool:
        with contextlib.suppress(OSError), socket.create_connection((self._url.hostname, self._url.port), 1) as probe:
            return bool(probe.getsockname() != probe.getpeername())  # a free port can connect to itself
        return False

    def _takes_requests(self, timeout: float | None) -> bool:
        try:
            self._send("OPTIONS", {"url": self._url.geturl()}, timeout)
        except _NO_ANSWER as error:
            return isinstance(error, socket.timeout)
        return True

    def handle(self, request: dict[str, Any]) -> dict[str, Any]:
        """A reply with `starting` is what a server that is not ready yet would give, so it is worth asking again."""
        if "health" in request:
            return {"healthy": not self._hung_up and self._server.poll() is None and self._listens()}
        may_be_starting, self._hung_up = time.monotonic() < self._ready_by, False
        try:
            reply = self._send("POST", request)
        except _NO_ANSWER as error:
            self._hung_up = True
            time.sleep(_LOG_DELAY)
            code = self._server.poll()
            starting = may_be_starting and code is None and isinstance(error, ConnectionError)
            if starting and self._takes_requests(timeout=_CONNECT_TIMEOUT):
                self._ready_by = 0  # perhaps only just, so it has one more try
            cause = f"gave no answer: {error}" if code is None else f"exited with code {code}"
            return {"crash": f"the server {cause}", "details": "", "exceptions": None, "starting": starting}
        if may_be_starting and reply["status"] in _UNAVAILABLE:
            return {**reply, "starting": True}
        self._ready_by = 0
        if reply["status"] >= 500:
            time.sleep(_LOG_DELAY)
        return reply
