"""A scripted provider, whose replies are made by each SDK's own types. It runs beside the SDKs, and prints its port.

It first asks for a tool, and then answers: rightly if the prompt says "good". Each reply has read 100 tokens, 40 of
them from a prompt cache where the API has one, and has written 20. Each request is a line in the file that it is given.
"""

import json
import struct
import sys
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from zlib import crc32

import anthropic.types
import botocore.session
import botocore.validate
import ollama
from google.genai import interactions
from google.genai import types as google
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

TOOL, ARGS = "order_status", {"order_id": "A-17"}
HALVES = ['{"order_id":', ' "A-17"}']
HELD, NUMBERS = {}, count()  # the text of each reply that can be fetched, and the states that its polls still get
BEDROCK = botocore.session.get_session().get_service_model("bedrock-runtime")


def as_json(value):
    return value.model_dump_json(by_alias=True, exclude_none=True).encode()


def whole(content):
    return "application/json", content


def events(*contents):
    return "text/event-stream", b"".join(b"data: %s\r\n\r\n" % content for content in contents)


def frames(*named):
    """As in Amazon's specification of event streams."""

    def frame(kind, payload):
        fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
        headers = b"".join(
            struct.pack(f"!B{len(name)}sBH{len(value)}s", len(name), name.encode(), 7, len(value), value.encode())
            for name, value in fields.items()
        )
        start = struct.pack("!II", 16 + len(headers) + len(payload), len(headers))
        start += struct.pack("!I", crc32(start)) + headers + payload
        return start + struct.pack("!I", crc32(start))

    return "application/vnd.amazon.eventstream", b"".join(frame(kind, json.dumps(one).encode()) for kind, one in named)


def gemini(text, streamed):
    def chunk(part, last):
        usage = google.GenerateContentResponseUsageMetadata(
            prompt_token_count=100,
            cached_content_token_count=40,
            candidates_token_count=13,
            thoughts_token_count=7,
            total_token_count=120,
        )
        content = google.Content(role="model", parts=part)
        candidate = google.Candidate(content=content, finish_reason="STOP" if last else None, index=0)
        return as_json(google.GenerateContentResponse(candidates=[candidate], usage_metadata=usage if last else None))

    call = google.Part(function_call=google.FunctionCall(name=TOOL, args=ARGS), thought_signature=b"sealed")
    parts = [google.Part(text=text[:4]), google.Part(text=text[4:])] if text else [call]
    if streamed:
        return events(*(chunk([part], part is parts[-1]) for part in parts))
    return whole(chunk(parts, True))


def converse(text, streamed):
    usage = {"inputTokens": 60, "cacheReadInputTokens": 40, "outputTokens": 20, "totalTokens": 120}
    end, sums = {"stopReason": "end_turn" if text else "tool_use"}, {"usage": usage, "metrics": {"latencyMs": 1}}
    call = {"toolUseId": "call_1", "name": TOOL}
    if not streamed:
        content = [{"text": text} if text else {"toolUse": call | {"input": ARGS}}]
        reply = {"output": {"message": {"role": "assistant", "content": content}}, **end, **sums}
        botocore.validate.validate_parameters(reply, BEDROCK.shape_for("ConverseResponse"))
        return whole(json.dumps(reply).encode())
    deltas = [{"text": text[:4]}, {"text": text[4:]}] if text else [{"toolUse": {"input": half}} for half in HALVES]
    named = [
        ("messageStart", {"role": "assistant"}),
        *([] if text else [("contentBlockStart", {"contentBlockIndex": 0, "start": {"toolUse": call}})]),
        *(("contentBlockDelta", {"contentBlockIndex": 0, "delta": delta}) for delta in deltas),
        ("contentBlockStop", {"contentBlockIndex": 0}),
        ("messageStop", end),
        ("metadata", sums),
    ]
    for kind, event in named:
        botocore.validate.validate_parameters({kind: event}, BEDROCK.shape_for("ConverseStreamOutput"))
    return frames(*named)


