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
    """For tokens."""
    steps: Amount | None = None
    """For tool calls."""
    latency: Amount | None = None
    """For time."""
    cost: Amount | None = None
    """For dollars."""


class MetricLimits(Schema):
    """The least that one metric may be, and how far it may fall in a diff."""

    min: Share | None = None
    """The least that the metric may be, in a run and for head in a diff."""
    max_drop: Share | None = None
    """How far it may fall, in place of `gate.min_delta`. A larger fall blocks if it repeats, even on one row."""


class Gate(Schema):
    """The rules that decide whether a diff blocks."""

    method: Literal["evidence", "delta"] = "evidence"
    """`evidence` reruns what is in doubt, and blocks only on a confirmed drop. `delta` takes any drop over `min_delta`,
    or a pass turned fail, at face value, which suits deterministic agents.
    """
    alpha: Annotated[float, Field(gt=0, le=0.5)] = 0.05
    """The most that one diff may risk blocking an unchanged agent. At most 0.5."""
    min_delta: Share = 0.05
    """Smaller differences in score are ignored. Scores run from 0 to 1."""
    margin: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The fall in mean score that still counts as "no worse". By default, `min_delta`."""
    threshold: Share | None = None
    """The least mean score, for a run and for head in a diff."""
    min_pass_rate: Share | None = None
    """The least pass rate, for the same."""
    max_increase: MaxIncrease = MaxIncrease()
    """How far usage may rise: `{tokens: 0.5}` blocks when head's total is over 1.5 times base's. Under `evidence`, the
    rise must also pass a one-sided t-test over the tasks that changed or, if only one did, be a doubling.
    """
    metrics: dict[str, MetricLimits] = {}
    """Limits for single [metrics](metrics.md), by name, as in `{"recall[fraud]": {min: 0.9}}`."""
    require_reach: bool = False
    """Whether a change that no trial was seen to reach makes a diff `incomplete`. Otherwise it gets a note."""

    @property
    def margin_or_default(self) -> float:
        return self.min_delta if self.margin is None else self.margin


class Hook(Schema):
    """What the git hook runs, and when it blocks."""

    quick: bool = False
    """Runs as `diff --quick` does. `agenteval init` writes `true`."""
    sets: Texts = []
    """Only these folders of `tasks/`. By default, `run.sets`."""
    tags: Texts = []
    """Only tasks with all of these tags."""
    max_seconds: Seconds | None = None
    """A cap on the time for the whole push."""
    max_calls: NonNegative | None = None
    """A cap on the model calls for the whole push. Replayed ones are free."""
    on_incomplete: Literal["warn", "block"] = "warn"
    """What an `incomplete` verdict does to the push."""
