"""Anthropic's Messages API, which Vertex offers too."""

from collections.abc import Iterator
from typing import Any

from agenteval.core.jsondata import decode_or_keep, objects_in
from agenteval.core.trace.messages import text_of
from agenteval.gateway.providers.base import (
    ApiFormat,
    BadReply,
    Body,
    ModelReply,
    as_failure,
    events_in,
    object_in,
    pair_hosted_calls,
    unknown_kinds,
)
from agenteval.gateway.providers.usage import messages_tokens
from agenteval.gateway.recorder import ToolRequest
from agenteval.suite.config.models import Model

_HOSTED_CALLS = ("server_tool_use", "mcp_tool_use")
_KNOWN_BLOCKS = (
    *("text", "thinking", "redacted_thinking", "container_upload", "compaction", "fallback", "mcp_tool_listing"),
    *("tool_use", *_HOSTED_CALLS),
    # These were cut off while the model wrote them, so no tool ran.
    *(f"incomplete_{kind}" for kind in ("text", "thinking", "tool_use", *_HOSTED_CALLS)),
)
_STREAMED_FIELDS = ("text", "thinking", "signature", "partial_json")


class Messages(ApiFormat):
    """Anthropic's `/messages`, also on Vertex. Tried with anthropic."""

    def override(self, body: Body, model: Model) -> Body:
        body = self.with_settings(body, model, "max_tokens")
        prompt_is_in_thread = self.continues(body) and "system" not in body
        return body if model.system_prompt is None or prompt_is_in_thread else body | {"system": model.system_prompt}

    def prompt(self, body: Body) -> Any:
        system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        return system + objects_in(body.get("messages"))

    def continues(self, body: Body) -> str | None:
        thread = body.get("thread")
        return thread.get("previous_message_id") if isinstance(thread, dict) else None

    def tool_results(self, body: Body) -> list[tuple[ToolRequest, Any]]:
        return [
            (ToolRequest(str(block.get("tool_use_id")), "", None), _result(block))
            for message in objects_in(body.get("messages"))
            for block in objects_in(message.get("content"))
            if block.get("type") == "tool_result"
        ]

    def events(self, content: bytes) -> Iterator[Body]:
        return events_in(content)

    def assemble(self, content: bytes) -> Body:
        message: Body = {}
        blocks: dict[int, Body] = {}
        for event in self.events(content):
            kind = event.get("type")
            if kind == "message_start":
                message = event["message"]
                blocks = dict(enumerate(objects_in(message.get("content"))))  # it may already hold whole blocks
            elif kind == "content_block_start":
                block = blocks[event["index"]] = event["content_block"]
                if block.get("type") == "fallback":  # another model takes over from the one that the stream first named
                    message["model"] = block["to"]["model"]
            elif kind == "content_block_delta":
                block, delta = blocks[event["index"]], event["delta"]
                block |= {name: (block.get(name) or "") + delta[name] for name in _STREAMED_FIELDS if name in delta}
            elif kind == "message_delta":  # its counts are totals, not increments
                totals = {name: value for name, value in (event.get("usage") or {}).items() if value is not None}
                message |= event["delta"] | {"usage": (message.get("usage") or {}) | totals}
            elif kind == "message_stop" and message:
                for block in blocks.values():
                    if arguments := block.pop("partial_json", ""):
                        block["input"] = decode_or_keep(arguments)
                return message | {"content": list(blocks.values())}
        raise BadReply("the stream ended before the reply did")

    def parse(self, raw: Body) -> ModelReply:
        blocks = list(raw["content"])

        def of_type(*kinds: str) -> list[Body]:
            return [block for block in blocks if block.get("type") in kinds]

        answers = [block for block in blocks if str(block.get("type")).endswith("_tool_result")]
        results = {str(block.get("tool_use_id")): _result(block) for block in answers}
        hosted = pair_hosted_calls(list(map(_request, of_type(*_HOSTED_CALLS))), results)
        return ModelReply(
            raw=raw,
            text=text_of(of_type("text")),
            reasoning="".join(block.get("thinking") or "" for block in of_type("thinking")),
            tool_requests=list(map(_request, of_type("tool_use"))),
            provider_calls=hosted.answered,
            open_provider_calls=hosted.open,
            late_results=hosted.late_results,
            unread_parts=unknown_kinds([block for block in blocks if block not in answers], _KNOWN_BLOCKS),
            malformed_call=raw.get("stop_reason") == "schema_enforcement_failed" and bool(of_type("tool_use")),
            finish_reason=raw.get("stop_reason"),
            tokens=messages_tokens(raw),
            held_ids=[str(held["id"]) for held in (raw, raw.get("container") or {}) if held.get("id")],
            had_effects=bool(of_type("mcp_tool_use", "mcp_tool_result")),
        )


def _request(block: Body) -> ToolRequest:
    return ToolRequest(str(block.get("id")), str(block.get("name")), block.get("input"))


def _result(block: Body) -> Any:
    content = object_in(block.get("content"))
    if str(content.get("type")).endswith("_tool_result_error"):  # how a hosted tool fails
        return {"error": content.get("error_code") or "failed"} | content
    result = text_of(block.get("content")) or block.get("content")
    return as_failure(result) if block.get("is_error") else result
