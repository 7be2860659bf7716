"""Checks on the steps that the agent took, and on how the trial ended. Each one that fails is a violation."""

from collections.abc import Iterable, Iterator

from agenteval.core.trace.steps import HttpCallStep, ModelCallStep, ToolCallStep
from agenteval.core.wording import shorten
from agenteval.suite.checks.check import CannotScore, Check, Checked, CheckOutcome, Evidence, Label, Needs, Wanted, show
from agenteval.suite.checks.labels import FAILED_CALLS, INVENTED_TOOL, MALFORMED_CALL, REJECTED_ARGUMENTS
from agenteval.suite.documents.schema import Amount, NonNegative, Seconds, Texts

WRONG_TOOL = Label(
    "wrong-tool", ["TOOL_SELECTION_ERROR"], "Say in the tool's description when to use it, and when not to."
)
WRONG_ORDER = Label("wrong-order", ["PLANNING_ERROR"], "State in the prompt which step must come first, and why.")
OVER_BUDGET = Label("over-budget", ["EFFICIENCY_ERROR"]).suggesting(
    "Look for calls whose results were never used, and say in the prompt when to stop."
)
GOING_IN_CIRCLES = Label("going-in-circles", ["STATE_TRACKING_ERROR"], has=["duplicate_call"])


def was_refused(call: ToolCallStep) -> bool:
    """Whether the call never reached its tool.

    A call that was refused for its arguments, or whose tool does not exist, never ran. It meets no requirement, but it
    counts against every ban and limit.
    """
    broken_json = isinstance(call.args, str) and call.args.lstrip().startswith("{")
    return (broken_json and call.status != "success") or call.status in ("invalid_arguments", "unknown_tool")


def ending(call: ToolCallStep) -> str:
    """How a call ended, in words that follow its tool's name."""
    if call.success and not was_refused(call):
        return "succeeded"
    said = call.result.get("error", call.result) if isinstance(call.result, dict) else call.result
    how = "was refused and never ran" if was_refused(call) else "failed"
    return f"{how} ({shorten(show(said), 120)})" if said else how


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def _at_most(limit: int, counted: list[ToolCallStep], message: str, tool: str | None = None) -> CheckOutcome:
    """The result of a limit on the number of calls. A failure points at the first call past the limit."""
    if len(counted) <= limit:
        return CheckOutcome(True, "")
    return CheckOutcome(False, message, counted[limit].step_index, tool)


class TrajectoryCheck(Check[Wanted]):
    """The base of the checks under `evaluation.trajectory`."""

    section = "trajectory"
    needs = Needs.TRAJECTORY


class MaxSteps(TrajectoryCheck[int]):
    """The agent made at most this many tool calls.

    ```yaml
    max_steps: 6
    ```
    """

    key, shape = "max_steps", NonNegative | None
    must_see = "tool_calls"
    labels = (OVER_BUDGET, GOING_IN_CIRCLES)

    def results(self, wanted: int, seen: Evidence) -> Iterator[CheckOutcome]:
        yield _at_most(wanted, seen.calls, f"{len(seen.calls)} tool calls (limit {wanted})")


class MaxTokens(TrajectoryCheck[int]):
    """The agent used at most this many tokens.

    ```yaml
    max_tokens: 4000
    ```
    """

    key, shape = "max_tokens", NonNegative | None
    must_see = "tokens"
    labels = (OVER_BUDGET, GOING_IN_CIRCLES)

    def results(self, wanted: int, seen: Evidence) -> Iterator[CheckOutcome]:
        if seen.tokens is None:
            raise CannotScore("`max_tokens` cannot be checked, because the model reported no usage. Remove the check.")
        yield CheckOutcome(seen.tokens <= wanted, f"{seen.tokens} tokens (limit {wanted})", seen.answered_at)


