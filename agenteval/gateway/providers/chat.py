"""OpenAI's Chat Completions API, which most other providers offer too."""

import re
from dataclasses import dataclass, field
from typing import Any

from agenteval.core.jsondata import decode_or_keep, objects_in
from agenteval.core.trace.messages import text_of
from agenteval.gateway.providers.base import (
    ApiFormat,
    BadReply,
    Body,
    ModelReply,
    events_in,
    failure,
    object_in,
    results_in_messages,
    unread_choices,
    with_system_prompt,
)
from agenteval.gateway.providers.usage import chat_tokens
from agenteval.gateway.recorder import ToolRequest
from agenteval.suite.config.models import Model

_INTERRUPTED = ("insufficient_system_resource", "aborted", "error")
_REFUSES_MAX_TOKENS = re.compile(r"o\d|gpt-[5-9]")  # OpenAI's reasoning models


class ChatCompletions(ApiFormat):
    """OpenAI's `/chat/completions`, also on Azure, OpenRouter, DeepSeek, Groq and the like. Tried with openai for
    Python and Node, and with the frameworks.
    """

    def override(self, body: Body, model: Model) -> Body:
        is_changed = model.model is not None or model.max_tokens is not None
        if is_changed and _REFUSES_MAX_TOKENS.match(str(model.model or body.get("model"))):
            body = {"max_completion_tokens" if name == "max_tokens" else name: value for name, value in body.items()}
            limit = "max_completion_tokens"
        else:
            limit = "max_completion_tokens" if "max_completion_tokens" in body else "max_tokens"
        body = self.with_settings(body, model, limit)
        if model.system_prompt is not None:
            body["messages"] = with_system_prompt(body.get("messages"), model.system_prompt)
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
        return results_in_messages(body.get("messages"), _requests, keep_ids=True)

    def assemble(self, content: bytes) -> Body:
        usage, model = None, None
        choices: dict[int, _StreamedChoice] = {}
        tier: Body = {}
        for chunk in events_in(content):
            if chunk.get("service_tier"):
                tier = {"service_tier": chunk["service_tier"]}
            usage, model = chunk.get("usage") or usage, chunk.get("model") or model
            for choice in objects_in(chunk.get("choices")):
                choices.setdefault(choice.get("index") or 0, _StreamedChoice()).add(choice)
        first = choices.get(0)
        if not (first and first.finish_reason is not None) and not content.rstrip().endswith(b"[DONE]"):
            raise BadReply("the stream ended before the reply did")
        if first is None:
            raise BadReply("the stream held no reply")
        whole = [choices[index].whole() for index in sorted(choices)]
        return {"model": model, "choices": whole, "usage": usage, **tier}

    def parse(self, raw: Body) -> ModelReply:
        choice, *others = raw["choices"]
        in_others = [request for other in others for request in _requests(object_in(other.get("message")))]
        if choice.get("error"):  # where OpenRouter puts an error that came after the model began
            raise failure(choice["error"])
        message = choice["message"]
        finish_reason = choice.get("finish_reason")
        if finish_reason in _INTERRUPTED:
            raise BadReply(f"the provider interrupted the reply ({finish_reason})")
        return ModelReply(
            raw=raw,
            text=text_of(message.get("content")) or text_of(message.get("refusal")),
            reasoning=_reasoning(message),
            tool_requests=_requests(message),
            provider_calls=_hosted_calls(message),
            unread_parts=unread_choices(_requests(message), in_others),
            finish_reason=finish_reason,
            tokens=chat_tokens(raw),
        )


def _reasoning(message: Body) -> str:
    return text_of(message.get("reasoning_content")) or text_of(message.get("reasoning"))


def _calls_in(message: Body) -> list[Body]:
    older_form = [{"function": message["function_call"]}] if message.get("function_call") else []
    return objects_in(message.get("tool_calls")) or older_form


def _requests(message: Body) -> list[ToolRequest]:
    requests = []
    for call in _calls_in(message):
        if custom := object_in(call.get("custom")):  # a custom tool takes free text
            function = custom | {"arguments": {"input": custom.get("input")}}
        else:
            function = object_in(call.get("function"))
        name, arguments = function.get("name") or call.get("type"), function.get("arguments")
        requests.append(ToolRequest(str(call.get("id") or ""), str(name), arguments))
    return requests


def _hosted_calls(message: Body) -> list[tuple[ToolRequest, Any]]:
    """The tools that the provider ran. Groq lists them, and a search model shows its search only by its citations."""
    # A stream lists a call twice under one index, the second time with its output.
    executed = {tool.get("index"): tool for tool in objects_in(message.get("executed_tools"))}
    if executed:
        return [
            (ToolRequest("", str(one.get("type")), one.get("arguments")), one.get("output"))
            for one in executed.values()
        ]
    citations = [one["url_citation"] for one in objects_in(message.get("annotations")) if "url_citation" in one]
    return [(ToolRequest("", "web_search", {}), citations)] if citations else []


@dataclass
class _StreamedCall:
    """A tool call that is being put together from the pieces in a stream."""

    index: int | None
    kind: str
    id: str = ""
    name: str = ""
    arguments: Any = ""

    def ends_before(self, name: str, arguments: Any) -> bool:
        """Whether a piece with this name and these arguments must belong to another call."""
        if not (name and self.name):
            return False
        return name != self.name or (bool(arguments) and isinstance(decode_or_keep(self.arguments), dict))

    def whole(self) -> Body:
        content = {"name": self.name, "input" if self.kind == "custom" else "arguments": self.arguments}
        return {"id": self.id, "type": self.kind, self.kind: content}


@dataclass
class _StreamedChoice:
    """One of a reply's choices, which is being put together from the pieces in a stream."""

    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[_StreamedCall] = field(default_factory=list)
    hosted: dict[str, list[Body]] = field(default_factory=dict)  # what tells of the provider's own tools, by field
    finish_reason: str | None = None

    def add(self, choice: Body) -> None:
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        delta = choice.get("delta") or {}
        self.text.append(text_of(delta.get("content")) or text_of(delta.get("refusal")))
        self.reasoning.append(_reasoning(delta))
        for name in ("executed_tools", "annotations"):
            if delta.get(name):
                self.hosted.setdefault(name, []).extend(objects_in(delta[name]))
        for piece in _calls_in(delta):
            _add_piece(self.calls, piece)

    def whole(self) -> Body:
        calls = [call.whole() for call in self.calls]
        message = {"role": "assistant", "content": "".join(self.text), "tool_calls": calls, **self.hosted}
        if any(self.reasoning):
            message["reasoning_content"] = "".join(self.reasoning)
        return {"message": message, "finish_reason": self.finish_reason}


def _add_piece(calls: list[_StreamedCall], piece: Body) -> None:
    """Adds a piece of a streamed tool call to the call that it belongs to, or starts a new call.

    Some providers give every call the same `index`, or none, or no id, so a new call is also recognised by its name.
    """
    kind = "custom" if piece.get("custom") else "function"
    more, index, id = piece.get(kind) or {}, piece.get("index"), piece.get("id") or ""
    name, arguments = more.get("name") or "", more.get("arguments") or more.get("input") or ""
    at_index = [call for call in calls if index in (None, call.index)]
    fitting = [call for call in at_index if not id or call.id in ("", id)] or ([] if name else at_index)
    if fitting and not fitting[-1].ends_before(name, arguments):
        call = fitting[-1]
    else:
        call = _StreamedCall(index, kind)
        calls.append(call)
    call.id, call.name = call.id or id, call.name or name
    if arguments:
        call.arguments = call.arguments + arguments if isinstance(arguments, str) else arguments
