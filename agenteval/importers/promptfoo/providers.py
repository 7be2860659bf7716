"""A suite's providers as a config. No key is copied: only the name of its variable."""

import re
import shlex
from typing import Any

from agenteval.documents.schema import as_list
from agenteval.importers.conversation import Skipped
from agenteval.importers.promptfoo.suite import Json, Suite

USUAL_MODEL = "gpt-5.4-mini"
_MODEL = re.compile(
    r"(?:(openai)(?::chat|:responses)?|(anthropic)(?::messages)?|(google|deepseek|openrouter|groq|mistral)|(ollama)(?::chat)?)"
    r":(?!embedding|claude-agent-sdk|claude-code|assistant|image|realtime)(.+)|((?:gpt|gemini)-[\w.-]+)"
)
# The others follow from the model's name.
_ADDRESSES = {
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "ollama": ("http://localhost:11434/v1", None),
}
_SETTINGS = {"temperature": "temperature", "top_p": "top_p", "max_tokens": "max_tokens", "maxTokens": "max_tokens"}
_SETTINGS |= {"apiBaseUrl": "base_url", "apiKeyEnvar": "api_key_env"}


def providers_of(suite: Suite) -> list[Json]:
    return list(map(_spelled_out, as_list(suite.config.get("providers") or suite.config.get("targets") or [])))


def _spelled_out(provider: Any) -> Json:
    if not isinstance(provider, dict):
        return {"id": str(provider)}
    if "id" not in provider and len(provider) == 1:  # {"openai:gpt-4o": {config: …}}
        [(name, rest)] = provider.items()
        return (rest if isinstance(rest, dict) else {}) | {"id": name}
    return {"id": ""} | provider


def config_for(suite: Suite, in_project: str, *, has_prompt: bool, graders: list[Any]) -> Json | None:
    """None where nothing is known to run. `in_project` is the suite's path."""
    providers, where = providers_of(suite), f"{suite.path.name}: providers"
    config: Json = {"format": 1}
    if providers and (first := str(providers[0]["id"])).startswith("exec:"):
        config["agent"] = {"command": [*shlex.split(first.removeprefix("exec:")), "${MESSAGE}"]}
        note = "the command gets the prompt, but not promptfoo's two further arguments"
        suite.skipped += [
            Skipped(f"{where}[0]", note),
            *([Skipped(where, "only the first is used")] if providers[1:] else []),
        ]
    elif has_prompt:
        config["agent"] = {"builtin": {"promptfoo": in_project}}
        models = [_model(suite, one, f"{where}[{number}]") for number, one in enumerate(providers)]
        named = {model["name"]: model for model in reversed(models) if model}
        config["models"] = list(named.values())[::-1] or [{"model": USUAL_MODEL}]
        if not named:
            suite.skipped.append(Skipped(where, f"none names a model, so the config has {USUAL_MODEL}. Change that"))
    else:
        suite.skipped.append(Skipped(where, "no config was written. Run `agenteval init` to connect your agent"))
        return None
    if graders:
        chosen = [one.get("text", one) if isinstance(one, dict) else one for one in graders if one]
        judge = chosen and _model(suite, _spelled_out(chosen[0]), f"{suite.path.name}: the grader")
        kept = {key: value for key, value in (judge or {}).items() if key in ("model", "base_url", "api_key_env")}
        config["scoring"] = {"judge": kept or {"model": USUAL_MODEL}}
    return config


def _model(suite: Suite, provider: Json, where: str) -> Json | None:
    if not (found := _MODEL.fullmatch(str(provider["id"]))):
        suite.skipped.append(
            Skipped(where, "is not a model that agenteval can call. Connect it under `agent` or `models`")
        )
        return None
    vendor, name = next(filter(None, found.groups()[:4]), ""), found[5] or found[6]
    entry: Json = {"name": str(provider.get("label") or name), "model": name}
    entry |= dict(zip(("base_url", "api_key_env"), _ADDRESSES.get(vendor, ()), strict=False))
    if vendor in ("openai", "anthropic") and not re.match(r"o\d|gpt-[5-9]", name):  # promptfoo's own defaults
        entry |= {"temperature": 0, "max_tokens": 1024}
    settings = provider.get("config") or {}
    entry |= {ours: settings[theirs] for theirs, ours in _SETTINGS.items() if theirs in settings}
    if "apiKey" in settings:
        suite.skipped.append(
            Skipped(f"{where}.config.apiKey", "a key is never copied. Name its variable in `api_key_env`")
        )
    if others := sorted(settings.keys() - _SETTINGS.keys() - {"apiKey"}):
        suite.skipped.append(Skipped(f"{where}.config", f"a `models` entry cannot set {', '.join(others)}"))
    return {key: value for key, value in entry.items() if value is not None}
