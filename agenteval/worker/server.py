"""An agent behind HTTP.

Each worker starts a server of its own, which inherits the worker's gateway address and process group. So its model
calls belong to the worker's trial, and it ends when the worker does.
"""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import time
from typing import Any
from urllib.parse import quote, urlsplit

from .command import in_checkout
from .isolation import Layout
from .results import MAX_ANSWER_BYTES, AgentFailed, read_printed, read_result

_CONNECT_TIMEOUT = 5
_LOG_DELAY = 0.1  # servers log an exception, or exit, only after they have answered
_NOT_THE_AGENTS_DOING = (401, 403, 407, 429, 502, 503, 504)


class UrlAgent:
    """A bare `url`."""

    def __init__(self, spec: dict[str, Any], layout: Layout) -> None:
        self._url = urlsplit(spec["url"].replace("${PORT}", str(spec["port"])))

    def handle(self, turn: dict[str, Any]) -> dict[str, Any]:
        try:
            response, content = self._post(turn)
        except (OSError, http.client.HTTPException) as error:
            return {"outage": f"the agent at {self._url.netloc} cannot be reached: {error}"}
        if response.status in _NOT_THE_AGENTS_DOING:
            return {"outage": f"the agent at {self._url.netloc} answered HTTP {response.status}"}
        return _read_response(response, content)

    def _post(self, turn: dict[str, Any]) -> tuple[http.client.HTTPResponse, bytes]:
        url = self._url
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        target = quote((url.path or "/") + (f"?{url.query}" if url.query else ""), safe="%/?&=:@+,;$")
        headers = {"Content-Type": "application/json", "X-Agenteval-Trial": turn["trial_id"]}
        with contextlib.closing(kind(url.netloc, timeout=_CONNECT_TIMEOUT)) as connection:
            connection.connect()
            connection.sock.settimeout(None)  # from here on, the trial's clock decides
            connection.request("POST", target, json.dumps(turn).encode(), headers)
            response = connection.getresponse()
            content = response.read(MAX_ANSWER_BYTES + 1)
            if response.length and len(content) <= MAX_ANSWER_BYTES:
                raise http.client.IncompleteRead(content, response.length)
            return response, content


class ServedAgent(UrlAgent):
    """`url` with `serve`."""

    def __init__(self, spec: dict[str, Any], layout: Layout) -> None:
        super().__init__(spec, layout)
        port = str(spec["port"])
        command = [re.sub(r"\$PORT\b|\$\{PORT\}", port, word) for word in spec["command"]]
        self._hung_up = False
        env = {**os.environ, "PORT": port, "PYTHONUNBUFFERED": "1"}
        self._server = subprocess.Popen(in_checkout(command, layout), env=env)
        while not self._listens():
            if self._server.poll() is not None:
                advice = "" if self._server.returncode else ". It must stay in the foreground"
                raise AgentFailed(f"agent.serve exited with code {self._server.returncode} before it listened{advice}")
            time.sleep(0.02)

    def _listens(self) -> bool:
        with contextlib.suppress(OSError), socket.create_connection((self._url.hostname, self._url.port), 1) as probe:
            return bool(probe.getsockname() != probe.getpeername())  # a free port can connect to itself
        return False

    def handle(self, turn: dict[str, Any]) -> dict[str, Any]:
        if "health" in turn:
            return {"healthy": not self._hung_up and self._server.poll() is None and self._listens()}
        try:
            response, content = self._post(turn)
        except (OSError, http.client.HTTPException) as error:
            self._hung_up = True
            time.sleep(_LOG_DELAY)
            code = self._server.poll()
            cause = f"gave no answer: {error}" if code is None else f"exited with code {code}"
            raise AgentFailed(f"the server {cause}") from None
        if response.status >= 500:
            time.sleep(_LOG_DELAY)
        return _read_response(response, content)


def _read_response(response: http.client.HTTPResponse, content: bytes) -> dict[str, Any]:
    kind = response.headers.get_content_type()
    if response.status >= 300:
        said = response.getheader("Location") or content[:500].decode(errors="replace").strip()
        raise AgentFailed(f"the server answered HTTP {response.status}" + (f": {said}" if said else ""))
    if len(content) > MAX_ANSWER_BYTES:
        raise AgentFailed(f"the server sent more than {MAX_ANSWER_BYTES // 1_000_000} MB")
    if kind == "text/event-stream":
        raise AgentFailed("the server sent an event stream. Point agent.url at a route that sends the whole answer")
    if kind == "application/json" and content.startswith(b'"'):
        with contextlib.suppress(ValueError):
            return read_result(json.loads(content))
    return read_printed(content)
