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
    penalty: Share = 0.1
    result_weight: Share = 0.7
    judge_weight: Share = 0.7
    judge_pass: Share | None = None
    judge: JudgeModel | None = None
    user: OwnModel | None = None
    writer: OwnModel | None = None  # it proposes tasks for --draft; by default the judge's model does


if TYPE_CHECKING:
    CheckKind = str
    Feature = str
else:
    CheckKind = Literal[*(check.name for check in CHECKS)]
    Feature = Literal[*FEATURES]


class LabelRule(Schema):
    """A rule that gives a label to the failures that match it."""

    name: Text
    check: Annotated[list[CheckKind], BeforeValidator(as_list)] = []
    tool: Texts = []
    has: Annotated[list[Feature], BeforeValidator(as_list)] = []
    lacks: Annotated[list[Feature], BeforeValidator(as_list)] = []
    labels: Texts = []
    suggestion: str = ""
