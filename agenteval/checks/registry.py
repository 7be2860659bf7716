"""Every check. The task schema, its JSON Schema, the names that label rules may use and scoring all come from here."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import create_model

from agenteval.checks.check import Check, Checked, Needs
from agenteval.documents.schema import Schema

# In the order of their keys in a task. Each is named as module.Class, so that a new one takes no import line.
_CLASSES = [
    "state.Expected",
    "answer.MustContain",
    "answer.MustNotContain",
    "answer.MustMatch",
    "reviewers.Rubric",
    "trajectory.MaxSteps",
    "trajectory.MaxTokens",
    "trajectory.RequiredTools",
    "trajectory.ForbiddenTools",
    "trajectory.Order",
    "trajectory.MaxCalls",
    "trajectory.MaxRetries",
    "trajectory.Calls",
    "trajectory.StepLimit",
    "trajectory.Timeout",
    "trajectory.Crash",
    "reviewers.Scorers",
    "reviewers.Human",
]
CHECKS: list[Check[Any]] = [resolve_name(f"agenteval.checks.{name.replace('.', ':')}")() for name in _CLASSES]


def _schema(name: str, fields: dict[str, Any]) -> type[Schema]:
    return create_model(name, __base__=Schema, __module__=__name__, **fields)


def _evaluation_fields(trajectory: type[Schema]) -> dict[str, Any]:
    """`trajectory` stands where its first check does."""
    fields: dict[str, Any] = {}
    for check in CHECKS:
        if check.section == "evaluation":
            fields[check.key] = (check.shape, check.default)
        elif check.section == "trajectory":
            fields["trajectory"] = (trajectory, trajectory())
    return fields


if TYPE_CHECKING:  # a type checker cannot know the fields
    TrajectoryChecks = Any
    Evaluation = Any
else:
    TrajectoryChecks = _schema(
        "TrajectoryChecks",
        {check.key: (check.shape, check.default) for check in CHECKS if check.section == "trajectory"},
    )
    Evaluation = _schema("Evaluation", _evaluation_fields(TrajectoryChecks))


class Stated(NamedTuple):
    """A check, with the value that a task gives it for one turn or, under None, for the whole trial."""

    check: Check[Any]
    turn: int | None
    wanted: Any


def checks_of(task: Checked, needs: Needs | None = None) -> Iterator[Stated]:
    for check in CHECKS:
        if needs is None or check.needs is needs:
            for turn, wanted in check.stated(task):
                yield Stated(check, turn, wanted)


def needing_sight(task: Checked) -> dict[str, str]:
    """The task's checks that a trace which shows nothing would pass, each with what it needs to see."""
    return {check.name: check.must_see for check in CHECKS if check.must_see and any(check.stated(task))}
