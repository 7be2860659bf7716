"""Reads messages in any provider's or framework's format as one list of events, and groups events into turns."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from agenteval.commands.importers.conversation import LoggedCall, LoggedFile, LoggedTurn
from agenteval.core.jsondata import Json, decode_or_keep, leaves, objects_in
from agenteval.core.trace.attachments import attachments_in, links_in

QUESTION_KEYS = ("input", "question", "query", "message", "prompt")
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool", "developer": "system"}
_TEXTS = (None, "text", "input_text", "output_text", "refusal")
_CALLS = ("tool_call", "tool-call", "tool_use", "function_call", "custom_tool_call")
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "function_call_output", "custom_tool_call_output")
_CALL_IDS = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "id")
_NAMES = ("name", "toolName", "tool.name")
_LANGCHAIN_CLASS = re.compile(r"(Human|AI|System|Tool|Function)Message(?:Chunk)?")
# Agno's tracer logs each message as Python prints it.
_PRINTED_MESSAGE = re.compile(
    r"""role='(\w+)' content=(None|'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+") name=\S+ tool_call_id=(None|'[\w-]*')"""
)


class Said(NamedTuple):
    """The text of one message, the role that sent it, and the files that a user attached to it."""

    role: str
    text: str
    files: tuple[LoggedFile, ...] = ()


class ToolResult(NamedTuple):
    """A tool's result. The call's id and the tool's name are empty where the log lacks them."""

    id: str
    tool: str
    result: Any


MessageEvent = Said | LoggedCall | ToolResult


def first_of(fields: Json, *names: str) -> Any:
    """The value of the first of these fields that is present and not null."""
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or value.get("type") in (*_CALLS, *_RESULTS, "reasoning"))


def events_in(value: Any, role: str) -> list[MessageEvent]:
    """The events in a text, a message, a list of messages, or a whole request or reply.

    `role` is used for any text or message that names no role of its own.
    """
    value = as_plain_message(decode_or_keep(value))
    if isinstance(value, list):
        return [event for item in value for event in events_in(item, role)]
    if not isinstance(value, dict):
        return [Said(role, value)] if isinstance(value, str) and value.strip() else []
    if not is_message(value):
        wrappers = ("messages", "contents", "choices", "candidates", "generations", "message", "kwargs")
        wrappers_of_text = ("output", "input", "prompt", "prompts")
        is_content = any(key in value for key in (*_NAMES, "parts"))
        inner = first_of(value, *wrappers, *wrappers_of_text)
        if inner and not is_content:
            return events_in(inner, role)
        if is_message(value.get("content")):
            return events_in(value["content"], role)
    return list(_of_message(value, role))


def as_plain_message(value: Any) -> Any:
    """A message that LangChain or Agno has serialised, as an object with a role. Anything else is returned as it is."""
    if isinstance(value, str) and (printed := _PRINTED_MESSAGE.match(value)):
        with suppress(SyntaxError, ValueError):
            content, call_id = map(ast.literal_eval, printed.group(2, 3))
            return {"role": printed[1], "content": content, "tool_call_id": call_id}
    if isinstance(value, list) and len(value) == 2 and value[0] in ("user", "human", "assistant", "ai", "system"):
        return {"role": value[0], "content": value[1]}
    if not isinstance(value, dict) or "role" in value:
        return value
    path, fields = value.get("id"), first_of(value, "kwargs", "data")
    if isinstance(fields, dict) and path and isinstance(path, list):
        named = _LANGCHAIN_CLASS.fullmatch(str(path[-1]))
        return fields | {"role": named[1].lower()} if named else value
    if value.get("type") in ("human", "ai", "system", "tool"):
        return (fields if isinstance(fields, dict) else value) | {"role": value["type"]}
    return value


def _of_message(message: Json, usual_role: str) -> Iterator[MessageEvent]:
    named = message.get("role")
    if not named and message.get("type") in (*_ROLES, "tool", "system"):  # LangChain gives the role as `type`
        named = message["type"]
    role = _ROLES.get(str(named), str(named or usual_role))
    if not named and (event := _call_or_result(message)):
        yield event
        return
    content = first_of(message, "content", "parts", "contents", "text")
    parts = [part.get("message_content", part) for part in objects_in(content)]
    events = list(filter(None, map(_call_or_result, parts)))
    if role == "tool" and not events:
        yield ToolResult(str(first_of(message, *_CALL_IDS) or ""), str(message.get("name") or ""), _result(content))
        return
    text = content if isinstance(content, str) else _text(parts)
    files = _files(message, parts) if role == "user" else ()
    if text or (role == "user" and not events):
        yield Said(role, text, files)
    yield from events
    calls = message.get("tool_calls") or message.get("toolCalls")
    if not calls and isinstance(message.get("additional_kwargs"), dict):
        calls = message["additional_kwargs"].get("tool_calls")
    for call in objects_in(calls or [message.get("function_call")]):
        call = call.get("tool_call", call)
        yield _call(call | call.get("function", {}))