def claude(text, streamed, on_bedrock):
    usage = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 20}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude", "usage": usage}
    block = {"type": "text", "text": text} if text else {"type": "tool_use", "id": "t1", "name": TOOL, "input": ARGS}
    end = {"stop_reason": "end_turn" if text else "tool_use"}
    if not streamed:
        return whole(as_json(anthropic.types.Message(**message, **end, content=[block])))
    pieces = [{"type": "input_json_delta", "partial_json": half} for half in HALVES]
    steps = [
        {"type": "message_start", "message": message | {"content": [], "usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": block | ({"text": ""} if text else {"input": {}})},
        *(
            {"type": "content_block_delta", "index": 0, "delta": delta}
            for delta in ([{"type": "text_delta", "text": text}] if text else pieces)
        ),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": {"output_tokens": 20}},
        {"type": "message_stop"},
    ]
    typed = list(map(TypeAdapter(anthropic.types.RawMessageStreamEvent).validate_python, steps))
    if on_bedrock:
        return frames(*(("chunk", {"bytes": b64encode(as_json(one)).decode()}) for one in typed))
    return "text/event-stream", b"".join(b"event: %s\ndata: %s\n\n" % (e.type.encode(), as_json(e)) for e in typed)


def local(text, streamed):
    def line(**fields):
        return as_json(ollama.ChatResponse(model="small", **fields))

    said = {"content": text} if text else {"tool_calls": [{"function": {"name": TOOL, "arguments": ARGS}}]}
    end = {"done": True, "done_reason": "stop", "prompt_eval_count": 100, "eval_count": 20}
    if not streamed:
        return whole(line(message={"role": "assistant", **said}, **end))
    lines = [line(message={"role": "assistant", **said}, done=False), line(message={"role": "assistant"}, **end)]
    return "application/x-ndjson", b"\n".join([*lines, b""])


def chat(text, streamed):
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    usage["prompt_tokens_details"] = {"cached_tokens": 40}
    common = {"id": "reply", "created": 1, "model": "small"}
    call = {"index": 0, "id": "call_1", "type": "function", "function": {"name": TOOL, "arguments": json.dumps(ARGS)}}
    said = {"role": "assistant", "content": text} if text else {"role": "assistant", "tool_calls": [call]}
    choice = {"index": 0, "finish_reason": "stop" if text else "tool_calls"}
    if not streamed:
        choices = [choice | {"message": said}]
        return whole(as_json(ChatCompletion(**common, object="chat.completion", choices=choices, usage=usage)))
    chunks = [{"choices": [choice | {"delta": said}]}, {"choices": [], "usage": usage}]
    typed = (ChatCompletionChunk(**common, object="chat.completion.chunk", **chunk) for chunk in chunks)
    return events(*map(as_json, typed), b"[DONE]")


def response(id, text, streamed, status=None):
    """`status` is that of a reply that is not finished."""
    start = {"id": id, "object": "response", "created_at": 1, "model": "small", "background": True, "output": []}
    start |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "status": status or "queued"}
    call = {"type": "function_call", "call_id": "call_1", "name": TOOL, "arguments": json.dumps(ARGS)}
    said = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    said["content"] = [{"type": "output_text", "text": text, "annotations": []}]
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
    usage["input_tokens_details"] = {"cached_tokens": 40, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    end = start | {"status": "completed", "output": [said if text else call], "usage": usage}
    if not streamed:
        return whole(as_json(Response(**(start if status else end))))
    steps = [
        {"type": "response.created", "sequence_number": 0, "response": start},
        {"type": "response.completed", "sequence_number": 1, "response": end},
    ]
    return events(*(as_json(TypeAdapter(ResponseStreamEvent).validate_python(step)) for step in steps))


def interaction(id, text, streamed, status=None):
    start = {"id": id, "model": "small", "status": "in_progress"}
    usage = {"total_input_tokens": 100, "total_cached_tokens": 40, "total_output_tokens": 13, "total_thought_tokens": 7}
    end = start | {"status": "completed" if text else "requires_action", "usage": usage}
    call = {"type": "function_call", "id": "call_1", "name": TOOL, "arguments": ARGS}
    if not streamed:
        steps = [{"type": "model_output", "content": [{"type": "text", "text": text}]} if text else call]
        return whole(as_json(interactions.Interaction.model_validate(start if status else end | {"steps": steps})))
    texts = [{"type": "text", "text": piece} for piece in (text[:4], text[4:])]
    deltas = texts if text else [{"type": "arguments_delta", "arguments": half} for half in HALVES]
    typed = [
        interactions.InteractionCreatedEvent(interaction=start),
        interactions.StepStart(index=0, step={"type": "model_output"} if text else call | {"arguments": {}}),
        *(interactions.StepDelta(index=0, delta=delta) for delta in deltas),
        interactions.StepStop(index=0),
        interactions.InteractionCompletedEvent(interaction=end),
    ]
    return events(*map(as_json, typed))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        with open(sys.argv[1], "a") as log:
            print(self.path, file=log)
        id = self.path.partition("?")[0].rpartition("/")[2]
        text, states = HELD[id]
        make = response if "/responses/" in self.path else interaction
        self.send(*make(id, text, "stream=true" in self.path, next(states, None)))

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["Content-Length"])).decode()
        with open(sys.argv[1], "a") as log:
            print(self.path, file=log)
        text = "" if "in transit" not in sent else "It has shipped." if "good" in sent else "No idea."
        streamed = "stream" in self.path or bool(json.loads(sent).get("stream"))
        if self.path.endswith(("/responses", "/interactions")):
            id, make = f"reply_{next(NUMBERS)}", response if self.path.endswith("/responses") else interaction
            HELD[id] = text, iter(["in_progress"])
            kind, content = make(id, text, streamed, "queued" if json.loads(sent).get("background") else None)
        elif "enerateContent" in self.path:
            kind, content = gemini(text, streamed)
        elif "/converse" in self.path:
            kind, content = converse(text, streamed)
        elif "/invoke" in self.path or "awPredict" in self.path:
            kind, content = claude(text, streamed, "/invoke" in self.path)
        else:
            kind, content = (local if self.path == "/api/chat" else chat)(text, streamed)
        self.send(kind, content)

    def send(self, kind, content):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
