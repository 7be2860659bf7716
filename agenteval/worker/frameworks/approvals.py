"""Turns a user's message into the decisions that LangChain's HumanInTheLoopMiddleware waits for."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from ..results import WrongEntry, field_of

_APPROVES = re.compile(r"\W*(yes|ok|okay|sure|approved?|confirm(ed)?|go ahead)\b", re.IGNORECASE)


def answer_interrupt(interrupt: Any, message: str) -> tuple[Any, list[dict[str, Any]]]:
    """The value that resumes a LangGraph interrupt, and the tool calls that it settles without running them."""
    asked = interrupt.value
    if field_of(asked, "action_requests") and field_of(asked, "review_configs"):  # one for all of a reply's calls
        allowed = {one["action_name"]: one["allowed_decisions"] for one in asked["review_configs"]}
        calls = asked["action_requests"]
        decisions = [_decision(call["name"], allowed[call["name"]], message) for call in calls]
        return {"decisions": decisions}, _not_run(calls, decisions)
    if field_of(asked, "type") == "tool_approval" and (schema := getattr(interrupt, "response_schema", None)):
        decision = _decision(asked["name"], _decisions_in(schema), message)
        return decision, _not_run([asked], [decision])
    return message, []


def _decisions_in(schema: dict[str, Any]) -> list[str]:
    """The decisions that a JSON schema allows. It describes one itself, or defines several."""
    shapes = [schema, *schema.get("$defs", {}).values()]
    return [shape.get("properties", {}).get("type", {}).get("const") for shape in shapes]


def _decision(tool: str, allowed: Collection[str], message: str) -> dict[str, str]:
    if "approve" in allowed and _APPROVES.match(message):
        return {"type": "approve"}
    for kind in ("reject", "respond"):
        if kind in allowed:
            return {"type": kind, "message": message}
    raise WrongEntry(
        "python",
        f"the agent waits for a decision on `{tool}`, which cannot be rejected, and the next message does not approve "
        'it. Begin that message with "yes", or name a function that runs the agent and decides.',
    )


def _not_run(calls: list[dict[str, Any]], decisions: list[dict[str, str]]) -> list[dict[str, Any]]:
    settled = []
    for call, decision in zip(calls, decisions):
        if decision["type"] != "approve":
            status = "error" if decision["type"] == "reject" else "success"
            settled.append(
                {"name": call["name"], "arguments": call["args"], "output": decision["message"], "status": status}
            )
    return settled
