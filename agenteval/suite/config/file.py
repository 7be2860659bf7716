"""The whole of .agenteval/config.yaml, with its sections on runs, the cache and redaction."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from agenteval.core.errors import AgentevalError, InputError, Problem
from agenteval.suite.config.agent import AgentConfig
from agenteval.suite.config.gate import Gate, Hook
from agenteval.suite.config.models import Model, ModelSettings
from agenteval.suite.config.scoring import LabelRule, Scoring
from agenteval.suite.documents.parse import Document, parse
from agenteval.suite.documents.schema import (
    Amount,
    FormatVersion,
    NonNegative,
    Pattern,
    Patterns,
    Positive,
    Schema,
    Seconds,
    Text,
    Texts,
    validate,
)

CONFIG_PATH = ".agenteval/config.yaml"
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _duration(value: Any) -> float:
    if str(value) == "0":
        return 0
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) *(s|m|h|d)(?:ays?|ours?|in(?:utes?)?|ec(?:onds?)?)?", str(value))):
        raise ValueError("give a number and a unit, such as 90s, 30m, 12h or 7d.")
    return float(match[1]) * _SECONDS_IN[match[2]]


class Run(Schema):
    """How many trials run, and their limits on time, calls and cost."""

    trials: Positive = 1
    """How many times each task runs. A diff adds more where the result is in doubt."""
    concurrency: Positive = 10
    """The trials that run at once."""
    timeout: Seconds = 120
    """Seconds for a trial. Waits for a provider's rate limit do not count, and a replayed call counts as long as it
    first took. If one model call took over half of it, a timeout is the provider's fault and has no score.
    """
    tool_timeout: Seconds = 30
    """Seconds for one call of a tool, a scorer or a hook."""
    retries: NonNegative = 1
    """Further attempts after a crash or a timeout."""
    sets: Texts = []
    """The folders of `tasks/` to run where `--sets` is not given. By default, all."""
    max_calls: NonNegative | None = None
    """A [cap](#caps) on a command's model calls."""
    max_cost: Amount | None = None
    """A [cap](#caps) on a command's cost, in dollars."""
    max_trial_calls: Positive | None = None
    """The most model calls in one trial, in place of the limits on [runaways](#runaways)."""


class CacheConfig(Schema):
    """Which text the cache ignores in requests, and how long it reuses replies."""

    ignore: Patterns = []
    """Regular expressions for text that must not keep a request from being replayed, such as a timestamp. The model
    still gets the real text. If one masks text that a change edited, the diff is `incomplete`. A reply that repeats a
    masked id or date is not replayed for another value. A pattern that runs for over a second stops the command.
    """
    max_age: Annotated[float, BeforeValidator(_duration, json_schema_input_type=str)] = 7 * 86400
    """Older calls are made again, and a trial is as old as its oldest call. Write it as `90s`, `30m`, `12h` or `7d`."""


class RedactionRule(Schema):
    """A field or a pattern to hide in traces and reports."""

    field: Text | None = None
    """A key, in any case and at any depth, in the context, the state, or a tool's arguments or result. Its values are
    also hidden wherever else they appear in that trial. `files` stands for the task's files.
    """
    pattern: Pattern | None = None
    """A regular expression, replaced in all text. Give either this or `field`."""
    action: Literal["mask", "hash"] = "mask"
    """`mask` leaves `[redacted]`. `hash` leaves a salted digest, so that equal values still match."""

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        self.require_one_of("field", "pattern")
        return self


def _distinct_names(models: list[Model]) -> list[Model]:
    if len({model.name for model in models}) < len(models):
        raise ValueError("two entries have the same `name`. Give each its own.")
    return models


class Config(Schema):
    """The contents of .agenteval/config.yaml."""

    format: FormatVersion = 1
    """The version of this file's format."""
    agent: AgentConfig
    """How to start the agent. It has one of `python`, `node`, `command`, `url` and `builtin`."""
    models: Annotated[list[Model], AfterValidator(_distinct_names)] = []
    """Models to run the agent on. The first is the default, and `--model` names another. With none, the agent's
    requests go out as it makes them.

    An entry's `model`, `temperature`, `top_p`, `max_tokens` and `system_prompt` replace the agent's own. An edit to a
    replaced value never reaches the model, so its diff is `incomplete`.
    """
    run: Run = Run()
    """How many trials run, and their limits."""
    scoring: Scoring = Scoring()
    """How checks make a score, and the models that agenteval itself asks."""
    gate: Gate = Gate()
    """What blocks a diff. [The verdict](../explanation/verdict.md) explains how."""
    hook: Hook = Hook()
    """What the pre-push hook runs."""
    cache: CacheConfig = CacheConfig()
    """When a stored reply is [replayed](../explanation/isolation.md)."""
    redact: list[RedactionRule] = []
    """Rules for what to [hide in traces and reports](../explanation/privacy.md). A task may add its own."""
    labels: list[LabelRule] = []
    """Your own rules for [why a check failed](checks.md#why-a-check-failed). They are hints, and decide no verdict."""

    def choose_model(self, name: str | None) -> Model:
        """The entry of that name; any other name is the provider's own, asked of the default entry.

        OLD=NEW is the default entry, with NEW for the one model that the agent asks for as OLD.
        """
        default = self.models[0] if self.models else Model()
        if name is None:
            return default
        if listed := self._entry_named(name):
            return listed
        if "=" not in name:
            return default.model_copy(update={"name": name, "model": name, "price": None})
        old, _, new = map(str.strip, name.partition("="))
        if not old or not new or "=" in new:
            raise AgentevalError(f"--model {name}: write OLD=NEW, with one model on each side.")
        entry = self._entry_named(new) or default.for_model(old).model_copy(update={"model": new, "price": None})
        settings = ModelSettings(**{key: getattr(entry, key) for key in entry.model_fields_set - {"name", "by_model"}})
        return default.model_copy(update={"name": name, "by_model": default.by_model | {old: settings}})

    def _entry_named(self, name: str) -> Model | None:
        listed = [model for model in self.models if model.name == name] or [m for m in self.models if m.model == name]
        return listed[0] if listed else None


def parse_config(data: bytes) -> Config:
    problems: list[Problem] = []
    documents = parse(CONFIG_PATH, data, problems)
    if len(documents) > 1:
        problems.append(documents[1].problem((), "a second YAML document. Remove the `---` above it."))
    if not documents and not problems:
        documents = [Document(CONFIG_PATH, {})]
    config = validate(Config, documents[0].value, documents[0], (), problems) if documents else None
    if config is None or problems:
        raise InputError(problems)
    return config
