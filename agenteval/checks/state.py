"""The check on the final state."""

from collections.abc import Iterator
from typing import Any

from agenteval.checks.check import Check, Checked, Evidence, Label, Needs, Result, show
from agenteval.checks.labels import FAILED_CALLS
from agenteval.documents.schema import DataMap
from agenteval.jsondata import same

_MISSING = object()


def _look_up(value: Any, path: str) -> Any:
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        return _MISSING
    if path in value:
        return value[path]
    # A key may hold dots itself, as an email address does.
    inside = (_look_up(child, path[len(key) + 1 :]) for key, child in value.items() if path.startswith(f"{key}."))
    return next((found for found in inside if found is not _MISSING), _MISSING)


class Expected(Check[DataMap]):
    key, section = "expected", None  # a key of the task itself, since a turn has no final state
    needs = Needs.STATE
    labels = (
        *FAILED_CALLS,
        Label(
            "value-overwritten",
            ["STATE_TRACKING_ERROR"],
            "The agent changed this value again. Have it check what is already done before it acts.",
            has=["value_overwritten"],
        ),
        Label(
            "wrong-value",
            ["ARGUMENT_ERROR"],
            "This call wrote the wrong value. Compare its arguments with the earlier tool results.",
            has=["value_changed"],
            lacks=["value_overwritten"],
        ),
        Label(
            "refused-action",
            ["ARGUMENT_ERROR"],
            "A tool refused the call, and the agent left it there. Read the refusal.",
            has=["refused_call"],
            lacks=["value_changed"],
        ),
        Label(
            "never-acted",
            ["PLANNING_ERROR"],
            "No call changed this value. Check that the prompt tells the agent to act, and not only to advise.",
            lacks=["value_changed", "refused_call", "unrecovered_failure", "invalid_arguments"],
        ),
    )

    def stated(self, task: Checked) -> Iterator[tuple[None, DataMap]]:
        if task.expected:
            yield None, task.expected

    def results(self, wanted: DataMap, seen: Evidence) -> Iterator[Result]:
        for path, value in wanted.items():
            actual = _look_up(seen.end.get("state"), path)
            passed = value is None if actual is _MISSING else same(actual, value)
            message = f"{path} {'is not set' if actual is _MISSING else show(actual)}, expected {show(value)}"
            last = next(reversed(seen.writes_to(path)), None) or {"step_index": seen.answered_at}
            yield Result(passed, message, last["step_index"], last.get("tool"), path)
