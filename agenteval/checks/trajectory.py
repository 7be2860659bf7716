"""Checks on how the agent got there, and on how the trial ended. Each one that fails is a violation."""

from collections.abc import Iterator

from agenteval.checks.check import CannotScore, Check, Checked, Evidence, Label, Needs, Result, Step, Wanted, show
from agenteval.checks.labels import FAILED_CALLS, INVENTED_TOOL, MALFORMED_CALL, REJECTED_ARGUMENTS
from agenteval.documents.schema import Count, DataMap, Schema, Text, Texts
from agenteval.jsondata import same

WRONG_TOOL = Label(
    "wrong-tool", ["TOOL_SELECTION_ERROR"], "Say in the tool's description when to use it, and when not to."
)
OVER_BUDGET = Label("over-budget", ["EFFICIENCY_ERROR"]).suggesting(
    "Look for calls whose results were never used, and say in the prompt when to stop."
)
GOING_IN_CIRCLES = Label("going-in-circles", ["STATE_TRACKING_ERROR"], has=["duplicate_call"])


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def _at_most(limit: int, counted: list[Step], message: str, tool: str | None = None) -> Result:
    """It points at the first call past the limit."""
    if len(counted) <= limit:
        return Result(True, "")
    return Result(False, message, counted[limit]["step_index"], tool)


class TrajectoryCheck(Check[Wanted]):
    section = "trajectory"
    needs = Needs.TRAJECTORY


class MaxSteps(TrajectoryCheck[int]):
    key, shape = "max_steps", Count | None
    must_see = "tool_calls"
    labels = (OVER_BUDGET, GOING_IN_CIRCLES)

    def results(self, wanted: int, seen: Evidence) -> Iterator[Result]:
        yield _at_most(wanted, seen.calls, f"{len(seen.calls)} tool calls (limit {wanted})")


class MaxTokens(TrajectoryCheck[int]):
    key, shape = "max_tokens", Count | None
    must_see = "tokens"
    labels = (OVER_BUDGET, GOING_IN_CIRCLES)

    def results(self, wanted: int, seen: Evidence) -> Iterator[Result]:
        if seen.tokens is None:
            raise CannotScore("`max_tokens` cannot be checked, because the model reported no usage. Remove the check.")
        yield Result(seen.tokens <= wanted, f"{seen.tokens} tokens (limit {wanted})", seen.answered_at)


class RequiredTools(TrajectoryCheck[Texts]):
    key, shape, default = "required_tools", Texts, []
    labels = (*FAILED_CALLS, WRONG_TOOL)

    def results(self, wanted: Texts, seen: Evidence) -> Iterator[Result]:
        for tool in wanted:
            yield Result(bool(seen.calls_to(tool)), f"{tool} was never called", seen.answered_at, tool)


class ForbiddenTools(TrajectoryCheck[Texts]):
    key, shape, default = "forbidden_tools", Texts, []
    must_see = "tool_calls"
    labels = (WRONG_TOOL,)

    def results(self, wanted: Texts, seen: Evidence) -> Iterator[Result]:
        for tool in wanted:
            yield _at_most(0, seen.calls_to(tool), f"{tool} was called (forbidden)", tool)


class Order(TrajectoryCheck[Texts]):
    key, shape, default = "order", Texts, []
    labels = (
        *FAILED_CALLS,
        Label("wrong-order", ["PLANNING_ERROR"], "State in the prompt which step must come first, and why."),
    )

    def results(self, wanted: Texts, seen: Evidence) -> list[Result]:
        remaining = iter(seen.calls)
        for position, tool in enumerate(wanted):
            if not any(call["tool"] == tool for call in remaining):
                early = next((call["step_index"] for call in seen.calls_to(tool)), seen.answered_at)
                where = f"after {wanted[position - 1]}" if position else "at all"
                return [Result(False, f"{tool} was not called {where} (order: {', '.join(wanted)})", early, tool)]
        return [Result(True, "")]


class MaxCalls(TrajectoryCheck[dict[str, int]]):
    key, shape, default = "max_calls", dict[str, Count], {}
    must_see = "tool_calls"
    labels = (
        Label("too-many-calls", ["PLANNING_ERROR"]).suggesting(
            "Say in the prompt how often this tool may be used, and when the job is done."
        ),
        Label("action-repeated", ["STATE_TRACKING_ERROR"], has=["tool_changed_state"]),
    )

    def results(self, wanted: dict[str, int], seen: Evidence) -> Iterator[Result]:
        for tool, limit in wanted.items():
            ran = [call for call in seen.calls_to(tool) if call["status"] != "fault"]
            yield _at_most(limit, ran, f"{tool} called {_times(len(ran))} (limit {limit})", tool)


class MaxRetries(TrajectoryCheck[int]):
    key, shape = "max_retries", Count | None
    must_see = "tool_calls"
    labels = (
        Label("too-many-retries", ["RECOVERY_ERROR"], "Say how often to retry, and what to tell the user afterwards."),
    )

    def results(self, wanted: int, seen: Evidence) -> Iterator[Result]:
        last_failed: dict[str, bool] = {}
        retries = []
        for call in seen.calls:
            if last_failed.get(call["tool"]):
                retries.append(call)
            last_failed[call["tool"]] = not call["success"]
        yield _at_most(wanted, retries, f"retried {_times(len(retries))} (limit {wanted})")


class Call(Schema):
    tool: Text
    args: DataMap = {}


class Calls(TrajectoryCheck[list[Call]]):
    key, shape, default = "calls", list[Call], []
    labels = (
        *FAILED_CALLS,
        Label("call-missing", ["TOOL_SELECTION_ERROR"], lacks=["tool_called"]).suggesting(
            "Say in the tool's description when to use it."
        ),
        Label("wrong-arguments", ["ARGUMENT_ERROR"], has=["tool_called"]).suggesting(
            "Say in the tool's description where each argument comes from."
        ),
    )

    def results(self, wanted: list[Call], seen: Evidence) -> Iterator[Result]:
        for call in wanted:
            made = seen.calls_to(call.tool)
            passed = any(not call.args or same(one["args"], call.args, extra_keys=True) for one in made)
            found = f"called with {show(made[-1]['args'])}" if made else "was never called"
            step = made[-1]["step_index"] if made else seen.answered_at
            yield Result(passed, f"{call.tool} {found}, expected {show(call.args)}", step, call.tool)


class BadOutcome(Check[None]):
    """Every task asks that its trial does not end this way. A trial that does not earns nothing by it."""

    section = None
    needs = Needs.OUTCOME
    outcome: str
    message = ""  # by default, the trial's error

    def stated(self, task: Checked) -> Iterator[tuple[None, None]]:
        yield None, None

    def results(self, wanted: None, seen: Evidence) -> Iterator[Result]:
        if seen.end["status"] == self.outcome:
            yield Result(False, self.message or seen.end.get("error") or self.outcome)


class StepLimit(BadOutcome):
    key, outcome, message = "step_limit", "max_steps_reached", "stopped at the step limit"
    labels = (MALFORMED_CALL, REJECTED_ARGUMENTS, INVENTED_TOOL, OVER_BUDGET, GOING_IN_CIRCLES)


class Timeout(BadOutcome):
    key, outcome = "timeout", "timeout"
    labels = (Label("timeout", ["TIMEOUT"], "Look for a loop or a slow step, or raise run.timeout."), GOING_IN_CIRCLES)


class Crash(BadOutcome):
    key, outcome = "crash", "crashed"
    labels = (Label("crash", ["CRASH"], "Read the error at the end of the trace."),)
