"""The `models` section of the config, and the models that agenteval calls itself."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from agenteval.core.prices import Rates, Tokens, listed_rates
from agenteval.suite.config.values import Url, Variable
from agenteval.suite.documents.schema import (
    Amount,
    Positive,
    Schema,
    Share,
    Text,
)


class Retry(Schema):
    """How a failed model call is retried."""

    max_attempts: Positive = 3
    """The most tries of one call."""
    backoff_base: Amount = 2
    """The longest first wait, in seconds, where the provider asks for none. It doubles each time."""


class Price(Schema):
    """Dollars per million tokens."""

    input: Amount
    """For input tokens."""
    output: Amount
    """For output tokens, reasoning included."""
    cached_input: Amount | None = None
    """For tokens read from the provider's prompt cache. By default, `input`."""
    cache_write: Amount | None = None
    """For tokens written to that cache. By default, `input`."""

    def of(self, tokens: Tokens) -> float:
        read = self.input if self.cached_input is None else self.cached_input
        write = self.input if self.cache_write is None else self.cache_write
        plain = max(0, tokens.input - tokens.cached - tokens.cache_write)
        return (
            plain * self.input + tokens.cached * read + tokens.cache_write * write + tokens.output * self.output
        ) / 1e6


class Endpoint(Schema):
    """Where a model is served, what it costs, and how calls to it are limited."""

    base_url: Url | None = None
    """The provider's address, in place of a variable such as `OPENAI_BASE_URL`."""
    model: Text | None = None
    """The provider's name for the model."""
    api_key_env: Variable | None = None
    """The name of the variable that holds the key, in place of the usual one."""
    price: Price | None = None
    """Dollars per million tokens, in place of the [listed price](providers.md#cost). No fee is added to it."""
    concurrency: Positive | None = None
    """The most calls in flight. By default there is no limit."""
    retry: Retry = Retry()
    """How a call is [tried again](providers.md#retries)."""

    def rates(self, host: str, model: object) -> Rates | None:
        return self.price.of if self.price else listed_rates(host, str(model))


class ModelSettings(Endpoint):
    """A model's endpoint, and the request settings that replace the agent's own."""

    temperature: Amount | None = None
    """Replaces the agent's own."""
    top_p: Share | None = None
    """Replaces the agent's own."""
    max_tokens: Positive | None = None
    """Replaces the agent's own. It is sent as `max_completion_tokens` where the model's name calls for that, so an
    Azure deployment with a name of its own must get that from the agent.
    """
    system_prompt: Text | None = None
    """Replaces the agent's own."""


OVERRIDES = {"model", "base_url", "temperature", "top_p", "max_tokens", "system_prompt"}


class Model(ModelSettings):
    """One entry of `models`: a named model and settings to run the agent on."""

    model_config = ConfigDict(serialize_by_alias=True)

    name: Text = "default"
    """What `--model` and reports call this entry."""
    by_model: Annotated[dict[Text, ModelSettings], Field(alias="for")] = {}
    """Settings for each model that the agent asks for, as in `{large-model: {model: small-model}}`. Each inherits only
    the entry's address, key, `concurrency` and `retry`, so `{guard-model: {}}` shields a guardrail from the rest.
    """

    def for_model(self, asked: object) -> "Model":
        """The settings for a request to this model. One under `for` inherits only the connection settings."""
        if not isinstance(asked, str) or (own := self.by_model.get(asked)) is None:
            return self
        shared = {"name", "concurrency", "retry"} | (set() if own.base_url else {"base_url", "api_key_env"})
        settings = {name: getattr(self, name) for name in shared}
        return Model(**settings | {name: getattr(own, name) for name in own.model_fields_set})

    @property
    def overrides(self) -> list[str]:
        """The names of the request settings that this entry replaces, for any model."""
        parts = (self, *self.by_model.values())
        return [name for name in ModelSettings.model_fields if name in OVERRIDES and _any_sets(parts, name)]

    def less(self, *names: str) -> dict[str, Any]:
        """The entry as plain data, without the named settings."""
        exclude: dict[str, Any] = {**dict.fromkeys(names, True), "by_model": {"__all__": set(names)}}
        return self.model_dump(exclude=exclude, exclude_defaults=True)


def _any_sets(parts: Iterable[ModelSettings], name: str) -> bool:
    return any(getattr(part, name) is not None for part in parts)


class OwnModel(Endpoint):
    """The judge, the simulated user or the writer."""

    model: Text
    """The model's name, which also [chooses its provider](providers.md#the-judge-and-the-built-in-agent)."""
    prompt: Annotated[int, Field(ge=1, le=1)] = 1
    """The version of agenteval's prompt for it."""


class JudgeModel(OwnModel):
    """The judge."""

    examples: Text | None = None
    """The path of a sheet of up to 50 marked answers, which the judge is shown. An edit to it edits the judged
    tasks.
    """