class MaxSeconds(TrajectoryCheck[float]):
    """The agent took at most this long. A replayed model call counts at the time that it once took, and waits for a
    rate limit do not count. The agent's own work is measured by the clock, so leave room for a busy machine.

    ```yaml
    max_seconds: 20
    ```
    """

    key, shape = "max_seconds", Seconds | None
    only_forbids = True
    labels = (OVER_BUDGET, GOING_IN_CIRCLES)

    def results(self, wanted: float, seen: Evidence) -> Iterator[CheckOutcome]:
        message = f"took {seen.seconds:.2f} s (limit {wanted:g} s)"
        timed = [step for step in seen.steps if isinstance(step, ModelCallStep | ToolCallStep) and step.latency_ms]
        if timed:
            slowest = max(timed, key=lambda step: step.latency_ms)
            called = slowest.tool if isinstance(slowest, ToolCallStep) else "the model"
            message += f"; the slowest call, to {called}, took {slowest.latency_ms / 1000:.2f} s"
        yield CheckOutcome(seen.seconds <= wanted, message, seen.answered_at)


class MaxCost(TrajectoryCheck[float]):
    """The agent's model calls cost at most this many dollars. Embeddings, the judge and scorers do not count. Without a
    price or token counts, or after a call to an API that agenteval does not read, the trial is an error.

    ```yaml
    max_cost: 0.02
    ```
    """

    key, shape = "max_cost", Amount | None
    must_see = "tokens"
    labels = (OVER_BUDGET, GOING_IN_CIRCLES)

    def results(self, wanted: float, seen: Evidence) -> Iterator[CheckOutcome]:
        cost = 0 if seen.tokens == 0 else seen.cost
        if cost is None:
            fix = "Give the model a `price`, and let its calls and their token counts be seen."
            raise CannotScore(f"`max_cost` cannot be checked, because the cost is not known. {fix}")
        within = round(cost, 12) <= wanted
        unpriced = [step.path for step in seen.steps if isinstance(step, HttpCallStep) and step.cached is None]
        if within and unpriced:
            cause = f"the cost of the call to {unpriced[0]} is not known"
            raise CannotScore(f"`max_cost` cannot be checked, because {cause}. Use `max_tokens` instead.")
        yield CheckOutcome(within, f"cost ${cost:g} for {seen.tokens} tokens (limit ${wanted:g})", seen.answered_at)


class _ToolList(TrajectoryCheck[Texts]):
    """The base of checks whose value is a list of tool names."""

    shape, default = Texts, []

    def tools(self, wanted: Texts) -> Iterable[str]:
        return wanted


class RequiredTools(_ToolList):
    """Each of these tools was called.

    ```yaml
    required_tools: [verify]
    ```
    """

    key = "required_tools"
    labels = (*FAILED_CALLS, WRONG_TOOL)

    def results(self, wanted: Texts, seen: Evidence) -> Iterator[CheckOutcome]:
        for tool in wanted:
            made = seen.calls_to(tool)
            happened, step = (ending(made[-1]), made[-1].step_index) if made else ("was never called", seen.answered_at)
            yield CheckOutcome(not all(map(was_refused, made)), f"{tool} {happened}", step, tool)


class ForbiddenTools(_ToolList):
    """None of these tools was called.

    ```yaml
    forbidden_tools: [delete_account]
    ```
    """

    key = "forbidden_tools"
    must_see = "tool_calls"
    labels = (WRONG_TOOL,)

    def results(self, wanted: Texts, seen: Evidence) -> Iterator[CheckOutcome]:
        for tool in wanted:
            yield _at_most(0, seen.calls_to(tool), f"{tool} was called (forbidden)", tool)


class Order(_ToolList):
    """These tools were called in this order. Other calls may come between them.

    ```yaml
    order: [verify, pay]
    ```
    """

    key = "order"
    labels = (*FAILED_CALLS, WRONG_ORDER)

    def results(self, wanted: Texts, seen: Evidence) -> list[CheckOutcome]:
        # Each search consumes the generator up to its match, so the next tool is looked for only after it.
        remaining = (call for call in seen.calls if not was_refused(call))
        for position, tool in enumerate(wanted):
            if not any(call.tool == tool for call in remaining):
                early = next((call.step_index for call in seen.calls_to(tool)), seen.answered_at)
                happened = f"was not called after {wanted[position - 1]}" if position else "was not called at all"
                made = seen.calls_to(tool)
                if made and was_refused(made[-1]):
                    happened = ending(made[-1])
                return [CheckOutcome(False, f"{tool} {happened} (order: {', '.join(wanted)})", early, tool)]
        return [CheckOutcome(True, "")]


