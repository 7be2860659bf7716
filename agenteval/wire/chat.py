"""OpenAI Chat Completions."""

from typing import Any

from agenteval.config import Model
from agenteval.trace.recorder import ToolRequest
from agenteval.wire.base import (
    BadReply,
    Body,
    Reply,
    Wire,
    count,
    events_in,
    first_count,
    is_system,
    objects_in,
    text_of,
    uncounted_reasoning,
)

_INTERRUPTED = ("insufficient_system_resource", "aborted", "error")
_CACHED = ("prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens", "cached_tokens")
_CACHE_WRITES = ("prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens")


class ChatCompletions(Wire):
    def override(self, body: Body, model: Model) -> Body:
        limit = "max_completion_tokens" if "max_completion_tokens" in body else "max_tokens"
        body = self.with_settings(body, model, limit)
        if model.system_prompt is not None:
            messages = objects_in(body.get("messages"))
            replaces = bool(messages) and is_system(messages[0])
            first = {"role": messages[0]["role"] if replaces else "system", "content": model.system_prompt}
            body["messages"] = [first, *messages[replaces:]]
        return body

    def with_usage(self, body: Body) -> Body:
        if body.get("stream") and not body.get("stream_options"):
            return body | {"stream_options": {"include_usage": True}}
        return body

    def is_only_usage(self, event: bytes) -> bool:
        try:
            chunks = events_in(event) if b'"usage"' in event else ()
            return any(chunk.get("usage") and not chunk.get("choices") for chunk in chunks)
        except BadReply:
            return False

    def tool_results(self, body: Body) -> list[tuple[ToolRequest, Any]]:
        results = []
        waiting: list[ToolRequest] = []
        for message in objects_in(body.get("messages")):
            if message.get("role") == "assistant":
                waiting = _requests(message)
            elif message.get("role") in ("tool", "function") and waiting:
                request = next((asked for asked in waiting if asked.id == message.get("tool_call_id")), waiting[0])
                waiting.remove(request)
                results.append((request, text_of(message.get("content"))))
        return results

    def assemble(self, content: bytes) -> Body:
        """Of a stream's choices, only the first is read."""
        text, finish_reason, usage, model = [], None, None, None
        calls: dict[Any, Body] = {}
        for chunk in events_in(content):
            usage, model = chunk.get("usage") or usage, chunk.get("model") or model
            for choice in objects_in(chunk.get("choices")):
                if choice.get("index"):
                    continue
                finish_reason = choice.get("finish_reason") or finish_reason
                delta = choice.get("delta") or {}
                text.append(text_of(delta.get("content")) or text_of(delta.get("refusal")))
                for part in objects_in(delta.get("tool_calls")):
                    slot = part.get("index", part.get("id") or next(reversed(calls), 0))
                    empty = {"id": "", "type": "function", "function": {"name": "", "arguments": ""}}
                    call, more = calls.setdefault(slot, empty), part.get("function") or {}
                    call["id"] = part.get("id") or call["id"]
                    function, piece = call["function"], more.get("arguments") or ""
                    function["name"] = more.get("name") or function["name"]
                    function["arguments"] = function["arguments"] + piece if isinstance(piece, str) else piece
        if finish_reason is None and not content.rstrip().endswith(b"[DONE]"):
            raise BadReply("the stream ended before the reply did")
        if not text:
            raise BadReply("the stream held no reply")
        message = {"role": "assistant", "content": "".join(text), "tool_calls": list(calls.values())}
        return {"model": model, "choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}

    def parse(self, raw: Body) -> Reply:
        choice = raw["choices"][0]
        message, usage = choice["message"], raw.get("usage") or {}
        if (finish_reason := choice.get("finish_reason")) in _INTERRUPTED:
            raise BadReply(f"the provider interrupted the reply ({finish_reason})")
        written = count(usage.get("completion_tokens"))
        uncounted = uncounted_reasoning(usage, "prompt_tokens", "completion_tokens")
        return Reply(
            raw=raw,
            text=text_of(message.get("content")) or text_of(message.get("refusal")),
            tool_requests=_requests(message),
            finish_reason=finish_reason,
            input_tokens=count(usage.get("prompt_tokens")),
            cached_tokens=first_count(usage, *_CACHED),
            cache_write_tokens=first_count(usage, *_CACHE_WRITES),
            output_tokens=None if written is None else written + uncounted,
            reasoning_tokens=uncounted or first_count(usage, "completion_tokens_details.reasoning_tokens"),
        )


def _requests(message: Body) -> list[ToolRequest]:
    calls = objects_in(message.get("tool_calls")) or [{"function": message.get("function_call")}]
    return [
        ToolRequest(str(call.get("id") or ""), str(function.get("name")), function.get("arguments"))
        for call in calls
        if isinstance(function := call.get("function"), dict)
    ]
