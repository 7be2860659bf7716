"""The `gate` and `hook` sections of the config: what blocks a diff, and a push."""

from typing import Annotated, Literal

from pydantic import Field

from agenteval.suite.documents.schema import (
    Amount,
    NonNegative,
    Schema,
    Seconds,
    Share,
    Texts,
)


class MaxIncrease(Schema):
    """How far mean usage may rise before a diff blocks, as a fraction of base's."""

    tokens: Amount | None = None
    steps: Amount | None = None
    latency: Amount | None = None
    cost: Amount | None = None


class MetricLimits(Schema):
    """The least that one metric may be, and how far it may fall in a diff."""

    min: Share | None = None
    max_drop: Share | None = None  # by default gate.min_delta


class Gate(Schema):
    """The rules that decide whether a diff blocks."""

    method: Literal["evidence", "delta"] = "evidence"
    alpha: Annotated[float, Field(gt=0, le=0.5)] = 0.05
    min_delta: Share = 0.05
    margin: Annotated[float, Field(ge=0, lt=1)] | None = None  # what "no worse" allows; by default min_delta
    threshold: Share | None = None
    min_pass_rate: Share | None = None
    max_increase: MaxIncrease = MaxIncrease()
    metrics: dict[str, MetricLimits] = {}
    require_reach: bool = False

    @property
    def margin_or_default(self) -> float:
        return self.min_delta if self.margin is None else self.margin


class Hook(Schema):
    """What the git hook runs, and when it blocks."""

    quick: bool = False
    sets: Texts = []
    tags: Texts = []
    max_seconds: Seconds | None = None
    max_calls: NonNegative | None = None
    on_incomplete: Literal["warn", "block"] = "warn"
