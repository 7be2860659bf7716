"""Reads what a reply is billed for. genai-prices knows the fields, and this module adds the few that it leaves out."""

import re
from collections import Counter
from typing import Any

from agenteval.core.jsondata import objects_in
from agenteval.core.prices import Tokens
from agenteval.core.trace.steps import Charge
from agenteval.gateway.providers.base import Body, count, first_count, object_in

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
_VERTEX_TIERS = {"ON_DEMAND_PRIORITY": "priority", "ON_DEMAND_FLEX": "flex"}
_PAYS_ONCE_FOR_SEARCHES = re.compile(r"(models/)?gemini-[12]\.")  # later models pay for each query
_DEFAULT_IMAGE_MODEL = "gpt-image-2.6-sunburst"  # of the `image_generation` tool in Responses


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
    raw = _with_both_counts(raw, "prompt_tokens", "completion_tokens")
    charge = read_charge(raw, "openai", "chat")
    if charge is None:
        return None
    for name, others in _OTHER_NAMES.items():
        if found := first_count(raw["usage"], *others):
            charge["usage"].setdefault(name, found)
    _add_uncounted_reasoning(charge, raw["usage"])
    return Tokens.of(charge)


def responses_tokens(raw: Body) -> Tokens | None:
    """Hosted tools are billed apart from `usage`. Without `tool_usage`, searches show only in the output."""
    raw = _with_both_counts(raw, "input_tokens", "output_tokens")
    charge = read_charge(raw, "openai", "responses")
    if charge is None:
        return None
    searches: Counter[str] = Counter()
    for item in objects_in(raw.get("output")):
        if item.get("type") == "file_search_call":
            searches["storage_searches"] += 1
        elif item.get("type") == "web_search_call" and object_in(item.get("action")).get("type") in (None, "search"):
            searches["web_searches"] += 1
    of_tools = object_in(raw.get("tool_usage"))
    billed_searches = count(object_in(of_tools.get("web_search")).get("num_requests"))
    if billed_searches is not None:
        searches["web_searches"] = billed_searches
    charge["usage"] = {**searches, **charge["usage"]}
    _add_uncounted_reasoning(charge, raw["usage"])
    if not first_count(of_tools, "image_gen.total_tokens"):
        return Tokens.of(charge)
    tool = next((one for one in objects_in(raw.get("tools")) if one.get("type") == "image_generation"), {})
    part = {"model": tool.get("model") or _DEFAULT_IMAGE_MODEL, "usage": of_tools["image_gen"]}
    images = read_charge(part, "openai", "images")
    return Tokens.of(charge, images) if images else None


def messages_tokens(raw: Body) -> Tokens | None:
    """A compaction, an advisor's turn, and the attempt of a model that declined are each a charge of their own.

    The reply's counts leave them out, and rates go by each prompt's length and model.
    """
    main = read_charge(raw, "anthropic")
    if main is None:
        return None
    charges = [main]
    iterations = objects_in(raw["usage"].get("iterations"))
    fallbacks = [one.get("model") for one in iterations if one.get("type") == "fallback_message"]
    for iteration in iterations:
        declined = fallbacks and iteration.get("model") not in (None, *fallbacks)
        # A model that declines before it writes anything is not paid.
        if iteration.get("type") in _BILLED_APART or (declined and iteration.get("output_tokens")):
            part = {"model": iteration.get("model") or main["model"], "usage": iteration}
            if charge := read_charge(part, "anthropic"):
                charges.append(charge)
    return Tokens.of(*charges)


def gemini_tokens(raw: Body, queries: int) -> Tokens | None:
    """`queries` counts the reply's Google searches, which have a fee. genai-prices reads neither them nor the tier."""
    charge = read_charge(raw, "google")
    if charge is None or "input_tokens" not in charge["usage"]:
        return None
    reported = raw["usageMetadata"]
    if tier := reported.get("serviceTier") or _VERTEX_TIERS.get(reported.get("trafficType")):
        charge["tier"]["service_tier"] = str(tier).lower()
    if queries:
        charge["usage"]["web_searches"] = 1 if _PAYS_ONCE_FOR_SEARCHES.match(charge["model"]) else queries
    return Tokens.of(charge)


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
    searches = [one for one in objects_in(usage.get("grounding_tool_count")) if one.get("type") == "google_search"]
    return gemini_tokens(raw | {"usageMetadata": renamed}, sum(first_count(one, "count") for one in searches))


def _with_both_counts(raw: Body, input_name: str, output_name: str) -> Body:
    """Some servers leave out a count, such as one of 0. The total then tells it."""
    usage = object_in(raw.get("usage"))
    total = count(usage.get("total_tokens"))
    for missing, other in ((input_name, output_name), (output_name, input_name)):
        known = count(usage.get(other))
        if total is not None and known is not None and usage.get(missing) is None:
            return raw | {"usage": usage | {missing: total - known}}
    return raw


def _add_uncounted_reasoning(charge: Charge, reported: Any) -> None:
    """In OpenAI's formats, Gemini and xAI count reasoning in the total but not in the output. It is paid for."""
    usage = charge["usage"]
    output = usage.get("output_tokens", 0)
    uncounted = first_count(reported, "total_tokens") - usage.get("input_tokens", 0) - output
    if uncounted > 0:
        usage.update(output_tokens=output + uncounted, output_reasoning_tokens=uncounted)
