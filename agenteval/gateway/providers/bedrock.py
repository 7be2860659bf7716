"""Amazon Bedrock: its own Converse API, and Claude's Messages API behind InvokeModel. Both stream binary frames."""

from base64 import b64decode
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from agenteval.core.jsondata import decode_or_keep, objects_in
from agenteval.core.trace.messages import text_of
from agenteval.gateway.providers.base import (
    FILTERED,
    ApiFormat,
    BadReply,
    Body,
    ModelReply,
    as_failure,
    chosen_settings,
    failure,
    object_in,
    plain_settings,
    read_object,
    unknown_keys,
)
from agenteval.gateway.providers.messages import Messages
from agenteval.gateway.providers.streams import frames_in
from agenteval.gateway.providers.usage import read_tokens
from agenteval.gateway.recorder import ToolRequest
from agenteval.suite.config.models import Model

_FILTERS = ("guardrail_intervened", "content_filtered")
_SETTINGS = {"maxTokens": "max_tokens", "topP": "top_p", "stopSequences": "stop"}
_KNOWN_BLOCKS = (
    *("text", "image", "document", "video", "audio", "guardContent", "cachePoint", "reasoningContent"),
    *("citationsContent", "searchResult", "toolUse", "toolResult", "toolAddition", "toolRemoval"),
)
_GUARDRAIL = "amazon-bedrock-guardrailAction"


def _events(content: bytes) -> Iterator[tuple[str, Body]]:
    for headers, payload in frames_in(content):
        if kind := headers.get(":exception-type") or headers.get(":error-code"):
            raise failure({"type": kind, "message": headers.get(":error-message") or payload.decode(errors="replace")})
        yield headers[":event-type"], read_object(payload)


class ClaudeOnBedrock(Messages):
    """Anthropic's Messages behind Bedrock's InvokeModel, where a guardrail can stop the reply. Tried with anthropic."""

    def events(self, content: bytes) -> Iterator[Body]:
        return (read_object(b64decode(event["bytes"])) for kind, event in _events(content) if kind == "chunk")

    def assemble(self, content: bytes) -> Body:
        stopped = any(event.get(_GUARDRAIL) == "INTERVENED" for event in self.events(content))
        return super().assemble(content) | ({_GUARDRAIL: "INTERVENED"} if stopped else {})

    def parse(self, raw: Body) -> ModelReply:
        reply = super().parse(raw)
        return replace(reply, finish_reason=FILTERED) if raw.get(_GUARDRAIL) == "INTERVENED" else reply


class Converse(ApiFormat):
    """Bedrock's Converse and ConverseStream. Tried with boto3."""

    def can_override(self, body: Body, model: Model) -> bool:
        return ":prompt/" not in str(body.get("model"))  # a managed prompt holds its own model, text and settings

    def override(self, body: Body, model: Model) -> Body:
        body = body | {"model": model.model or body.get("model")}
        if chosen := chosen_settings(model, top_p="topP", max_tokens="maxTokens"):
            body["inferenceConfig"] = object_in(body.get("inferenceConfig")) | chosen
        if model.system_prompt is not None:
            body["system"] = [{"text": model.system_prompt}]
        return body

    def prompt(self, body: Body) -> Any:
        system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        return system + objects_in(body.get("messages"))

    def settings(self, body: Body) -> Body:
        own = {_SETTINGS.get(name, name): value for name, value in object_in(body.get("inferenceConfig")).items()}
        more = {
            "tool_choice": object_in(body.get("toolConfig")).get("toolChoice"),
            "guardrail": body.get("guardrailConfig"),
        }
        own |= {name: value for name, value in more.items() if value}
        return plain_settings(object_in(body.get("additionalModelRequestFields")) | own, "guardrail")

    def tools(self, body: Body) -> list[Body]:
        tools = objects_in(object_in(body.get("toolConfig")).get("tools"))
        return _of_kind(tools, "toolSpec") + _of_kind(tools, "systemTool")

    def schema_of(self, tool: Body) -> Body:
        return object_in(object_in(tool.get("inputSchema")).get("json"))

    def tool_results(self, body: Body) -> list[tuple[ToolRequest, Any]]:
        return [
            (ToolRequest(str(answer.get("toolUseId")), "", None), _result(answer))
            for message in objects_in(body.get("messages"))
            for answer in _of_kind(objects_in(message.get("content")), "toolResult")
        ]

    def assemble(self, content: bytes) -> Body:
        whole: Body = {}
        blocks: dict[int, Body] = {}
        for kind, event in _events(content):
            event.pop("p", None)  # padding
            if kind == "contentBlockStart":
                blocks[event["contentBlockIndex"]] = event["start"]
            elif kind == "contentBlockDelta":
                _add_delta(blocks.setdefault(event["contentBlockIndex"], {}), event["delta"])
            elif kind in ("messageStop", "metadata"):
                whole |= event
        if "stopReason" not in whole or "usage" not in whole:
            raise BadReply("the stream ended before the reply did")
        for call in _of_kind(list(blocks.values()), "toolUse"):
            call["input"] = decode_or_keep(call.get("input")) or {}
        return whole | {"output": {"message": {"role": "assistant", "content": list(blocks.values())}}}

    def parse(self, raw: Body) -> ModelReply:
        blocks = list(raw["output"]["message"]["content"])
        reason, calls = raw.get("stopReason"), _of_kind(blocks, "toolUse")
        results = {answer["toolUseId"]: _result(answer) for answer in _of_kind(blocks, "toolResult")}
        served = [call for call in calls if call.get("type") == "server_tool_use"]
        return ModelReply(
            raw=raw,
            text="".join(
                text_of(object_in(block.get("citationsContent")).get("content") or [block]) for block in blocks
            ),
            reasoning=text_of(_of_kind(_of_kind(blocks, "reasoningContent"), "reasoningText")),
            tool_requests=[_request(call) for call in calls if call not in served],
            unread_parts=unknown_keys(blocks, _KNOWN_BLOCKS),
            malformed_call=reason == "malformed_tool_use",
            provider_calls=[(_request(call), results.get(call["toolUseId"])) for call in served],
            finish_reason=FILTERED if reason in _FILTERS else reason,
            tokens=read_tokens(raw, "aws"),
        )


def _of_kind(blocks: list[Body], kind: str) -> list[Body]:
    return objects_in([block.get(kind) for block in blocks])


def _add_delta(block: Body, delta: Body) -> None:
    if "text" in delta:
        block["text"] = block.get("text", "") + delta["text"]
    elif "toolUse" in delta:
        block["toolUse"]["input"] = block["toolUse"].get("input", "") + delta["toolUse"]["input"]
    elif "toolResult" in delta:
        block["toolResult"].setdefault("content", []).extend(delta["toolResult"])
    elif "reasoningContent" in delta:
        so_far = block.setdefault("reasoningContent", {"reasoningText": {}})["reasoningText"]
        so_far |= {name: so_far.get(name, "") + piece for name, piece in delta["reasoningContent"].items()}


def _request(call: Body) -> ToolRequest:
    return ToolRequest(str(call.get("toolUseId")), str(call.get("name")), call.get("input"))


def _result(answer: Body) -> Any:
    blocks = objects_in(answer.get("content"))
    result = blocks[0]["json"] if len(blocks) == 1 and "json" in blocks[0] else text_of(blocks) or blocks
    return as_failure(result) if answer.get("status") == "error" else result
