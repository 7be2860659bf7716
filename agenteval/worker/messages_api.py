"""Sends a Chat Completions conversation to Anthropic's Messages API, which is the only one there that takes a PDF."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

_MAX_TOKENS = 8192  # the API needs a limit, and a `models` entry can replace this one
_BLOCKS = "anthropic_blocks"  # a reply as it came, since the API wants its reasoning back unchanged
_FINISH_REASONS = {"max_tokens": "length", "refusal": "content_filter"}


def post(client: Any, model: str, messages: Sequence[Mapping[str, Any]], tools: Sequence[Any] = (), **more: Any) -> Any:
    """Makes the call with a client of OpenAI's SDK. From an async client the result must be awaited."""
    body: dict[str, Any] = {"model": model, "max_tokens": _MAX_TOKENS, "messages": [], **more}
    for message in messages:
        role, blocks = "assistant" if message["role"] == "assistant" else "user", _blocks(message)
        if message["role"] in ("system", "developer"):
            if blocks:
                body.setdefault("system", []).extend(blocks)
        elif body["messages"] and body["messages"][-1]["role"] == role:
            body["messages"][-1]["content"] += blocks
        elif blocks:
            body["messages"].append({"role": role, "content": blocks})
    if tools:
        body["tools"] = [_tool(tool["function"]) for tool in tools]
    no_header = import_module("openai").Omit()
    headers = {"anthropic-version": "2023-06-01", "x-api-key": client.api_key, "Authorization": no_header}
    return client.post("/messages", body=body, cast_to=object, options={"headers": headers})


def message_of(reply: Mapping[str, Any]) -> dict[str, Any]:
    """The reply as an assistant's message in Chat Completions."""
    blocks = reply["content"]
    calls = []
    for block in blocks:
        if block["type"] == "tool_use":
            function = {"name": block["name"], "arguments": json.dumps(block["input"])}
            calls.append({"id": block["id"], "type": "function", "function": function})
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    return {"role": "assistant", "content": text, "tool_calls": calls, _BLOCKS: blocks}


def finish_reason_of(reply: Mapping[str, Any]) -> str:
    return _FINISH_REASONS.get(reply.get("stop_reason") or "", "stop")


def _tool(function: Mapping[str, Any]) -> dict[str, Any]:
    described = {"name": function["name"], "description": function.get("description") or ""}
    return {**described, "input_schema": function["parameters"]}


def _blocks(message: Mapping[str, Any]) -> list[Any]:
    if _BLOCKS in message:
        return list(message[_BLOCKS])
    content = message.get("content")
    if message["role"] == "tool":
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content}]
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content or []
    blocks = [_block(part) for part in parts if part.get("text") != ""]  # the API refuses an empty text
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
    return blocks


def _block(part: dict[str, Any]) -> dict[str, Any]:
    if part.get("type") == "image_url":
        return {"type": "image", "source": _source(part["image_url"]["url"])}
    if part.get("type") == "file":
        return {"type": "document", "title": part["file"]["filename"], "source": _source(part["file"]["file_data"])}
    return part


def _source(url: str) -> dict[str, str]:
    if not url.startswith("data:"):
        return {"type": "url", "url": url}
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return {"type": "base64", "media_type": media_type, "data": data}
