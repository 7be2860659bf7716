"""These calls use Chat Completions, or OpenAI's Responses API for the models that need it.

Those are the codex, pro and deep-research models, and GPT-5.6 and later where a task has tools. A model with another
name, such as an Azure deployment, moves to Responses once Chat Completions refuses it, which `--offline` cannot replay.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from .content_parts import for_responses

_NOT_IN_CHAT = re.compile(
    r"(gpt-.*|o\d(-mini)?)-(codex|pro|deep-research|cyber|rosalind|law|healthcare)\b"
    r"|gpt-(daybreak|rosalind)|codex-|computer-use-"
)
_NO_TOOLS_IN_CHAT = re.compile(r"gpt-(5\.([6-9]|\d\d)|[6-9])")
_REFUSAL = re.compile(r"v1/responses|not a chat model")
_FINISH_REASONS = {"max_output_tokens": "length", "content_filter": "content_filter"}


def is_needed(model: str, *, with_tools: bool = False) -> bool:
    """Whether the model's name shows that Chat Completions would refuse the request."""
    return bool(_NOT_IN_CHAT.match(model) or (with_tools and _NO_TOOLS_IN_CHAT.match(model)))


def is_asked_for(error: Exception) -> bool:
    """Whether Chat Completions refused a model that needs this API, as it does for one whose name is not known here."""
    return getattr(error, "status_code", None) in (400, 404) and bool(_REFUSAL.search(str(error)))


def post(client: Any, model: str, items: Sequence[dict[str, Any]], tools: Sequence[Any] = (), **more: Any) -> Any:
    """Makes the call with a client of OpenAI's SDK. From an async client the result must be awaited.

    `tools` and `more` are as Chat Completions takes them.
    """
    if "response_format" in more:
        form = more.pop("response_format")
        more["text"] = {"format": {"type": form["type"], "strict": False, **form["json_schema"]}}
    if tools:
        more["tools"] = [{"type": "function", "strict": False, **tool["function"]} for tool in tools]
    return client.responses.create(
        model=model,
        input=[for_responses(item) for item in items],
        store=False,  # so that a replayed reply refers to nothing that the provider must still hold
        include=["reasoning.encrypted_content"],
        **more,
    )


def answer_in(items: Sequence[Mapping[str, Any]]) -> str:
    """The text of a reply's output, without the commentary that the model writes while it works."""
    messages = [item for item in items if item["type"] == "message" and item.get("phase") != "commentary"]
    return "".join(part.get("text") or part.get("refusal") or "" for item in messages for part in item["content"])


def finish_reason_of(reply: Mapping[str, Any]) -> str:
    return _FINISH_REASONS.get((reply.get("incomplete_details") or {}).get("reason") or "", "stop")
