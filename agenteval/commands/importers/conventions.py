"""Reads a span under the conventions of OpenTelemetry GenAI, OpenInference, Google ADK or the Vercel AI SDK."""

from typing import Any

from agenteval.commands.importers.conversation import LoggedCall
from agenteval.commands.importers.messages import Said, ToolResult, as_plain_message, events_in, first_of, tools_in
from agenteval.commands.importers.scaffolding import without_scaffolding
from agenteval.commands.importers.side_calls import LoggedModelCall
from agenteval.core.jsondata import Json, as_text, decode_or_keep, objects_in

# In each of these lists, the first attribute that a span has is used. It holds either the whole value, or is flattened
# into attributes such as `name.0.role`.
_MESSAGES = (
    "gen_ai.input.messages",
    "llm.input_messages",
    "gen_ai.prompt",
    "gcp.vertex.agent.llm_request",
    "ai.prompt.messages",
)
_REPLIES = (
    "gen_ai.output.messages",
    "llm.output_messages",
    "gen_ai.completion",
    "gcp.vertex.agent.llm_response",
    "gen_ai.output",
    "ai.response.toolCalls",
    "ai.response.text",
)
_TOOL_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_TOOL_IDS = ("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
_TOOL_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.args",
    "gcp.vertex.agent.tool_call_args",
    "tool_arguments",
    "ai.toolCall.args",
    "input.value",
)
_TOOL_RESULTS = (
    "gen_ai.tool.call.result",
    "gcp.vertex.agent.tool_response",
    "tool_response",
    "ai.toolCall.result",
    "gen_ai.output",
    "output.value",
)
_SESSIONS = ("gen_ai.conversation.id", "session.id", "gcp.vertex.agent.session_id")
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def model_call(attributes: Json, events: list[tuple[str, Json]]) -> LoggedModelCall | None:
    """The span's model call. None for any other kind of span, and for one whose content was not recorded."""
    kind = first_of(attributes, "openinference.span.kind", "gen_ai.operation.name")
    if kind in ("AGENT", "CHAIN", "invoke_agent", "create_agent", "invoke_workflow"):
        return None
    for _, fields in events:  # some libraries put the same attributes on an event
        attributes = fields | attributes
    given = _first_present(attributes, _MESSAGES)
    reply = _first_present(attributes, _REPLIES)
    if kind == "LLM":
        given = given or attributes.get("input.value")
        reply = reply or attributes.get("output.value")
    given = given or [{"role": _MESSAGE_EVENTS[name]} | _body(one) for name, one in events if name in _MESSAGE_EVENTS]
    reply = reply or [_body(fields) for name, fields in events if name == "gen_ai.choice"]
    said = events_in(reply, "assistant")
    if not said and reply and attributes.get("gen_ai.output.type") == "json":
        said = [Said("assistant", as_text(reply))]
    return LoggedModelCall(*without_scaffolding(events_in(given, "user"), said)) if said else None


def tool_call(attributes: Json) -> LoggedCall | None:
    """The span's tool call with its result. None for any other kind of span, and if neither was recorded."""
    name = first_of(attributes, *_TOOL_NAMES)
    if not name or str(name).startswith("(merged"):  # ADK's span for parallel calls, which each have their own too
        return None
    args = decode_or_keep(first_of(attributes, *_TOOL_ARGUMENTS))
    result = decode_or_keep(first_of(attributes, *_TOOL_RESULTS))
    if args is None and result is None:
        return None
    if args is None:
        args = {}
    elif not isinstance(args, dict):
        args = {"input": args}
    call_id = str(first_of(attributes, *_TOOL_IDS) or "")
    message = as_plain_message(result)
    if isinstance(message, dict) and message.get("role") == "tool":  # LangChain logs the message around the result
        for event in events_in(message, "tool"):
            if isinstance(event, ToolResult):
                call_id, result = call_id or event.id, event.result
    return LoggedCall(str(name), args, call_id, result, is_answered=True)


def is_a_check(attributes: Json) -> bool:
    """Whether the span is a guardrail or an evaluator, which looks at the conversation and takes no part in it."""
    return attributes.get("openinference.span.kind") in ("GUARDRAIL", "EVALUATOR")


def tools_described(attributes: Json) -> dict[str, Json]:
    """The description and parameters of each tool that the span describes, by the tool's name."""
    offered = _first_present(attributes, ("gen_ai.tool.definitions", "llm.request.functions"))
    listed = objects_in(decode_or_keep(_first_present(attributes, ("llm.tools",))))
    schemas = [decode_or_keep(one["tool"]["json_schema"]) if "tool" in one else one for one in listed]
    found = tools_in(offered) | tools_in(schemas)
    if description := first_of(attributes, "gen_ai.tool.description", "tool.description"):
        found[str(first_of(attributes, *_TOOL_NAMES))] = {"description": str(description)}
    return found


def input_of(attributes: Json) -> Any:
    return first_of(attributes, "input.value", "gen_ai.input.messages")


def output_of(attributes: Json) -> Any:
    return first_of(attributes, "output.value", "gen_ai.output.messages")


def session_of(attributes: Json) -> str:
    return str(first_of(attributes, *_SESSIONS) or "")


def _first_present(attributes: Json, names: tuple[str, ...]) -> Any:
    for name in names:
        if attributes.get(name) not in (None, "", "{}"):
            return attributes[name]
        below = {key.removeprefix(f"{name}."): value for key, value in attributes.items() if key.startswith(f"{name}.")}
        items = _unflattened(below)
        if isinstance(items, list):
            return items
    return None


def _unflattened(flat: Json) -> Any:
    """Rebuild lists and objects from keys such as `0.role`. Indices are sorted as numbers."""
    groups: dict[str, Json] = {}
    for key, value in flat.items():
        first, _, rest = key.partition(".")
        groups.setdefault(first, {})[rest] = value
    nested = {name: group[""] if "" in group else _unflattened(group) for name, group in groups.items()}
    numbers = sorted(filter(str.isdigit, nested), key=int)
    return [nested[number] for number in numbers] if numbers else nested


def _body(fields: Json) -> Json:
    """An event's content, which is either its attributes or JSON in one of them."""
    body = decode_or_keep(first_of(fields, "gen_ai.event.content", "body"))
    if isinstance(body, dict):
        return body
    return {name: value if name == "content" else decode_or_keep(value) for name, value in fields.items()}
