"""OpenAI's Responses API."""

from typing import Any

from agenteval.core.jsondata import objects_in
from agenteval.core.trace.messages import is_system, text_of
from agenteval.gateway.providers.base import (
    PENDING,
    ApiFormat,
    BadReply,
    Body,
    ModelReply,
    as_failure,
    events_in,
    failure,
    object_in,
    pair_hosted_calls,
    unknown_kinds,
)
from agenteval.gateway.providers.codex import is_from_codex, steady_item
from agenteval.gateway.providers.usage import responses_tokens
from agenteval.gateway.recorder import ToolRequest
from agenteval.suite.config.models import Model

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_KEPT = ("id", "model", "status", "output", "incomplete_details", "usage", "tool_usage")  # not the request's own fields
_NOT_ARGUMENTS = ("type", "id", "call_id", "name", "status", "results", "result", "outputs", "fingerprint")
_NO_CALLS = (
    *("message", "reasoning", "reasoning_deadline", "current_time_reminder", "compaction", "configuration_update"),
    *("additional_tools", "mcp_list_tools", "mcp_approval_response", "agent_message"),
    "mcp_approval_request",  # once it is approved, an `mcp_call` follows
)


class Responses(ApiFormat):
    """OpenAI's `/responses`, where the provider can keep the history and run tools itself. Tried with openai."""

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
        # That of a local shell may name its call by `id`.
        return [
            (ToolRequest(str(item.get("call_id") or item.get("id")), "", None), _output(item))
            for item in objects_in(body.get("input"))
            if _is_output(item)
        ]

    def id_in(self, event: Body) -> str | None:
        return object_in(event.get("response")).get("id")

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
        id, in_background = str(raw.get("id") or ""), raw.get("background") or status == "queued"
        kept = {name: raw[name] for name in _KEPT if name in raw}
        if in_background and status in PENDING:
            # It is not yet known whether it will call an MCP server, and by then another trial may have replayed it.
            offers_mcp = any(tool.get("type") == "mcp" for tool in objects_in(raw.get("tools")))
            effects = offers_mcp or bool(raw.get("conversation"))
            return ModelReply(kept, finish_reason=status, id=id, pending=True, held_ids=[id], had_effects=effects)
        if status not in ("completed", "incomplete") and not (in_background and status == "cancelled"):
            raise BadReply(f"the provider did not finish the reply ({status})")
        items = list(raw["output"])
        calls, outputs = list(filter(_is_call, items)), list(filter(_is_output, items))
        results = {str(item["call_id"]): _output(item) for item in outputs if item.get("call_id")}
        # Some hosted tools' calls hold their own result. Others look like the agent's, but are answered in the reply.
        whole = [(_request(call), _result(call)) for call in calls if not call.get("call_id")]
        with_ids = [call for call in calls if call.get("call_id")]
        asked = [call for call in with_ids if call["call_id"] not in results and not _is_hosted(call)]
        hosted = pair_hosted_calls([_request(call) for call in with_ids if call not in asked], results)
        thoughts = [item for item in items if item.get("type") == "reasoning"]
        return ModelReply(
            raw=kept,
            text=_answer_in(items),
            reasoning="".join(text_of(item.get("content") or item.get("summary")) for item in thoughts),
            tool_requests=list(map(_request, asked)),
            provider_calls=whole + hosted.answered,
            open_provider_calls=hosted.open,
            late_results=hosted.late_results,
            unread_parts=unknown_kinds([item for item in items if item not in calls + outputs], _NO_CALLS),
            finish_reason=(raw.get("incomplete_details") or {}).get("reason") or status,
            tokens=responses_tokens(raw),
            id=id,
            held_ids=[str(held["id"]) for held in (raw, *items) if held.get("id")],
            had_effects=bool(raw.get("conversation")) or any(call["type"] == "mcp_call" for call in calls),
        )


def _offers_tools(item: Body) -> bool:
    return item.get("type") == "additional_tools"


def _answer_in(items: list[Body]) -> str:
    """The text of the messages, without the commentary that the model writes while it works."""
    messages = [item for item in items if item.get("type") == "message" and item.get("phase") != "commentary"]
    parts = [part for message in messages for part in objects_in(message.get("content"))]
    return "".join(part.get("text") or part.get("refusal") or "" for part in parts)


def _is_call(item: Body) -> bool:
    return str(item.get("type")).endswith("_call") or item.get("type") == "program"


def _is_output(item: Body) -> bool:
    kind = str(item.get("type"))
    return kind.endswith("_call_output") or kind in ("program_output", "tool_search_output")


def _is_hosted(call: Body) -> bool:
    in_container = object_in(call.get("environment")).get("type") == "container_reference"
    return in_container or call.get("execution") == "server" or call["type"] == "program"


def _output(item: Body) -> Any:
    """The result in an item that answers a call."""
    given = item.get("output", item.get("result", item.get("tools")))
    timed_out = any(object_in(part.get("outcome")).get("type") == "timeout" for part in objects_in(given))
    result = text_of(given) or given
    return as_failure(result) if timed_out or item.get("status") == "failed" else result


def _request(call: Body) -> ToolRequest:
    arguments = call.get("arguments", {name: value for name, value in call.items() if name not in _NOT_ARGUMENTS})
    return ToolRequest(str(call.get("call_id", "")), call.get("name") or call["type"].removesuffix("_call"), arguments)


def _result(call: Body) -> Any:
    if call.get("error") or call.get("status") == "failed":
        return {"error": call.get("error") or "failed"}
    return call.get("output") or call.get("outputs") or call.get("results")
