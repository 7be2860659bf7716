"""The `scoring` and `labels` sections of the config."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator

from agenteval.suite.checks.labels import FEATURES
from agenteval.suite.checks.registry import CHECKS
from agenteval.suite.config.models import JudgeModel, OwnModel
from agenteval.suite.documents.schema import (
    Schema,
    Share,
    Text,
    Texts,
    as_list,
)


class Scoring(Schema):
    """How checks combine into a score, and which models play the judge, the user and the writer."""

    combine: Literal["penalty", "weighted"] = "penalty"
    """How a trial's result and its `trajectory` checks make its score: by `penalty`, or by `result_weight`."""
    penalty: Share = 0.1
    """Under `penalty`, what each failed `trajectory` check takes off the result."""
    result_weight: Share = 0.7
    """Under `weighted`, the result's share of the score. The rest is the share of `trajectory` checks that pass."""
    judge_weight: Share = 0.7
    """The rubric's share of the result, in a task that has other checks too."""
    judge_pass: Share | None = None
    """The least that a rubric's weighted score, from 0 to 1, must be to pass. By default each entry needs 3 of 5."""
    judge: JudgeModel | None = None
    """The [LLM judge](../guides/judge.md). `--model` never changes it."""
    user: OwnModel | None = None
    """The model that plays the user in a conversation. It has the keys of `judge`, less `examples`."""
    writer: OwnModel | None = None
    """The model that proposes tasks for `--draft`, with the same keys. By default, the judge's."""


if TYPE_CHECKING:
    CheckKind = str
    Feature = str
else:
    CheckKind = Literal[*(check.name for check in CHECKS)]
    Feature = Literal[*FEATURES]


class LabelRule(Schema):
    """A rule that gives a label to the failures that match it."""

    name: Text
    """A built-in rule of the same name is replaced, or turned off if this one has no `labels`."""
    check: Annotated[list[CheckKind], BeforeValidator(as_list)] = []
    """The failed checks that it applies to: a check's key, or `scorer`, `judge`, `silence`, `step_limit`, `timeout` or
    `crash`.
    """
    tool: Texts = []
    """The tools that the failed check must be about."""
    has: Annotated[list[Feature], BeforeValidator(as_list)] = []
    """Features that the trace must have, such as `tool_changed_state`."""
    lacks: Annotated[list[Feature], BeforeValidator(as_list)] = []
    """Features that it must not have."""
    labels: Texts = []
    """The labels to give the failure, such as `MONEY_LOST`."""
    suggestion: str = ""
    """The advice to show. The first rule that matches gives it, and yours come first."""
