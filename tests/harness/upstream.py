"""A Chat Completions server whose replies a test scripts."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    """A reply sent as it is. A list or generator of chunks is streamed."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


def calls(*requests):
    """An assistant message that asks for (name, arguments) calls."""
    functions = [
        {"name": name, "arguments": args if isinstance(args, str) else json.dumps(args)} for name, args in requests
    ]
    tool_calls = [{"id": f"call_{n}", "type": "function", "function": function} for n, function in enumerate(functions)]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls}


def script(*replies):
    """Answers by how many assistant messages the request already holds."""
    return lambda body: replies[min(sum(m["role"] == "assistant" for m in body["messages"]), len(replies) - 1)]


def echo(body):
    return " ".join(str(message["content"]).strip() for message in body["messages"])


def event(value):
    return f"data: {json.dumps(value)}\n\n".encode()


USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


def completion(body, message):
    finish_reason = "tool_calls" if message.get("tool_calls") else "stop"
    common = {"id": "reply", "created": 0, "model": body.get("model")}
    if not body.get("stream"):
        choices = [{"index": 0, "message": message, "finish_reason": finish_reason}]
        return Raw({**common, "object": "chat.completion", "choices": choices, "usage": USAGE})
    deltas = [{"content": letter} for letter in message.get("content") or ""]
    for index, call in enumerate(message.get("tool_calls") or []):
        deltas.append({"tool_calls": [{**call, "index": index, "function": {"name": call["function"]["name"]}}]})
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": c}}]} for c in call["function"]["arguments"]
        ]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}]})
    if body.get("stream_options"):
        chunks.append({"choices": [], "usage": USAGE})
    return Raw(
        [*(event({**common, "object": "chat.completion.chunk", **chunk}) for chunk in chunks), b"data: [DONE]\n\n"]
    )


class Upstream:
    """Set `reply` to a function of the request's body that returns text, a message or a Raw."""

    def __init__(self):
        self.reply = echo
        self.requests = []
        self.headers = []
        self.paths = []
        upstream = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
                upstream.requests.append(body)
                upstream.headers.append({name.lower(): value for name, value in self.headers.items()})
                upstream.paths.append(self.path)
                reply = upstream.reply(body)
                if not isinstance(reply, Raw):
                    reply = completion(
                        body, {"role": "assistant", "content": reply} if isinstance(reply, str) else reply
                    )
                with suppress(ConnectionError):
                    self.send(reply)

            def send(self, reply):
                content = json.dumps(reply.body).encode() if isinstance(reply.body, dict) else reply.body
                whole = isinstance(content, bytes)
                self.send_response(reply.status)
                framing = {"Content-Length": len(content)} if whole else {"Connection": "close"}
                kind = {"Content-Type": "application/json" if whole else "text/event-stream"}
                for name, value in (kind | framing | reply.headers).items():
                    self.send_header(name, str(value))
                self.end_headers()
                for chunk in [content] if whole else content:
                    self.wfile.write(chunk)

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
