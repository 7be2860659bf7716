"""A simulated model behind a Chat Completions endpoint, so that the demo needs no key and no network.

It is a script, not a language model. It sees only the request, and follows the rules it recognises in the prompt.
"""

import hashlib
import json
import random
import sys
import threading
from collections import Counter
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from agenteval.core.jsondata import Json
from agenteval.ui.demo.chat import CustomerChat, NextCall
from agenteval.ui.demo.playbooks import respond
from agenteval.ui.demo.writer import reply_as_writer

# A text in the example agent's prompt, and its replacement. The edit is kindly meant, but makes the agent refund twice.
REGRESSING_EDIT: tuple[str, str] = (
    "for a faulty item, refund the price paid for it.",
    "for a faulty item, refund the price paid for it. If it leaked, add 50.00 as goodwill.",
)
SLIP_RATE = 0.01  # the chance of skipping a tool call, so long tasks fail more often than short ones


class SimulatedModel:
    """The simulated model's server, which listens on 127.0.0.1 while the `with` block lasts.

    `requests` counts the completions that it has served.
    """

    def __init__(self, port: int = 0, seed: int = 0, *, slip_rate: float = SLIP_RATE) -> None:
        self.requests = 0
        self._port, self._seed, self._slip_rate = port, seed, slip_rate
        self._seen: Counter[str] = Counter()
        self._lock = threading.Lock()

    @property
    def base_url(self) -> str:
        return f"http://127.0.0.1:{self._port}/v1"

    def __enter__(self) -> Self:
        self._server = _Server(("127.0.0.1", self._port), partial(_Handler, self))
        self._port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def complete(self, request: Json) -> Json:
        body = json.dumps(request, sort_keys=True)
        digest = hashlib.sha256(body.encode()).hexdigest()
        with self._lock:
            self.requests += 1
            self._seen[digest] += 1
            # Each request has its own random generator, so other requests and their order cannot change its reply.
            rng = random.Random(f"{self._seed}:{digest}:{self._seen[digest]}")
        message = _message(request, rng, self._slip_rate)
        read, written = len(body) // 4, len(json.dumps(message)) // 4
        finish = "tool_calls" if "tool_calls" in message else "stop"
        return {
            "id": f"chatcmpl-{rng.randbytes(12).hex()}",
            "object": "chat.completion",
            "created": 0,
            "model": "simulated",
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
        }


def _message(request: Json, rng: random.Random, slip_rate: float) -> Json:
    if proposed := reply_as_writer(request):
        return {"role": "assistant", "content": proposed}
    chat = CustomerChat(request)
    try:
        return {"role": "assistant", "content": respond(chat)}
    except NextCall as call:
        if rng.random() < slip_rate:  # promises to act, and ends its turn instead
            return {"role": "assistant", "content": chat.say("I will take care of that for you.", "我这就为您处理。")}
        function = {"name": call.tool, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
        asked = {"id": f"call_{rng.randbytes(12).hex()}", "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [asked]}


def _error_body(message: str) -> Json:
    return {"error": {"message": message, "type": "invalid_request_error"}}


class _Server(ThreadingHTTPServer):
    """An HTTP server that takes many connections at once, and is quiet when a client hangs up."""

    request_queue_size = 128  # past the default of 5, a burst of connections waits a second to be retried

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a client that hangs up is not worth a traceback
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    """Serves Chat Completions requests from a `SimulatedModel`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, model: SimulatedModel, *args: Any) -> None:
        self._model = model
        super().__init__(*args)

    def do_POST(self) -> None:
        status, reply = self._reply(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _reply(self, body: bytes) -> tuple[int, Json]:
        if self.path.partition("?")[0] != "/v1/chat/completions":
            return 404, _error_body("The simulated model serves only /v1/chat/completions.")
        try:
            request = json.loads(body)
            if request.get("stream"):
                return 400, _error_body("The simulated model does not stream; leave out `stream`.")
            return 200, self._model.complete(request)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            return 400, _error_body(f"The simulated model could not read this request: {error!r}")

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the demo's terminal clean."""
