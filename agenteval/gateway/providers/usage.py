"""Reads what a reply is billed for. genai-prices knows the fields, and this module adds the few that it leaves out."""

from collections import Counter
from typing import Any

from agenteval.core.jsondata import objects_in
from agenteval.core.prices import Tokens
from agenteval.core.trace.steps import Charge
from agenteval.gateway.providers.base import Body, first_count, object_in

_TIER_FIELDS = ("service_tier", "speed")
_BILLED_APART = ("compaction", "advisor_message")  # Anthropic's iterations that are not in the reply's own counts
# The names that other providers of Chat Completions have for the prompt cache's counts.
_OTHER_NAMES = {
    "cache_read_tokens": ("prompt_cache_hit_tokens", "cached_tokens"),
    "cache_write_tokens": ("cache_creation_input_tokens",),
}
# For each kind of token in Gemini's Interactions, what `generateContent` calls its total and its counts by modality.
_GEMINI_NAMES = {
    "input": ("promptTokenCount", "promptTokensDetails"),
    "cached": ("cachedContentTokenCount", "cacheTokensDetails"),
    "output": ("candidatesTokenCount", "candidatesTokensDetails"),
    "tool_use": ("toolUsePromptTokenCount", "toolUsePromptTokensDetails"),
    "thought": ("thoughtsTokenCount", None),
}


def read_charge(raw: Body, provider: str, flavor: str = "default") -> Charge | None:
    """A reply's usage, as genai-prices reads that provider's format. It is None if the input is not counted."""
    import genai_prices

    # Without the model's name, the package also reads the reply of a model that it does not list.
    unnamed = {name: value for name, value in raw.items() if name not in ("model", "modelVersion")}
    try:
        usage = vars(genai_prices.extract_usage(unnamed, provider_id=provider, api_flavor=flavor).usage)
    except ValueError:
        return None
    if "input_tokens" not in usage:
        return None
    fields = raw | object_in(raw.get("usage"))
    return Charge(
        model=str(raw.get("modelVersion") or raw.get("model") or ""),
        usage={name: number for name, number in usage.items() if number},
        tier={name: fields[name] for name in _TIER_FIELDS if isinstance(fields.get(name), str)},
    )


def read_tokens(raw: Body, provider: str, flavor: str = "default") -> Tokens | None:
    """The tokens of a reply to which there is nothing to add."""
    charge = read_charge(raw, provider, flavor)
    return Tokens.of(charge) if charge else None


def chat_tokens(raw: Body) -> Tokens | None:
    charge = read_charge(raw, "openai", "chat")
    if charge is None:
        return None
    for name, others in _OTHER_NAMES.items():
        if found := first_count(raw["usage"], *others):
            charge["usage"].setdefault(name, found)
    _add_uncounted_reasoning(charge, raw["usage"])
    return Tokens.of(charge)


def responses_tokens(raw: Body) -> Tokens | None:
    """Searches have a fee, but this API shows them only in the output."""
    charge = read_charge(raw, "openai", "responses")
    if charge is None:
        return None
    searches: Counter[str] = Counter()
    for item in objects_in(raw.get("output")):
        if item.get("type") == "file_search_call":
            searches["storage_searches"] += 1
        elif item.get("type") == "web_search_call" and object_in(item.get("action")).get("type") in (None, "search"):
            searches["web_searches"] += 1
    charge["usage"] = {**searches, **charge["usage"]}
    _add_uncounted_reasoning(charge, raw["usage"])
    return Tokens.of(charge)


def messages_tokens(raw: Body) -> Tokens | None:
    """A compaction or an advisor's turn is its own charge, since rates go by each prompt's length and model."""
    main = read_charge(raw, "anthropic")
    if main is None:
        return None
    charges = [main]
    for iteration in objects_in(raw["usage"].get("iterations")):
        if iteration.get("type") in _BILLED_APART:
            part = {"model": iteration.get("model") or main["model"], "usage": iteration}
            if charge := read_charge(part, "anthropic"):
                charges.append(charge)
    return Tokens.of(*charges)


def interactions_tokens(raw: Body) -> Tokens | None:
    """genai-prices does not read Gemini's Interactions, so its counts get the names that `generateContent` has."""
    usage = object_in(raw.get("usage"))
    if "total_input_tokens" not in usage:
        return None
    renamed: Body = {}
    for kind, (total, details) in _GEMINI_NAMES.items():
        renamed[total] = first_count(usage, f"total_{kind}_tokens")
        parts = objects_in(usage.get(f"{kind}_tokens_by_modality"))
        if details and parts:
            renamed[details] = [
                {"modality": str(part.get("modality")).upper(), "tokenCount": first_count(part, "tokens")}
                for part in parts
            ]
    return read_tokens(raw | {"usageMetadata": renamed}, "google")


def _add_uncounted_reasoning(charge: Charge, reported: Any) -> None:
    """In OpenAI's formats, Gemini and xAI count reasoning in the total but not in the output. It is paid for."""
    usage = charge["usage"]
    output = usage.get("output_tokens", 0)
    uncounted = first_count(reported, "total_tokens") - usage.get("input_tokens", 0) - output
    if uncounted > 0:
        usage.update(output_tokens=output + uncounted, output_reasoning_tokens=uncounted)
