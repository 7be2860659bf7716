"""Classifies providers' errors, which decides whether a call is retried, stops the run, or is the agent's fault.

The status alone does not tell. A spent budget that is taken for a bad request would be scored as the agent's failure,
one flagged input that is taken for a bad key would stop the whole run, and a broken tool call that is taken for an
outage would be tried again until the agent looked fine. No rule is tied to a host, since proxies and routers pass on
the errors of the provider behind them.
"""

import json
import re
from collections.abc import Container, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple


class Cause(Enum):
    """Why a provider gave no answer. Each member says what then happens."""

    SLOW_DOWN = auto()
    """The gateway waits, and finds the rate that is allowed."""
    NO_CAPACITY = auto()
    """The call is tried again. If that fails, the trial has no score."""
    NO_MONEY = auto()
    """All calls stop, and the verdict is `incomplete`."""
    BAD_KEY = auto()
    """Calls with that key stop. If the other side's key works, this side's trials fail; if not, it is `incomplete`."""
    WRONG_ADDRESS = auto()
    """All calls stop, as where a proxy wants a password."""
    OVER_LIMIT = auto()
    """The request is more than the account may ever send, so the trial has no score."""
    FORBIDDEN = auto()
    """A 403 with no known reason counts as a bad key, but only for that trial."""
    REFUSED = auto()
    """The request is at fault: too long, say, or against a policy. The agent gets the error."""
    MODEL_FAILED = auto()
    """The model wrote something unusable, such as a broken tool call. The agent gets the error, even with a 500."""


class ErrorRule(NamedTuple):
    """An error with one of these statuses, whose text matches `words`, has this cause."""

    cause: Cause
    statuses: Container[int]
    words: str  # a pattern for the error's text, ignoring case
    source: str  # where the rule is documented
    for_model_calls: bool = True  # if false, it is only for other requests, such as `GET /models`


ERROR_TYPE_HEADER = "x-amzn-errortype"  # Bedrock names the error only there
_IN_REPLY = 200  # an error inside a reply or a stream, which names no status of its own
_ANY = range(200, 600)
_GENERATING = {_IN_REPLY, 400, 424, 500, 502}  # the statuses that providers and routers give to a model's bad output

_INTERACTIONS = "The errors page of Gemini's Interactions API"
_BAD_GENERATIONS = "malformed_(function|tool)_call|unexpected_tool_call|too_many_tool_calls|no_image"
_REFUSED_GENERATIONS = (
    "safety|recitation|language|prohibited_content|spii|blocklist|content_blocked|missing_thought_signature"
    "|parameter_unknown|out_of_range"
)


def _code(codes: str) -> str:
    """A pattern for an error whose whole `code` is one of these, since some are also common words."""
    return rf'"code": ?"({codes})"'