def _call_or_result(part: Json) -> MessageEvent | None:
    """The tool call or tool result that this part of a message holds, if any."""
    if inner := first_of(part, "function_call", "functionCall", "toolUse"):
        return _call(inner)
    result = first_of(part, "function_response", "functionResponse", "toolResult")
    if result or part.get("type") in _RESULTS:
        result = result or part
        given = _result(first_of(result, "response", "result", "output", "content"))
        failed = result.get("is_error") and not (isinstance(given, dict) and given.get("error"))
        name = str(first_of(result, *_NAMES) or "")
        return ToolResult(str(first_of(result, *_CALL_IDS) or ""), name, {"error": given} if failed else given)
    return _call(part) if part.get("type") in _CALLS or "toolName" in part or "tool.name" in part else None


def _call(fields: Json) -> LoggedCall:
    args = decode_or_keep(first_of(fields, "arguments", "args", "input", "tool.args") or {})
    return LoggedCall(str(first_of(fields, *_NAMES) or ""), args, str(first_of(fields, *_CALL_IDS) or ""))


def _text(parts: Iterable[Json]) -> str:
    """The text of a message's parts, without the model's reasoning."""
    texts = []
    for part in parts:
        text = first_of(part, "text", "content", "refusal")
        if isinstance(text, str) and part.get("type") in _TEXTS and not part.get("thought"):
            texts.append(text)
    return "".join(texts)


def _files(message: Json, parts: list[Json]) -> tuple[LoggedFile, ...]:
    """The files beside a message's text. Ollama has its pictures in a field of the message."""
    attached = [part for part in parts if not _text([part]) and not _call_or_result(part)]
    stored = [text for _, text in leaves(attached) if isinstance(text, str) and text.startswith("@@@langfuseMedia:")]
    return (*attachments_in([attached, message.get("images")]), *dict.fromkeys([*links_in(attached), *stored]))


def _result(content: Any) -> Any:
    if isinstance(content, list) and content and all(isinstance(p, dict) and "text" in p for p in content):
        content = _text(content)
    return decode_or_keep(content)


def attach_result(calls: Iterable[LoggedCall], answer: ToolResult) -> bool:
    """Give a result to the first unanswered call that it matches, and say whether there was one.

    Ids may repeat. Where either side has no id, the tool's name is compared instead.
    """
    for call in calls:
        same = call.id == answer.id if call.id and answer.id else answer.tool in ("", call.tool)
        if same and not call.is_answered:
            call.result, call.is_answered = answer.result, True
            return True
    return False


def turns_of(events: Iterable[MessageEvent]) -> list[LoggedTurn]:
    """Each user message that got a reply, with the calls and the answer that followed."""
    turns: list[LoggedTurn] = []
    for event in events:
        if isinstance(event, Said) and event.role == "user":
            if not turns or turns[-1].has_reply:
                turns.append(LoggedTurn(""))
            turns[-1].message = f"{turns[-1].message}\n\n{event.text}".strip()
            turns[-1].files += event.files
        elif turns and not (isinstance(event, Said) and event.role != "assistant"):
            turn = turns[-1]
            turn.has_reply = True
            if isinstance(event, Said):
                turn.answer = event.text
            elif isinstance(event, LoggedCall):
                turn.calls.append(event)
                turn.answer = ""  # text before a tool call is not the final answer
            else:
                attach_result(turn.calls, event)
    return [turn for turn in turns if turn.has_reply]


def tools_in(schemas: Any) -> dict[str, Json]:
    """Each tool's description and parameters by its name, from a request's list of tools in any format."""
    found = {}
    for tool in objects_in(decode_or_keep(schemas)):
        about = tool["function"] if isinstance(tool.get("function"), dict) else tool
        parameters = decode_or_keep(first_of(about, "parameters", "input_schema", "inputSchema"))
        known = {"description": about.get("description"), "parameters": isinstance(parameters, dict) and parameters}
        found[str(about.get("name"))] = {key: value for key, value in known.items() if value}
    return found
