"""Every check. The task schema, its JSON Schema, the names that label rules may use and scoring all come from here."""

from typing import TYPE_CHECKING, Any

from pydantic import create_model

from agenteval.suite.checks import (
    answer,
    calls,
    classification,
    json_answer,
    judged,
    people,
    promptfoo,
    retrieval,
    scorers,
    state,
    trajectory,
    workspace,
)
from agenteval.suite.checks.check import Check, Checked, Needs
from agenteval.suite.documents.schema import Schema, Text, keys_over_methods

# Raise it when a trial could earn another score from the same task. Scores of two versions are never compared.
SCORING_VERSION = 3

# In the order of their keys in a task.
_CLASSES: list[type[Check[Any]]] = [
    state.Expected,
    answer.MustContain,
    answer.MustNotContain,
    answer.MustMatch,
    answer.MustNotMatch,
    answer.NeverSays,
    answer.Equals,
    classification.ClassLabel,
    json_answer.JsonAnswer,
    retrieval.Retrieved,
    answer.Silence,
    workspace.ChangedFiles,
    workspace.RunCommands,
    judged.Reference,
    judged.Grounded,
    judged.Rubric,
    trajectory.MaxSteps,
    trajectory.MaxTokens,
    trajectory.RequiredTools,
    trajectory.ForbiddenTools,
    trajectory.Order,
    trajectory.MaxCalls,
    trajectory.MaxRetries,
    calls.Calls,
    calls.NoOtherCalls,
    calls.ForbiddenCalls,
    calls.OnlyAfter,
    trajectory.MaxSeconds,
    trajectory.MaxCost,
    trajectory.StepLimit,
    trajectory.TurnLimit,
    trajectory.Timeout,
    trajectory.Crash,
    scorers.Scorers,
    promptfoo.Promptfoo,
    people.Human,
]
CHECKS: list[Check[Any]] = [check_class() for check_class in _CLASSES]
_SILENCE = next(check for check in CHECKS if isinstance(check, answer.Silence))


def _schema(name: str, section: str) -> type[Schema]:
    """The pydantic model of one section of a task, with a field for each of its checks."""
    fields: dict[str, Any] = {}
    for check in CHECKS:
        if check.section == section:
            fields[check.key] = (check.shape, check.default)
        elif check.section == "trajectory" and "trajectory" not in fields:  # listed where its first check is
            nested = _schema("TrajectoryChecks", "trajectory")
            fields["trajectory"] = (nested, nested())
    if section == "evaluation":
        fields["prefer"] = (Text | None, None)  # It compares two trials, so it is no check and gives no score.
    with keys_over_methods():
        return create_model(name, __base__=Schema, __module__=__name__, **fields)


if TYPE_CHECKING:  # a type checker cannot know the fields
    Evaluation = Any
else:
    Evaluation = _schema("Evaluation", "evaluation")


# A check, its turn or None for the whole trial, and the task's value for it.
Stated = tuple[Check[Any], int | None, Any]


def checks_of(task: Checked) -> list[Stated]:
    """The task's checks, in the order in which they run."""
    keys: set[str] = set()
    for _, evaluation in task.evaluations():
        keys |= evaluation.model_fields_set | evaluation.trajectory.model_fields_set
    stated: list[Stated] = []
    for check in CHECKS:
        if check.section is None or check.key in keys:
            stated += [(check, turn, wanted) for turn, wanted in check.stated(task)]
    for turn, _ in task.evaluations():
        of_turn = [check for check, at, _ in stated if at == turn and check.needs is not Needs.OUTCOME]
        if of_turn and all(check.only_forbids for check in of_turn):
            stated.append((_SILENCE, turn, None))
    return sorted(stated, key=lambda one: (one[0].needs, one[1] is None, one[1]))
