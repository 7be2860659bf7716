"""Converts a suite's providers into a config. An API key is never copied, only the name of its variable.

A project with no config gets one, with the providers as `models` and `builtin: {promptfoo: FILE}` as the agent. That
fills the suite's first prompt with a task's `input.context`. A task with no context has its message sent after it.

An `exec:` provider becomes a `command` agent, and a project that has an agent keeps it. For both, each task's message
is the filled prompt. No config is written if code makes the prompt, or if agenteval can call none of the providers.
The tasks are still written, with their variables in `input.context`.
"""

import posixpath
import re
import shlex
from typing import Any

from agenteval.commands.importers.promptfoo.suite import PromptfooSuite
from agenteval.core.jsondata import Json
from agenteval.suite.documents.schema import as_list

DEFAULT_MODEL = "gpt-5.4-mini"
_MODEL = re.compile(
    r"(?:(openai)(?::chat|:responses)?|(anthropic)(?::messages)?|(google|deepseek|openrouter|groq|mistral)|(ollama)(?::chat)?)"
    r":(?!embedding|claude-agent-sdk|claude-code|assistant|image|realtime)(.+)|((?:gpt|gemini)-[\w.-]+)"
)
# The base URL and key variable of each vendor. For other vendors, both follow from the model's name.
_ADDRESSES = {
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "ollama": ("http://localhost:11434/v1", None),
}
_SETTINGS = {"temperature": "temperature", "top_p": "top_p", "max_tokens": "max_tokens", "maxTokens": "max_tokens"}
_SETTINGS |= {"max_completion_tokens": "max_tokens", "maxOutputTokens": "max_tokens"}
_SETTINGS |= {"apiBaseUrl": "base_url", "apiKeyEnvar": "api_key_env"}
_WITH_DEFAULTS = ("openai", "anthropic", "deepseek", "openrouter", "groq")  # promptfoo's: temperature 0, 1,024 tokens
_REASONS = re.compile(r"(^|/|ft:)(o\d|gpt-[5-9])")
_REFUSES_SAMPLING = re.compile(r"claude-[a-z]+-(4[-.][7-9]|[5-9])(?!\d)")
CONNECT = "Run `agenteval init`, and name under `agent` a function or a command that"


def providers_of(suite: PromptfooSuite) -> list[Json]:
    return list(map(_normalised, as_list(suite.config.get("providers") or suite.config.get("targets") or [])))


def first_provider(suite: PromptfooSuite) -> Json:
    return next(iter(providers_of(suite)), {"id": ""})


def _normalised(provider: Any) -> Json:
    """A provider as a mapping with an `id`, whichever of promptfoo's forms it was written in."""
    if not isinstance(provider, dict):
        return {"id": str(provider)}
    if "id" not in provider and len(provider) == 1:  # {"openai:gpt-4o": {config: …}}
        [(name, rest)] = provider.items()
        return (rest if isinstance(rest, dict) else {}) | {"id": name}
    return {"id": ""} | provider


def config_for(suite: PromptfooSuite, *, has_prompt: bool, graders: list[Any]) -> Json | None:
    """The config that runs this suite. None if the suite names nothing that agenteval can run."""
    providers = providers_of(suite)
    config: Json = {"format": 1}
    first = str(first_provider(suite)["id"])
    if not has_prompt:
        suite.skip("providers", f"gives no config without the prompt. {CONNECT} makes it from `context` and sends it")
        return None
    if not suite.in_project:
        suite.skip("providers", "gives no config, as the suite lies outside the project. Move it in, and import again")
        return None
    if first.startswith("exec:"):
        config["agent"] = {"command": _command(first.removeprefix("exec:"), posixpath.dirname(suite.in_project))}
        suite.skip(
            "providers[0]",
            "gets each task's message, which is the prompt as it is today, "
            "but not the options and context that promptfoo passes after it",
        )
        for number in range(1, len(providers)):
            suite.skip(f"providers[{number}]", "is left out: a config has one agent")
    else:
        config["agent"] = {"builtin": {"promptfoo": suite.in_project}}
        models = [_model(suite, one, f"providers[{number}]") for number, one in enumerate(providers)]
        named: dict[str, Json] = {}
        for number, model in enumerate(models):
            if model and named.setdefault(model["name"], model) != model:
                suite.skip(f"providers[{number}]", "is left out: an earlier one has its name. Give it a `label`")
        if providers and not named:  # another model in their place would test nothing of the user's
            suite.skip("providers", f"gives no config, as it names no model to call. {CONNECT} calls {first}")
            return None
        config["models"] = list(named.values()) or [{"model": DEFAULT_MODEL}]
        if not named:
            suite.skip("providers", f"names no model, so the config has {DEFAULT_MODEL}. Change that")
    if graders:
        chosen = [one.get("text", one) if isinstance(one, dict) else one for one in graders if one]
        judge = chosen and _model(suite, _normalised(chosen[0]), "the grader")
        kept = {key: value for key, value in (judge or {}).items() if key in ("model", "base_url", "api_key_env")}
        config["scoring"] = {"judge": kept or {"model": DEFAULT_MODEL}}
    return config


def _command(line: str, folder: str) -> list[str]:
    """An `exec:` provider as a command. promptfoo splits it without a shell, and runs it in the suite's folder."""
    words = ["".join(groups) for groups in re.findall(r"""([^\s"']+)|"([^"]*)"|'([^']*)'""", line)]
    change_folder = ["sh", "-c", f'cd {shlex.quote(f"./{folder}")} && exec "$@"', "sh"] if folder else []
    return [*change_folder, *words, "${MESSAGE}"]


def _model(suite: PromptfooSuite, provider: Json, where: str) -> Json | None:
    """The provider as an entry of `models`. None if agenteval cannot call it."""
    if not (found := _MODEL.fullmatch(str(provider["id"]))):
        suite.skip(where, "is not a model that agenteval can call. Connect it under `agent` or `models`")
        return None
    vendor = next(filter(None, found.groups()[:4]), "")
    name = found[5] or found[6]  # after a vendor's prefix, or on its own
    entry: Json = {"name": str(provider.get("label") or name), "model": name}
    entry |= dict(zip(("base_url", "api_key_env"), _ADDRESSES.get(vendor, ()), strict=False))
    if vendor in _WITH_DEFAULTS and not _REASONS.search(name):
        entry |= {"temperature": 0, "max_tokens": 1024}
    settings = provider["config"] if isinstance(provider.get("config"), dict) else {}
    entry |= {ours: settings[theirs] for theirs, ours in _SETTINGS.items() if theirs in settings}
    refused = []  # the model would refuse every call that has them, so promptfoo does not send them either
    if _REFUSES_SAMPLING.search(name):
        refused = ["temperature", "top_p"]
    elif _REASONS.search(name) or (vendor == "anthropic" and "top_p" in entry):
        refused = ["temperature"]
    entry |= dict.fromkeys(refused)
    if _REASONS.search(name):
        entry["max_tokens"] = settings.get("max_completion_tokens")
    if "apiKey" in settings:
        suite.skip(f"{where}.config.apiKey", "is left out: a key is never copied. Name its variable in `api_key_env`")
    if others := sorted(settings.keys() - _SETTINGS.keys() - {"apiKey"}):
        suite.skip(f"{where}.config", f"has settings that a `models` entry lacks: {', '.join(others)}")
    return {key: value for key, value in entry.items() if value is not None}
