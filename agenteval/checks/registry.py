"""Every check. The task schema, its JSON Schema, the names that label rules may use and scoring all come from here."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from pydantic import create_model

from agenteval.checks.check import Check, Checked, Needs
from agenteval.documents.schema import Schema

# In the order of their keys in a task. Each is named as module.Class, so that a new one takes no import line.
_CLASSES = [
    "result.Expected",
    "result.MustContain",
    "result.MustNotContain",
    "result.MustMatch",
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


def _schema(name: str, section: str) -> type[Schema]:
    fields: dict[str, Any] = {}
    for check in CHECKS:
        if check.section == section:
            fields[check.key] = (check.shape, check.default)
        elif check.section == "trajectory" and "trajectory" not in fields:  # it stands where its first check does
            trajectory = _schema("TrajectoryChecks", "trajectory")
            fields["trajectory"] = (trajectory, trajectory())
    return create_model(name, __base__=Schema, __module__=__name__, **fields)


if TYPE_CHECKING:  # a type checker cannot know the fields
    Evaluation = Any
else:
    Evaluation = _schema("Evaluation", "evaluation")


def checks_of(task: Checked, needs: Needs | None = None) -> Iterator[tuple[Check[Any], int | None, Any]]:
    """Each check, with the value that the task gives it for one turn or, under None, for the whole trial."""
    for check in CHECKS:
        if needs is None or check.needs is needs:
            for turn, wanted in check.stated(task):
                yield check, turn, wanted


def needing_sight(task: Checked) -> dict[str, str]:
    """The task's checks that a trace which shows nothing would pass, each with what it needs to see."""
    return {check.name: check.must_see for check in CHECKS if check.must_see and any(check.stated(task))}
