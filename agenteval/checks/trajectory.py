"""Checks on how the agent got there. Each one that fails is a violation."""

from collections.abc import Iterator

from agenteval.checks.check import CannotScore, Check, show
from agenteval.jsondata import same
from agenteval.library.task import TrajectoryChecks
from agenteval.trace.records import Step, Trace


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def _retries(calls: list[Step]) -> list[Step]:
    """Calls to a tool whose previous call failed."""
    failed: dict[str, bool] = {}
    retries = []
    for call in calls:
        if failed.get(call["tool"]):
            retries.append(call)
        failed[call["tool"]] = not call["success"]
    return retries


def trajectory_checks(limits: TrajectoryChecks, trace: Trace) -> Iterator[Check]:
    calls, answered_at = trace.calls, trace.last_answer["step_index"]

    def to(tool: str) -> list[Step]:
        return [call for call in calls if call["tool"] == tool]

    def first_past(limit: int, counted: list[Step]) -> int | None:
        return counted[limit]["step_index"] if len(counted) > limit else None

    if (limit := limits.max_steps) is not None:
        yield Check(
            "max_steps", len(calls) <= limit, f"{len(calls)} tool calls (limit {limit})", first_past(limit, calls)
        )
    if (limit := limits.max_tokens) is not None:
        if trace.tokens is None:
            raise CannotScore("`max_tokens` cannot be checked, because the model reported no usage. Remove the check.")
        yield Check("max_tokens", trace.tokens <= limit, f"{trace.tokens} tokens (limit {limit})", answered_at)
    for tool in limits.required_tools:
        yield Check("required_tools", bool(to(tool)), f"{tool} was never called", answered_at, tool)
    for tool in limits.forbidden_tools:
        yield Check("forbidden_tools", not to(tool), f"{tool} was called (forbidden)", first_past(0, to(tool)), tool)
    if limits.order:
        yield _order(limits.order, calls, answered_at)
    for tool, limit in limits.max_calls.items():
        ran = [call for call in to(tool) if call["status"] != "fault"]
        message = f"{tool} called {_times(len(ran))} (limit {limit})"
        yield Check("max_calls", len(ran) <= limit, message, first_past(limit, ran), tool)
    if (limit := limits.max_retries) is not None:
        retries = _retries(calls)
        message = f"retried {_times(len(retries))} (limit {limit})"
        yield Check("max_retries", len(retries) <= limit, message, first_past(limit, retries))
    for wanted in limits.calls:
        made = to(wanted.tool)
        passed = any(not wanted.args or same(call["args"], wanted.args, extra_keys=True) for call in made)
        seen = f"called with {show(made[-1]['args'])}" if made else "was never called"
        step = made[-1]["step_index"] if made else answered_at
        yield Check("calls", passed, f"{wanted.tool} {seen}, expected {show(wanted.args)}", step, wanted.tool)


def _order(order: list[str], calls: list[Step], answered_at: int | None) -> Check:
    remaining = iter(calls)
    for position, tool in enumerate(order):
        if not any(call["tool"] == tool for call in remaining):
            early = next((call["step_index"] for call in calls if call["tool"] == tool), answered_at)
            where = f"after {order[position - 1]}" if position else "at all"
            return Check("order", False, f"{tool} was not called {where} (order: {', '.join(order)})", early, tool)
    return Check("order", True, "")
