"""The check on a trial's final state."""

from collections.abc import Iterator

from agenteval.suite.checks.check import Check, Checked, CheckOutcome, Evidence, Label, Needs
from agenteval.suite.checks.labels import FAILED_CALLS
from agenteval.suite.checks.matchers import ABSENT, Expectations, at_path, differences, listed

_ATTEMPTED = ("value_changed", "refused_call", "unrecovered_failure", "invalid_arguments")


class Expected(Check[Expectations]):
    """The state that the tools leave has these values, each at a dotted path. `null` also fits a missing value.

    ```yaml
    expected: {refund_amount: 45.00, orders.0.status: cancelled, credit: null}
    ```
    """

    key, section = "expected", None  # a key of the task itself, since a turn has no final state
    needs = Needs.STATE
    labels = (
        *FAILED_CALLS,
        Label("value-overwritten", ["STATE_TRACKING_ERROR"], has=["value_overwritten"]).suggesting(
            "The agent changed this value again. Have it check what is already done before it acts."
        ),
        Label("wrong-value", ["ARGUMENT_ERROR"], has=["value_changed"], lacks=["value_overwritten"]).suggesting(
            "This call wrote the wrong value. Compare its arguments with the earlier tool results."
        ),
        Label("refused-action", ["ARGUMENT_ERROR"], has=["refused_call"], lacks=["value_changed"]).suggesting(
            "A tool refused the call, and the agent left it there. Read the refusal."
        ),
        Label("never-acted", ["PLANNING_ERROR"], lacks=_ATTEMPTED).suggesting(
            "No call changed this value. Check that the prompt tells the agent to act, and not only to advise."
        ),
    )

    def stated(self, task: Checked) -> Iterator[tuple[None, Expectations]]:
        if task.expected:
            yield None, task.expected

    def results(self, wanted: Expectations, seen: Evidence) -> Iterator[CheckOutcome]:
        for path, value in wanted.items():
            actual = at_path(seen.end.state, path)
            wrong = [] if value is None and actual is ABSENT else list(differences(actual, value, path))
            writes = seen.writes_to(path)
            step, tool = (writes[-1].step_index, writes[-1].tool) if writes else (seen.answered_at, None)
            yield CheckOutcome(not wrong, listed(wrong), step, tool, path)