# The first row that fits is taken, so those with words come first.
ERROR_RULES = (
    # The model's own failure. These errors quote its output, which may hold any of the words further down.
    ErrorRule(
        Cause.MODEL_FAILED, _GENERATING, "produced invalid sequence", "Bedrock, in strands-agents/harness-sdk#649"
    ),
    ErrorRule(Cause.MODEL_FAILED, _GENERATING, "error parsing tool call", "ollama/ollama#17638"),
    ErrorRule(Cause.MODEL_FAILED, _GENERATING, "failed to parse tool call", "llama.cpp, in vxcontrol/pentagi#313"),
    ErrorRule(Cause.MODEL_FAILED, _GENERATING, "model produced invalid content", "OpenAI, in BerriAI/litellm#8020"),
    ErrorRule(Cause.MODEL_FAILED, _GENERATING, "tool_use_failed|failed_generation", "Groq, in vercel/ai#5282"),
    ErrorRule(Cause.MODEL_FAILED, _GENERATING, _code(_BAD_GENERATIONS), _INTERACTIONS),
    # A 403 for one request. The first quotes the input.
    ErrorRule(Cause.REFUSED, {403}, "flagged_input|requires moderation|input was flagged", "OpenRouter's errors page"),
    ErrorRule(Cause.REFUSED, {403}, "policy_violation|bio_policy|content_filter", "OpenAI's ResponseError type"),
    ErrorRule(
        Cause.REFUSED, {403}, "permission to access the File|CachedContent not found", "googleapis/python-genai#1218"
    ),
    # The account has no money left.
    ErrorRule(
        Cause.NO_MONEY,
        _ANY,
        "insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_exceeded",
        "OpenAI's error codes",
    ),
    ErrorRule(Cause.NO_MONEY, _ANY, "billing_error|credit balance is too low", "Anthropic's errors page"),
    ErrorRule(Cause.NO_MONEY, _ANY, "reached your [a-z ]*API usage limits", "anthropics/claude-code#2127"),
    # Gemini names a wait of seconds even for a day's quota.
    ErrorRule(Cause.NO_MONEY, _ANY, "PerDayPerProject", "Gemini's QuotaFailure details"),
    ErrorRule(Cause.NO_MONEY, {_IN_REPLY, 429}, _code("quota_exceeded|payment_required"), _INTERACTIONS),
    ErrorRule(Cause.NO_MONEY, {400}, "out of extra usage", "Anthropic, in NousResearch/hermes-agent#11736"),
    ErrorRule(Cause.NO_MONEY, {400}, "FAILED_PRECONDITION", "Gemini's troubleshooting page"),
    ErrorRule(Cause.NO_MONEY, _ANY, "too many tokens per day", "Bedrock, in minorun365/agent-book#29"),
    ErrorRule(Cause.NO_MONEY, {403}, "key limit exceeded", "OpenRouter, in RooCodeInc/Roo-Code#515"),
    ErrorRule(Cause.NO_MONEY, {400, 429}, "budget_exceeded", "LiteLLM's error reference"),
    # A key may be allowed to call models and nothing else.
    ErrorRule(Cause.REFUSED, {401}, "missing scopes", "OpenAI's restricted keys", for_model_calls=False),
    ErrorRule(Cause.REFUSED, {403}, "", "HTTP: the key is known, and may not do this", for_model_calls=False),
    # The key is bad, or may not use this model.
    ErrorRule(Cause.BAD_KEY, {403}, "access to (the )?model|model_not_found", "OpenAI, in Aider-AI/aider#1903"),
    ErrorRule(Cause.BAD_KEY, {403}, "AccessDenied|UnrecognizedClient|ExpiredToken", "Bedrock's error codes"),
    ErrorRule(Cause.BAD_KEY, {403}, "permission_error|PERMISSION_DENIED", "Anthropic's and Gemini's errors pages"),
    ErrorRule(
        Cause.BAD_KEY,
        {400},
        "API_KEY_INVALID|pass a valid API key|API key expired",
        "Gemini, in continuedev/continue#11336",
    ),
    ErrorRule(Cause.BAD_KEY, {400}, "IncompleteSignature|NotAuthorized|RequestExpired", "Bedrock's error codes"),
    ErrorRule(Cause.BAD_KEY, {_IN_REPLY}, "authentication_error|permission_error", "Anthropic's errors page"),
    ErrorRule(Cause.BAD_KEY, {_IN_REPLY}, _code("authentication|permission_denied"), _INTERACTIONS),
    # Rate limits.
    ErrorRule(Cause.SLOW_DOWN, {_IN_REPLY}, _code("too_many_requests"), _INTERACTIONS),
    ErrorRule(Cause.OVER_LIMIT, {413, 429}, "request too large for", "OpenAI's and Groq's rate limits"),
    ErrorRule(Cause.SLOW_DOWN, {402}, "in_flight_budget_exhausted", "OpenRouter's errors page"),
    ErrorRule(Cause.SLOW_DOWN, {400}, "ServiceQuotaExceeded", "botocore's model of Bedrock"),
    ErrorRule(Cause.SLOW_DOWN, {_IN_REPLY}, "throttlingException", "botocore's model of Bedrock"),
    ErrorRule(Cause.SLOW_DOWN, {_IN_REPLY}, "rate.?limit", "OpenAI's ResponseError type; Anthropic's errors page"),
    # One request is refused, inside a reply or a stream.
    ErrorRule(Cause.FORBIDDEN, {_IN_REPLY}, "data_residency_mismatch", "OpenAI's ResponseError type"),
    ErrorRule(
        Cause.REFUSED,
        {_IN_REPLY},
        r'"(code|type)": "\w*(invalid_(request|prompt)|request_too_large|context_length|previous_response'
        r"|not_found|content_filter|policy|image)",
        "OpenAI's ResponseError type; Anthropic's errors page",
    ),
    ErrorRule(Cause.REFUSED, {_IN_REPLY}, "validationException", "botocore's model of Bedrock"),
    ErrorRule(Cause.REFUSED, {_IN_REPLY}, _code(_REFUSED_GENERATIONS), _INTERACTIONS),
    # Where no words fit, the status decides.
    ErrorRule(Cause.BAD_KEY, {401}, "", "Every provider's errors page"),
    ErrorRule(Cause.FORBIDDEN, {403}, "", "HTTP: a firewall gives it for one request, and a provider for a key"),
    ErrorRule(Cause.NO_MONEY, {402}, "", "Anthropic's, DeepSeek's and OpenRouter's errors pages"),
    ErrorRule(Cause.SLOW_DOWN, {429}, "", "Every provider's errors page"),
    ErrorRule(Cause.NO_CAPACITY, {408, 409}, "", "The retry rule of OpenAI's and Anthropic's SDKs"),
    ErrorRule(Cause.NO_CAPACITY, {424}, "", "botocore's model of Bedrock"),
    ErrorRule(Cause.NO_CAPACITY, {498}, "", "Groq's flex-processing page"),
    ErrorRule(Cause.NO_CAPACITY, {499}, "", "Gemini's troubleshooting page"),
    ErrorRule(Cause.NO_CAPACITY, range(500, 600), "", "Every provider's errors page"),
    ErrorRule(Cause.NO_CAPACITY, {_IN_REPLY}, "", "Ollama's errors page; Anthropic's, for overloaded_error"),
    ErrorRule(Cause.WRONG_ADDRESS, {407}, "", "HTTP: a proxy that wants a password"),
)


def cause_of(status: int, text: str, headers: Mapping[str, str] = {}, *, calls_model: bool = True) -> Cause:
    """The cause of an HTTP error. One that no rule fits is the request's fault."""
    text = f"{headers.get(ERROR_TYPE_HEADER, '')} {text}"
    for rule in ERROR_RULES:
        applies = status in rule.statuses and (rule.for_model_calls or not calls_model)
        if applies and re.search(rule.words, text, re.IGNORECASE):
            return rule.cause
    return Cause.REFUSED


def cause_in_reply(error: Any) -> Cause:
    """The cause of an error inside a 200. OpenRouter, Gemini and vLLM give it the status that it would have had."""
    code = str(error.get("code")) if isinstance(error, dict) else ""
    return cause_of(int(code) if re.fullmatch(r"[45]\d\d", code) else _IN_REPLY, json.dumps(error))
