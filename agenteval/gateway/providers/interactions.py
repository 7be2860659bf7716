"""Gemini's Interactions API, whose requests and replies are lists of steps."""

from typing import Any

from agenteval.core.jsondata import decode_or_keep, objects_in
from agenteval.core.trace.messages import text_of
from agenteval.gateway.providers.base import (
    PENDING,
    ApiFormat,
    BadReply,
    Body,
    ModelReply,
    as_failure,
    chosen_settings,
    events_in,
    failure,
    object_in,
    pair_hosted_calls,
    plain_settings,
    unknown_kinds,
)
from agenteval.gateway.providers.usage import interactions_tokens
from agenteval.gateway.recorder import ToolRequest
from agenteval.suite.config.models import OVERRIDES, Model

_CONTENT = ("text", "image", "audio", "video", "document")
_ROLES = {"user_input": "user", "model_output": "assistant", "system_input": "system"}
_NO_CALLS = (*_ROLES, "thought")
_KEPT = ("id", "model", "agent", "status", "steps", "outputs", "usage", "service_tier")  # the rest repeats the request
_NOT_SETTINGS = ("system_instruction", "previous_interaction_id", "continuation_token")


class Interactions(ApiFormat):
    """Gemini's `/interactions`, where the provider can keep the history and run tools. Tried with google-genai."""

    def can_override(self, body: Body, model: Model) -> bool:
        # One of Google's managed agents has its own model and settings.
        return not body.get("agent") or all(getattr(model, name) is None for name in OVERRIDES)

    def override(self, body: Body, model: Model) -> Body:
        body = body | ({} if model.model is None else {"model": model.model})
        if chosen := chosen_settings(model, max_tokens="max_output_tokens"):
            body["generation_config"] = object_in(body.get("generation_config")) | chosen
        if model.system_prompt is not None:
            body["system_instruction"] = model.system_prompt
        return body

    def model_of(self, body: Body) -> Any:
        return body.get("model") or body.get("agent")

    def prompt(self, body: Body) -> Any:
        system = body.get("system_instruction")
        messages = [{"role": "system", "content": system}] if system else []
        for step in _input_steps(body):
            role = _ROLES.get(str(step.get("type")))
            messages.append({"role": role, "content": step.get("content")} if role else step)
        return messages

    def settings(self, body: Body) -> Body:
        own = {name: value for name, value in body.items() if name not in _NOT_SETTINGS}
        return plain_settings(own | object_in(body.get("generation_config")))

    def continues(self, body: Body) -> str | None:
        return body.get("previous_interaction_id")

    def tool_results(self, body: Body) -> list[tuple[ToolRequest, Any]]:
        return [
            (ToolRequest(str(step.get("call_id")), "", None), _result(step))
            for step in _input_steps(body)
            if step.get("type") == "function_result"
        ]

    def id_in(self, event: Body) -> str | None:
        return object_in(event.get("interaction")).get("id")

    def assemble(self, content: bytes) -> Body:
        whole: Body = {}
        steps: dict[int, Body] = {}
        for event in events_in(content):
            kind = str(event.get("event_type"))
            if kind == "error":
                raise failure(event)
            if kind.startswith("interaction."):
                whole |= event.get("interaction") or {name: event[name] for name in _KEPT if name in event}
            elif kind == "step.start":
                steps[event["index"]] = event["step"]
            elif kind == "step.delta":
                # A resumed stream may begin in the middle of a step, whose kind is then not known.
                _add_delta(steps.setdefault(event["index"], {"type": "resumed step"}), event["delta"])
            elif kind == "step.stop" and event.get("usage"):  # the total so far, which the last event may leave out
                whole["usage"] = event["usage"]
            elif kind == "content.start":  # the API's earlier revision
                whole.setdefault("outputs", []).append(event.get("content"))
        if whole.get("status") in (None, *PENDING):
            raise BadReply("the stream ended before the reply did")
        for step in steps.values():
            if arguments := step.pop("streamed_arguments", ""):
                step["arguments"] = decode_or_keep(arguments)
        return whole | {"steps": whole.get("steps") or list(steps.values())}

    def parse(self, raw: Body) -> ModelReply:
        status, id = raw["status"], str(raw.get("id") or "")
        kept, held_ids = {name: raw[name] for name in _KEPT if name in raw}, [id] if id else []
        if status == "failed":
            raise failure(next(iter(objects_in(raw.get("errors"))), "failed"))
        if status in PENDING:
            # It is not yet known whether it will call an MCP server, and by then another trial may have replayed it.
            effects = any(tool.get("type") == "mcp_server" for tool in objects_in(raw.get("tools")))
            return ModelReply(kept, finish_reason=status, id=id, pending=True, held_ids=held_ids, had_effects=effects)
        steps = _output_steps(raw)
        calls = [step for step in steps if str(step.get("type")).endswith("_call")]
        answers = [step for step in steps if str(step.get("type")).endswith("_result")]
        results = {str(step.get("call_id")): _result(step) for step in answers}
        asked = [call for call in calls if call["type"] == "function_call" and call.get("id") not in results]
        hosted = pair_hosted_calls([_request(call) for call in calls if call not in asked], results)
        unread = unknown_kinds([step for step in steps if step not in calls + answers], _NO_CALLS)
        if raw.get("outputs"):
            unread.append("a reply in an earlier revision of Gemini's Interactions API")
        return ModelReply(
            raw=kept,
            text="".join(text_of(step.get("content")) for step in steps if step.get("type") == "model_output"),
            reasoning="".join(text_of(step.get("summary")) for step in steps if step.get("type") == "thought"),
            tool_requests=list(map(_request, asked)),
            provider_calls=hosted.answered,
            open_provider_calls=hosted.open,
            late_results=hosted.late_results,
            unread_parts=unread,
            finish_reason=status,
            tokens=interactions_tokens(raw),
            id=id,
            held_ids=held_ids,
            had_effects=any(call["type"] == "mcp_server_tool_call" for call in calls),
        )


def _input_steps(body: Body) -> list[Body]:
    """The request's input as steps. It may also be a text, or the parts of one message."""
    given = body.get("input")
    items = [given] if isinstance(given, dict) else objects_in(given)
    if isinstance(given, str):
        return [{"type": "user_input", "content": given}]
    if items and all(item.get("type") in _CONTENT for item in items):
        return [{"type": "user_input", "content": items}]
    return items


def _output_steps(raw: Body) -> list[Body]:
    """The steps after the user's last input, which a fetched reply may repeat."""
    steps = objects_in(raw.get("steps"))
    start = max((at + 1 for at, step in enumerate(steps) if step.get("type") == "user_input"), default=0)
    return steps[start:]


def _add_delta(step: Body, delta: Body) -> None:
    kind = delta.get("type")
    if kind == "arguments_delta":
        step["streamed_arguments"] = step.get("streamed_arguments", "") + (delta.get("arguments") or "")
    elif kind in _CONTENT:
        parts = step["content"] = step.get("content") or []
        if kind == "text" and parts and parts[-1].get("type") == "text":
            parts[-1]["text"] += delta["text"]
        else:
            parts.append(delta)
    elif kind == "thought_summary":
        step["summary"] = [*(step.get("summary") or []), delta.get("content")]
    elif kind == step.get("type"):  # a hosted tool's arguments, or its result
        step |= delta


def _request(call: Body) -> ToolRequest:
    return ToolRequest(
        str(call.get("id")), call.get("name") or call["type"].removesuffix("_call"), call.get("arguments")
    )


def _result(step: Body) -> Any:
    result = text_of(step.get("result")) or step.get("result")
    return as_failure(result) if step.get("is_error") else result
