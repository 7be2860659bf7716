"""OpenAI's Responses API."""

from typing import Any

from agenteval.core.jsondata import objects_in
from agenteval.core.trace.messages import is_system, text_of
from agenteval.gateway.providers.base import (
    ApiFormat,
    BadReply,
    Body,
    ModelReply,
    events_in,
    failure,
)
from agenteval.gateway.providers.codex import is_from_codex, steady_item
from agenteval.gateway.providers.usage import responses_tokens
from agenteval.gateway.recorder import ToolRequest
from agenteval.suite.config import Model

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_KEPT = ("id", "model", "status", "output", "incomplete_details", "usage")  # the rest repeats the request
_NOT_ARGUMENTS = ("type", "id", "call_id", "name", "status", "results", "result", "outputs")


class Responses(ApiFormat):
    """The format of `/responses`, where the provider can keep the history and run tools itself."""

    def handles(self, body: Body) -> bool:
        return not body.get("background")  # its answer is fetched later, by id

    def override(self, body: Body, model: Model) -> Body:
        body = self.with_settings(body, model, "max_output_tokens")
        if model.system_prompt is not None:
            items = objects_in(body.get("input"))
            tools = [item for item in items if _offers_tools(item)]
            said = [item for item in items if not _offers_tools(item)]
            if not body.get("instructions") and said and is_system(said[0]):
                body["input"] = [*tools, said[0] | {"content": model.system_prompt}, *said[1:]]
            else:
                body["instructions"] = model.system_prompt
        return body

    def steady(self, body: Body) -> Body:
        if not (is_from_codex(body) and isinstance(body.get("input"), list)):
            return body
        return body | {"input": [steady_item(item) if isinstance(item, dict) else item for item in body["input"]]}

    def tools(self, body: Body) -> list[Body]:
        """Tools may also be offered by an item of the input, and grouped in namespaces."""
        offered = super().tools(body)
        for item in filter(_offers_tools, objects_in(body.get("input"))):
            offered += super().tools(item)
        tools = []
        for tool in offered:
            tools += objects_in(tool.get("tools")) if tool.get("type") == "namespace" else [tool]
        return tools

    def prompt(self, body: Body) -> Any:
        given = self.steady(body).get("input")
        system = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
        if isinstance(given, str):
            return [*system, {"role": "user", "content": given}]
        return system + [item for item in objects_in(given) if not _offers_tools(item)]

    def continues(self, body: Body) -> str | None:
        return body.get("previous_response_id")

    def tool_results(self, body: Body) -> list[tuple[ToolRequest, Any]]:
        # After a `previous_response_id`, a result comes without the call that it answers.
        return [
            (ToolRequest(str(item.get("call_id")), "", None), text_of(item.get("output")) or item.get("output"))
            for item in objects_in(body.get("input"))
            if str(item.get("type")).endswith("_call_output")
        ]

    def assemble(self, content: bytes) -> Body:
        items = []
        for event in events_in(content):
            if event.get("type") == "error":
                raise failure(event)
            if event.get("type") == "response.output_item.done":
                items.append(event["item"])
            elif event.get("type") in _LAST_EVENTS:
                response: Body = event["response"]
                return response | {"output": response.get("output") or items}
        raise BadReply("the stream ended before the reply did")

    def parse(self, raw: Body) -> ModelReply:
        if raw.get("error"):
            raise failure(raw["error"])
        status = raw.get("status") or "completed"
        if status not in ("completed", "incomplete"):
            raise BadReply(f"the provider did not finish the reply ({status})")
        items = list(raw["output"])
        parts = [part for item in items if item.get("type") == "message" for part in objects_in(item.get("content"))]
        calls = [item for item in items if str(item.get("type")).endswith("_call")]
        thoughts = [item for item in items if item.get("type") == "reasoning"]
        return ModelReply(
            raw={name: raw[name] for name in _KEPT if name in raw},
            text="".join(part.get("text") or part.get("refusal") or "" for part in parts),
            reasoning="".join(text_of(item.get("content") or item.get("summary")) for item in thoughts),
            tool_requests=[_request(call) for call in calls if call.get("call_id")],
            provider_calls=[(_request(call), _result(call)) for call in calls if not call.get("call_id")],
            finish_reason=(raw.get("incomplete_details") or {}).get("reason") or status,
            tokens=responses_tokens(raw),
            held_ids=[str(held["id"]) for held in (raw, *items) if held.get("id")],
            had_effects=bool(raw.get("conversation")) or any(call["type"] == "mcp_call" for call in calls),
        )


def _offers_tools(item: Body) -> bool:
    return item.get("type") == "additional_tools"


def _request(call: Body) -> ToolRequest:
    arguments = call.get("arguments", {name: value for name, value in call.items() if name not in _NOT_ARGUMENTS})
    return ToolRequest(str(call.get("call_id", "")), call.get("name") or call["type"].removesuffix("_call"), arguments)


def _result(call: Body) -> Any:
    if call.get("error") or call.get("status") == "failed":
        return {"error": call.get("error") or "failed"}
    return call.get("output") or call.get("outputs") or call.get("results")
