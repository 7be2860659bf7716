"""For agenteval's own calls, such as the judge's and the built-in agent's, the model's name chooses the provider.

A `base_url` in the config comes first. So does `OPENAI_BASE_URL`, which may be a proxy for every model, unless the
provider's key is the only one set.
"""

from collections.abc import Mapping
from typing import NamedTuple

from agenteval.core.url_patterns import host_of
from agenteval.gateway.addresses import provider_url
from agenteval.suite.config.models import Model


class Provider(NamedTuple):
    """A provider other than OpenAI that offers OpenAI's Chat Completions API."""

    url_variables: tuple[str, ...]
    default_url: str
    chat_path: str  # the path under which it offers that API
    key_variables: tuple[str, ...]


BY_PREFIX = {
    "claude-": Provider(("ANTHROPIC_BASE_URL",), "https://api.anthropic.com", "/v1", ("ANTHROPIC_API_KEY",)),
    "gemini-": Provider(
        ("GOOGLE_GEMINI_BASE_URL",),
        "https://generativelanguage.googleapis.com",
        "/v1beta/openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    ),
    "deepseek-": Provider(
        ("DEEPSEEK_BASE_URL", "DEEPSEEK_API_BASE"), "https://api.deepseek.com", "", ("DEEPSEEK_API_KEY",)
    ),
}


def at_its_provider(entry: Model, name: str, env: Mapping[str, str]) -> Model:
    """The entry, with the address and the key of the provider that sells the model `name`."""
    provider = next((one for prefix, one in BY_PREFIX.items() if name.startswith(prefix)), None)
    if provider is None or entry.base_url:
        return entry
    key_variable = next(filter(env.get, provider.key_variables), None)
    has_proxy = env.get("OPENAI_BASE_URL") or env.get("OPENAI_API_BASE")  # which may serve any provider's models
    if has_proxy and (entry.api_key_env or env.get("OPENAI_API_KEY") or not key_variable):
        return entry
    url = next(filter(None, map(env.get, provider.url_variables)), provider.default_url).rstrip("/")
    url = url.removesuffix(provider.chat_path) + provider.chat_path
    key_variable = entry.api_key_env or key_variable or provider.key_variables[0]
    return entry.model_copy(update={"base_url": url, "api_key_env": key_variable})


def is_anthropic(url: str, env: Mapping[str, str]) -> bool:
    """Whether a base URL is Anthropic's, or the one that the environment puts in its place."""
    provider = BY_PREFIX["claude-"]
    own = filter(None, [provider.default_url, *map(env.get, provider.url_variables)])
    return any(url.rstrip("/") == one.rstrip("/").removesuffix(provider.chat_path) + provider.chat_path for one in own)


def has_price(entry: Model, env: Mapping[str, str]) -> bool:
    """Whether the model's price is known, before any call is made. The gateway checks again with the real host."""
    url = provider_url("openai", at_its_provider(entry, entry.model or "", env), env)
    return entry.rates(host_of(url or ""), entry.model) is not None
