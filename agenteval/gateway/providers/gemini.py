"""Gemini's generateContent, on Google's own API and on Vertex."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from agenteval.core.jsondata import camel_or_snake, decode_or_keep, objects_in, snake_case
from agenteval.core.trace.messages import text_of
from agenteval.gateway.providers.base import (
    FILTERED,
    ApiFormat,
    BadReply,
    Body,
    ModelReply,
    chosen_settings,
    events_in,
    failure,
    object_in,
    plain_settings,
    take_answered,
    unknown_keys,
    unread_choices,
    with_numbered_ids,
)
from agenteval.gateway.providers.errors import Cause
from agenteval.gateway.providers.usage import gemini_tokens
from agenteval.gateway.recorder import ToolRequest
from agenteval.suite.config.models import Model

_FILTERS = re.compile(r"SAFETY|RECITATION|LANGUAGE|BLOCKLIST|PROHIBITED_CONTENT|SPII|MODEL_ARMOR|ESCALATION")
_PATH_STEP = re.compile(r"""\.([^.\[]+)|\[(\d+)\]|\[['"](.*?)['"]\]""")
_KNOWN_PARTS = (
    *("text", "thought", "thoughtSignature", "inlineData", "fileData", "audioTranscription", "mediaProcessing"),
    *("functionCall", "function_call", "functionResponse", "executableCode", "codeExecutionResult"),
    *("toolCall", "toolResponse", "partMetadata", "mediaResolution"),
    *(f"{kind}Metadata" for kind in ("video", "speech", "document", "spreadsheet", "audio", "image")),
)
_UNUSABLE_CALLS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")
_RESULT_WRAPPERS = ({"output"}, {"result"}, {"content"}, {"name", "content"})


class Gemini(ApiFormat):
    """Gemini's `generateContent`, also on Vertex. Tried with google-genai, litellm, @google/genai and
    @ai-sdk/google.
    """

    def can_override(self, body: Body, model: Model) -> bool:
        # A cached content holds its own system prompt, and is tied to its model.
        return not camel_or_snake(body, "cachedContent") or (
            model.system_prompt is None and model.model in (None, body["model"])
        )

    def override(self, body: Body, model: Model) -> Body:
        body = body | {"model": model.model or body.get("model")}
        if chosen := chosen_settings(model, top_p="topP", max_tokens="maxOutputTokens"):
            body = _with_fields(body, {"generationConfig": _with_fields(_config(body), chosen)})
        if model.system_prompt is not None:
            body = _with_fields(body, {"systemInstruction": {"parts": [{"text": model.system_prompt}]}})
        return body

    def steady(self, body: Body) -> Body:
        holders = ("functionCall", "functionResponse", "function_call", "function_response")
        return body | {"contents": with_numbered_ids(body.get("contents"), *((name, "id") for name in holders))}

    def prompt(self, body: Body) -> Any:
        system = _parts(object_in(camel_or_snake(body, "systemInstruction")))
        messages = [
            {"role": "assistant" if turn.get("role") == "model" else "user", "content": _parts(turn)}
            for turn in _listed(body.get("contents"))
        ]
        return [{"role": "system", "content": system}, *messages] if system else messages

    def settings(self, body: Body) -> Body:
        config = {snake_case(name): value for name, value in _config(body).items()}
        config["max_tokens"] = config.pop("max_output_tokens", None)
        config["stop"] = config.pop("stop_sequences", None)
        config["thinking"] = config.pop("thinking_config", None)
        config["tool_choice"] = camel_or_snake(object_in(camel_or_snake(body, "toolConfig")), "functionCallingConfig")
        config["safety_settings"] = camel_or_snake(body, "safetySettings")
        config["cached_content"] = camel_or_snake(body, "cachedContent")
        return plain_settings({name: value for name, value in config.items() if value is not None}, "safety_settings")

    def tools(self, body: Body) -> list[Body]:
        tools: list[Body] = []
        for group in _listed(body.get("tools")):
            for kind, value in group.items():
                name = snake_case(kind)
                tools += _listed(value) if name == "function_declarations" else [{"name": name}]
        return tools

    def tool_results(self, body: Body) -> list[tuple[ToolRequest, Any]]:
        results = []
        waiting: list[ToolRequest] = []
        for turn in _listed(body.get("contents")):
            waiting = list(map(_request, _of_kind(_parts(turn), "functionCall"))) or waiting
            for answer in _of_kind(_parts(turn), "functionResponse"):
                if request := take_answered(waiting, answer.get("id"), answer.get("name")):
                    results.append((request, _result(answer.get("response"))))
        return results

    def read(self, content: bytes, streamed: bool) -> ModelReply:
        # Without `alt=sse`, a stream is one JSON list.
        return super().read(content, streamed or content.lstrip().startswith(b"["))

    def assemble(self, content: bytes) -> Body:
        whole: Body = {}
        candidates: dict[int, Body] = {0: {}}
        parts: dict[int, list[Body]] = defaultdict(list)
        for chunk in _chunks(content):
            whole |= chunk | {"usageMetadata": whole.get("usageMetadata", {}) | (chunk.get("usageMetadata") or {})}
            for piece in objects_in(chunk.get("candidates")):
                index = piece.get("index") or 0
                _add_fields(candidates.setdefault(index, {}), piece)
                for part in _parts(object_in(piece.get("content"))):
                    _add_part(parts[index], part)
        if not candidates[0].get("finishReason") and not _is_blocked(whole):
            raise BadReply("the stream ended before the reply did")
        for index, candidate in candidates.items():
            candidate["content"] = {"role": "model", "parts": parts[index]}
        return whole | {"candidates": list(candidates.values())}

    def parse(self, raw: Body) -> ModelReply:
        candidate = {} if _is_blocked(raw) else raw["candidates"][0]
        parts = _parts(candidate.get("content") or {})
        reason = candidate.get("finishReason")
        is_filtered = _is_blocked(raw) or _FILTERS.search(reason or "")
        if reason == "PUP_LIMITED_DISABLED":
            raise BadReply(f"the provider has limited or disabled the account ({reason})", Cause.FORBIDDEN)
        queries = [query for one in objects_in(raw.get("candidates")) for query in _search_queries(one)]
        return ModelReply(
            raw=raw,
            text=text_of([part for part in parts if not part.get("thought")]),
            reasoning=text_of([part for part in parts if part.get("thought")]),
            tool_requests=list(map(_request, _of_kind(parts, "functionCall"))),
            unread_parts=_unread_parts(objects_in(raw.get("candidates"))),
            malformed_call=reason in _UNUSABLE_CALLS,
            provider_calls=list(_provider_calls(candidate, parts)),
            finish_reason=FILTERED if is_filtered else reason and reason.lower(),
            tokens=gemini_tokens(raw, len(set(queries))),
            had_effects=any("MCP" in str(call.get("toolType")) for call in _of_kind(parts, "toolCall")),
        )


def _with_fields(value: Body, fields: Body) -> Body:
    other_spellings = set(map(snake_case, fields))
    return {name: own for name, own in value.items() if name not in other_spellings} | fields


def _listed(value: Any) -> list[Body]:
    """The objects of a list. A request may give one object in place of a list."""
    return [value] if isinstance(value, dict) else objects_in(value)


def _config(body: Body) -> Body:
    return object_in(camel_or_snake(body, "generationConfig"))


def _parts(turn: Body) -> list[Body]:
    return _listed(turn.get("parts"))


def _of_kind(parts: list[Body], kind: str) -> list[Body]:
    return objects_in([camel_or_snake(part, kind) for part in parts])


def _is_blocked(raw: Body) -> bool:
    return bool(object_in(raw.get("promptFeedback")).get("blockReason"))


def _request(call: Body) -> ToolRequest:
    return ToolRequest(str(call.get("id") or ""), str(call.get("name")), call.get("args"))


def _result(response: Any) -> Any:
    """What a tool returned. The API takes only an object, so clients wrap other values."""
    if isinstance(response, dict) and set(response) in _RESULT_WRAPPERS:
        return next(value for name, value in response.items() if name != "name")
    return response


def _chunks(content: bytes) -> Iterable[Body]:
    if not content.lstrip().startswith(b"["):
        return events_in(content)
    chunks = objects_in(decode_or_keep(content.decode()))
    if errors := [chunk["error"] for chunk in chunks if chunk.get("error")]:
        raise failure(errors[0])
    return chunks


def _add_fields(candidate: Body, piece: Body) -> None:
    """A later field replaces an earlier one, but the sources of an answer may be spread over several chunks."""
    grounding = object_in(candidate.get("groundingMetadata"))
    for name, value in object_in(piece.get("groundingMetadata")).items():
        earlier = grounding.get(name) or []
        grounding[name] = earlier + [one for one in value if one not in earlier] if isinstance(value, list) else value
    candidate |= {name: value for name, value in (piece | {"groundingMetadata": grounding}).items() if value}


def _add_part(parts: list[Body], part: Body) -> None:
    last, piece = parts[-1] if parts else {}, part.get("functionCall")
    if "text" in part and "text" in last and part.get("thought") == last.get("thought"):
        last |= part | {"text": last["text"] + part["text"]}
    elif piece is None:
        parts.append(part)
    else:
        # Vertex can stream a call: first its name, and then its arguments, each under a JSON path.
        if piece.get("name"):
            parts.append(part)
        call = _of_kind(parts, "functionCall")[-1]
        for argument in objects_in(piece.pop("partialArgs", None)):
            steps = [int(n) if n else key or quoted for key, n, quoted in _PATH_STEP.findall(argument["jsonPath"])]
            call["args"] = _with_argument(call.get("args"), steps, argument)


def _with_argument(value: Any, steps: list[Any], argument: Body) -> Any:
    """The arguments so far, with a streamed piece added at the path `steps`."""
    if not steps and "stringValue" in argument:
        return (value or "") + argument["stringValue"]
    if not steps:
        return argument.get("numberValue", argument.get("boolValue", value))
    step, *rest = steps
    if isinstance(step, str):
        return (value or {}) | {step: _with_argument((value or {}).get(step), rest, argument)}
    items = value or []
    return [
        *items[:step],
        _with_argument(items[step] if step < len(items) else None, rest, argument),
        *items[step + 1 :],
    ]


def _unread_parts(candidates: list[Body]) -> list[str]:
    unknown, calls = [], []
    for candidate in candidates:
        parts = _parts(object_in(candidate.get("content")))
        unknown += unknown_keys(parts, _KNOWN_PARTS)
        hosted = [request for request, _ in _provider_calls(candidate, parts)]
        calls.append([*map(_request, _of_kind(parts, "functionCall")), *hosted])
    in_others = [request for requests in calls[1:] for request in requests]
    return unknown + (unread_choices(calls[0], in_others) if in_others else [])


def _search_queries(candidate: Body) -> list[str]:
    grounding = object_in(candidate.get("groundingMetadata"))
    return [
        query for name in ("webSearchQueries", "imageSearchQueries") for query in grounding.get(name) or () if query
    ]


def _provider_calls(candidate: Body, parts: list[Body]) -> Iterator[tuple[ToolRequest, Any]]:
    """The calls of Google's own tools, such as search and code execution, with their results."""
    runs = iter(_of_kind(parts, "codeExecutionResult"))
    for code in _of_kind(parts, "executableCode"):
        run = next(runs, {})
        result = run.get("output") if run.get("outcome") == "OUTCOME_OK" else {"error": run.get("output") or "failed"}
        yield ToolRequest("", "code_execution", {"code": code.get("code")}), result
    responses = {answer.get("id"): answer.get("response") for answer in _of_kind(parts, "toolResponse")}
    shown = set()
    for call in _of_kind(parts, "toolCall"):
        name = call.get("toolName") or re.sub("_(web|image)$", "", str(call.get("toolType")).lower())
        shown.add(name)
        yield ToolRequest("", name, call.get("args")), responses.get(call.get("id"))
    # Unless the request asks to see them, searches and fetches show only in the sources of the answer.
    grounding = object_in(candidate.get("groundingMetadata"))
    sources, queries = objects_in(grounding.get("groundingChunks")), _search_queries(candidate)
    if queries and "google_search" not in shown:
        yield ToolRequest("", "google_search", {"queries": queries}), grounding.get("groundingChunks")
    if (places := _of_kind(sources, "maps")) and "google_maps" not in shown:
        yield ToolRequest("", "google_maps", {}), places
    passages, asked = _of_kind(sources, "retrievedContext"), grounding.get("retrievalQueries")
    if (passages or (asked and not places)) and not shown & {"file_search", "retrieval"}:
        name = "file_search" if any("fileSearchStore" in passage for passage in passages) else "retrieval"
        yield ToolRequest("", name, {"queries": asked} if asked else {}), passages
    pages = object_in(candidate.get("urlContextMetadata")).get("urlMetadata")
    if pages and "url_context" not in shown:
        yield ToolRequest("", "url_context", {"urls": [page.get("retrievedUrl") for page in pages]}), pages
