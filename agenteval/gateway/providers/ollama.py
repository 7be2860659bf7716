"""Ollama's own API, /api/chat and /api/generate. It streams JSON lines."""

from typing import Any

from agenteval.core.jsondata import objects_in
from agenteval.core.prices import Tokens
from agenteval.core.trace.messages import text_of
from agenteval.gateway.providers.base import (
    ApiFormat,
    BadReply,
    Body,
    ModelReply,
    chosen_settings,
    count,
    first_count,
    object_in,
    plain_settings,
    read_object,
    results_in_messages,
    with_numbered_ids,
    with_system_prompt,
)
from agenteval.gateway.recorder import ToolRequest
from agenteval.suite.config.models import Model


class Ollama(ApiFormat):
    """Ollama's `/api/chat` and `/api/generate`. The first was tried with ollama."""

    def can_override(self, body: Body, model: Model) -> bool:
        return model.system_prompt is None or not body.get("raw")  # a raw prompt has no place for a system prompt

    def override(self, body: Body, model: Model) -> Body:
        body = body | {"model": model.model or body.get("model")}
        if chosen := chosen_settings(model, max_tokens="num_predict"):
            body["options"] = object_in(body.get("options")) | chosen
        if model.system_prompt is not None and "messages" in body:
            body["messages"] = with_system_prompt(body["messages"], model.system_prompt)
        elif model.system_prompt is not None:
            body["system"] = model.system_prompt
        return body

    def steady(self, body: Body) -> Body:
        return body | {"messages": with_numbered_ids(body.get("messages"), ("tool_calls", "id"), ("", "tool_call_id"))}

    def prompt(self, body: Body) -> Any:
        if "messages" in body:
            return body["messages"]
        system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        images = {"images": body["images"]} if body.get("images") else {}
        return [*system, {"role": "user", "content": body.get("prompt"), **images}]

    def settings(self, body: Body) -> Body:
        options = object_in(body.get("options"))
        named = {"max_tokens" if name == "num_predict" else name: value for name, value in options.items()}
        return plain_settings({name: value for name, value in body.items() if name != "prompt"} | named)

    def tool_results(self, body: Body) -> list[tuple[ToolRequest, Any]]:
        return results_in_messages(body.get("messages"), _requests, keep_ids=False)

    def assemble(self, content: bytes) -> Body:
        lines = [read_object(line) for line in content.splitlines() if line.strip()]
        last = lines[-1] if lines else {}
        if "response" in last:
            return last | _joined(lines, "response", "thinking")
        pieces = [line.get("message") or {} for line in lines]
        calls = [call for piece in pieces for call in objects_in(piece.get("tool_calls"))]
        return last | {"message": {"role": "assistant", **_joined(pieces, "content", "thinking"), "tool_calls": calls}}

    def parse(self, raw: Body) -> ModelReply:
        if not raw.get("done"):
            raise BadReply("the stream ended before the reply did")
        message = raw.get("message") or {"content": raw["response"], "thinking": raw.get("thinking")}
        # genai-prices does not know this format. The prompt's count is left out when it is 0.
        read = first_count(raw, "prompt_eval_count")
        written = count(raw.get("eval_count"))
        return ModelReply(
            raw={name: value for name, value in raw.items() if name != "context"},  # the whole prompt, as token ids
            text=text_of(message.get("content")),
            reasoning=text_of(message.get("thinking")),
            tool_requests=_requests(message),
            finish_reason=raw.get("done_reason"),
            tokens=None if written is None else Tokens(read, written),
        )


def _joined(pieces: list[Body], *names: str) -> Body:
    return {name: "".join(piece.get(name) or "" for piece in pieces) for name in names}


def _requests(message: Body) -> list[ToolRequest]:
    requests = []
    for call in objects_in(message.get("tool_calls")):
        function = object_in(call.get("function"))
        if function:
            requests.append(
                ToolRequest(str(call.get("id") or ""), str(function.get("name")), function.get("arguments"))
            )
    return requests
