"""Reads Google ADK's evalsets, and its older test files that list a `query` for each turn.

Expected tools are required, and canned where their results are given. The final response is the `solution`'s answer.
Rubrics, session state and simulated users are skipped.
"""

from collections.abc import Iterator
from typing import Any

from agenteval.commands.importers.conversation import LoggedCall, LoggedConversation, LoggedTurn, Skipped
from agenteval.commands.importers.messages import MessageEvent, Said, ToolResult, attach_result, events_in
from agenteval.commands.importers.spans import DAMAGE, damaged
from agenteval.core.jsondata import Json, camel_or_snake, objects_in


def _is_old_turn(value: Json) -> bool:
    return "query" in value and "expected_tool_use" in value


def recognises(value: Json) -> bool:
    is_case = camel_or_snake(value, "evalId") is not None and "messages" not in value and "conversation" in value
    old_turns = [value, *objects_in(value.get("data"))]
    return camel_or_snake(value, "evalCases") is not None or is_case or any(map(_is_old_turn, old_turns))


def read(objects: list[Json], source: str) -> Iterator[LoggedConversation | Skipped]:
    if any(map(_is_old_turn, objects)):
        objects = [{"data": objects}]
    cases = [case for value in objects for case in objects_in(camel_or_snake(value, "evalCases")) or [value]]
    for number, case in enumerate(cases, 1):
        where = f"{source}: case {camel_or_snake(case, 'evalId') or case.get('name') or number}"
        try:
            yield _conversation(case, where)
        except DAMAGE as error:
            yield damaged(where, error)


def _conversation(case: Json, where: str) -> LoggedConversation | Skipped:
    if camel_or_snake(case, "conversationScenario"):
        return Skipped(where, "is a plan for a simulated user, and has no fixed messages")
    invocations = case.get("conversation") or []
    turns = [*map(_turn, invocations), *map(_old_turn, case.get("data") or [])]
    if not turns or not all(turn.message or turn.files for turn in turns):
        return Skipped(where, "has a turn with no `user_content`" if turns else "has no `conversation`")
    session = camel_or_snake(case, "sessionInput") or case.get("initial_session") or {}
    unread = {
        "its session's initial state": session.get("state"),
        "its session's earlier events": session.get("events"),
        "the check of its final session state": camel_or_snake(case, "finalSessionState"),
        "its rubrics": any(one.get("rubrics") for one in (case, *invocations)),
    }
    return LoggedConversation(where, turns, left_out=[what for what, present in unread.items() if present])


def _said(content: Any, role: str) -> list[Said]:
    return [event for event in events_in((content or {}) | {"role": role}, role) if isinstance(event, Said)]


def _turn(invocation: Json) -> LoggedTurn:
    asked = _said(camel_or_snake(invocation, "userContent"), "user")
    turn = LoggedTurn("".join(one.text for one in asked), files=[file for one in asked for file in one.files])
    turn.answer = "".join(one.text for one in _said(camel_or_snake(invocation, "finalResponse"), "assistant"))
    for event in _steps(camel_or_snake(invocation, "intermediateData") or {}):
        if isinstance(event, LoggedCall):
            event.is_expected = True
            turn.calls.append(event)
        elif isinstance(event, ToolResult):
            attach_result(turn.calls, event)
    return turn


def _steps(between: Json) -> list[MessageEvent]:
    """The calls and their results, which are either in two lists or in the events of the run."""
    parts = [{"function_call": call} for call in camel_or_snake(between, "toolUses") or []]
    parts += [{"function_response": result} for result in camel_or_snake(between, "toolResponses") or []]
    for event in camel_or_snake(between, "invocationEvents") or []:
        parts += (event.get("content") or {}).get("parts") or []
    return events_in({"role": "assistant", "parts": parts}, "assistant")


def _old_turn(turn: Json) -> LoggedTurn:
    calls = [
        LoggedCall(use["tool_name"], use.get("tool_input") or {}, is_expected=True)
        for use in turn.get("expected_tool_use") or []
    ]
    return LoggedTurn(turn["query"].strip(), calls, (turn.get("reference") or "").strip())