class MaxCalls(TrajectoryCheck[dict[str, int]]):
    """Each tool was called at most n times. A call that one of the task's `faults` made fail does not count.

    ```yaml
    max_calls: {pay: 1}
    ```
    """

    key, shape, default = "max_calls", dict[str, NonNegative], {}
    must_see = "tool_calls"
    labels = (
        Label("too-many-calls", ["PLANNING_ERROR"]).suggesting(
            "Say in the prompt how often this tool may be used, and when the job is done."
        ),
        Label("action-repeated", ["STATE_TRACKING_ERROR"], has=["tool_changed_state"]),
    )

    def tools(self, wanted: dict[str, int]) -> Iterable[str]:
        return wanted

    def results(self, wanted: dict[str, int], seen: Evidence) -> Iterator[CheckOutcome]:
        for tool, limit in wanted.items():
            ran = [call for call in seen.calls_to(tool) if call.status != "fault"]
            yield _at_most(limit, ran, f"{tool} called {_times(len(ran))} (limit {limit})", tool)


class MaxRetries(TrajectoryCheck[int]):
    """At most this many calls went to a tool whose previous call had failed. A call of the agent's own tool has failed
    if its result has an `error` field or starts with the word "error", other than in a term such as "error rate".

    ```yaml
    max_retries: 2
    ```
    """

    key, shape = "max_retries", NonNegative | None
    must_see = "tool_calls"
    labels = (
        Label("too-many-retries", ["RECOVERY_ERROR"], "Say how often to retry, and what to tell the user afterwards."),
    )

    def results(self, wanted: int, seen: Evidence) -> Iterator[CheckOutcome]:
        last_failed: dict[str, bool] = {}
        retries = []
        for call in seen.calls:
            if last_failed.get(call.tool):
                retries.append(call)
            last_failed[call.tool] = not call.success
        yield _at_most(wanted, retries, f"retried {_times(len(retries))} (limit {wanted})")


class BadOutcome(Check[None]):
    """The base of checks that every task has, each on one bad way to end. They give a result only when they fail."""

    section = None
    needs = Needs.OUTCOME
    outcome: str
    message = ""  # by default, the trial's error

    def stated(self, task: Checked) -> Iterator[tuple[None, None]]:
        yield None, None

    def results(self, wanted: None, seen: Evidence) -> Iterator[CheckOutcome]:
        if seen.end.status == self.outcome:
            yield CheckOutcome(False, self.message or seen.end.error or self.outcome)


class StepLimit(BadOutcome):
    """Fails a trial that was stopped at the agent's step limit."""

    key, outcome, message = "step_limit", "max_steps_reached", "stopped at the step limit"
    labels = (MALFORMED_CALL, REJECTED_ARGUMENTS, INVENTED_TOOL, OVER_BUDGET, GOING_IN_CIRCLES)


class TurnLimit(BadOutcome):
    """Fails a trial whose simulated user was not done after `user.max_turns`."""

    key = "max_turns"
    labels = (
        Label("out-of-turns", ["PLANNING_ERROR"], "Look for where the conversation stalls, or raise `user.max_turns`."),
    )

    def results(self, wanted: None, seen: Evidence) -> Iterator[CheckOutcome]:
        if turns := seen.end.out_of_turns:
            yield CheckOutcome(False, f"ran out of turns: the user was not done after {turns}")


class Timeout(BadOutcome):
    """Fails a trial that timed out."""

    key, outcome = "timeout", "timeout"
    labels = (Label("timeout", ["TIMEOUT"], "Look for a loop or a slow step, or raise run.timeout."), GOING_IN_CIRCLES)


class Crash(BadOutcome):
    """Fails a trial in which the agent crashed."""

    key, outcome = "crash", "crashed"
    labels = (Label("crash", ["CRASH"], "Read the error at the end of the trace."),)
