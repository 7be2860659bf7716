"""The interface that each model API implements for the gateway, and the helpers that they share."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from agenteval.core.jsondata import decode_object, objects_in
from agenteval.core.prices import Tokens
from agenteval.core.trace.messages import is_system, text_of
from agenteval.core.trace.records import reports_failure
from agenteval.gateway.providers.errors import Cause, cause_in_reply
from agenteval.gateway.providers.streams import event_data, split_events
from agenteval.gateway.recorder import ToolRequest
from agenteval.suite.config.models import Model

Body = dict[str, Any]
FILTERED = "content_filter"  # one `finish_reason` for all the words that providers have for it
PENDING = ("queued", "in_progress")  # the statuses of a background reply that is not finished
_NOT_SETTINGS = ("model", "input", "instructions", "system")
_NESTED_SETTINGS = ("metadata", "stop", "stop_sequences", "tool_choice", "thinking", "reasoning")
_SCHEMA_FIELDS = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema")
_TOKEN_LIMITS = ("max_completion_tokens", "max_output_tokens", "max_tokens")


class BadReply(Exception):
    """A 200 response that holds no complete answer: an error object, HTML, or a stream that was cut off."""

    def __init__(self, message: str, cause: Cause = Cause.NO_CAPACITY) -> None:
        super().__init__(message)
        self.cause = cause


@dataclass(frozen=True)
class ModelReply:
    """A model's reply, in the same shape for every API."""

    raw: Any
    text: str = ""
    reasoning: str = ""  # as much of it as the provider shows
    tool_requests: list[ToolRequest] = field(default_factory=list)
    malformed_call: bool = False  # the provider could not read a tool call that the model wrote, and left it out
    finish_reason: str | None = None
    tokens: Tokens | None = None  # None if the reply does not count them
    provider_calls: list[tuple[ToolRequest, Any]] = field(
        default_factory=list
    )  # the provider's own tool calls, with results
    open_provider_calls: list[ToolRequest] = field(default_factory=list)  # those whose results come in a later reply
    late_results: list[tuple[ToolRequest, Any]] = field(default_factory=list)  # for the open calls of earlier replies
    unread_parts: list[str] = field(default_factory=list)  # what it holds that may be a tool call, in words
    id: str = ""  # by which the agent can fetch it, in an API that allows that
    pending: bool = False  # the provider still works on it, in the background
    held_ids: list[str] = field(default_factory=list)  # ids of what the provider stores for later requests
    had_effects: bool = False  # the call changed something, which a replay would not


class ApiFormat(ABC):
    """One model API's format. A subclass overrides what differs from OpenAI's Chat Completions."""

    converses = True  # false for embeddings and the like, to which the `models` entry does not apply
    billed = True
    unread_format: str | None = None  # the API's name, if agenteval cannot read its calls

    def can_override(self, body: Body, model: Model) -> bool:
        """Whether the `models` entry can be applied. If not, the request is sent as it is, and the report says so."""
        return True

    def override(self, body: Body, model: Model) -> Body:
        """The request with the `models` entry applied."""
        return body

    def with_settings(self, body: Body, model: Model, limit: str) -> Body:
        """The request with the entry's model and sampling settings. `limit` is this API's name for `max_tokens`."""
        return body | ({} if model.model is None else {"model": model.model}) | chosen_settings(model, max_tokens=limit)

    def with_usage(self, body: Body) -> Body:
        """The request, changed if need be so that the reply counts its tokens."""
        return body

    def steady(self, body: Body) -> Body:
        """The request for the cache key, without the random ids that a client gives to tool calls that had none."""
        return body

    def is_only_usage(self, event: bytes) -> bool:
        """Whether a stream's event exists only because of `with_usage`."""
        return False

    def model_of(self, body: Body) -> Any:
        """The name of what answers the request."""
        return body.get("model")

    def id_in(self, event: Body) -> str | None:
        """The reply's `id`, if this event of its stream gives it."""
        return None

    def prompt(self, body: Body) -> Any:
        """The request's messages, the system prompt first."""
        return body.get("messages")

    def settings(self, body: Body) -> Body:
        """The request's settings as one flat mapping, under the names that a `models` entry has for them."""
        return plain_settings(body)

    def tools(self, body: Body) -> list[Body]:
        """The tools that the request offers, each with its `name` or `type`, and any `description`."""
        return [object_in(one.get("function") or one.get("custom")) or one for one in objects_in(body.get("tools"))]

    def tool_schemas(self, body: Body) -> Body:
        """The JSON Schema of each offered tool's arguments, by the tool's name. A tool that has none is left out."""
        schemas = {}
        for tool in self.tools(body):
            schema = self.schema_of(tool)
            if schema:
                schemas[str(tool.get("name") or tool.get("type"))] = schema
        return schemas

    def schema_of(self, tool: Body) -> Body:
        """The JSON Schema in one of `tools`."""
        return next((object_in(tool[name]) for name in _SCHEMA_FIELDS if tool.get(name)), {})

    def parameters(self, body: Body) -> Body:
        """What a trace keeps of a request besides its prompt. A tool's settings are left out: they may hold a key."""
        tools = [
            f"{tool.get('name') or tool.get('type')}: {tool.get('description') or ''}" for tool in self.tools(body)
        ]
        return self.settings(body) | ({"tools": tools} if tools else {})

    def own_settings(self, body: Body) -> Body:
        """The agent's own value for each setting that a `models` entry can replace."""
        first, settings = next(iter(objects_in(self.prompt(body))), {}), self.settings(body)
        return {
            "temperature": settings.get("temperature"),
            "top_p": settings.get("top_p"),
            "max_tokens": next((settings[name] for name in _TOKEN_LIMITS if name in settings), None),
            "system_prompt": text_of(first.get("content")) if is_system(first) else None,
        }

    def continues(self, body: Body) -> str | None:
        """The id of an earlier reply, where the provider holds the history up to it."""
        return None

    def tool_results(self, body: Body) -> list[tuple[ToolRequest, Any]]:
        """The answered tool calls in the request's history, oldest first."""
        return []

    def read(self, content: bytes, streamed: bool) -> ModelReply:
        """Reads a response's body. Raises BadReply."""
        try:
            return self.parse(self.assemble(content) if streamed else read_object(content))
        except (LookupError, TypeError, AttributeError, ValueError):
            start = content[:200].decode(errors="replace")
            raise BadReply(f"the reply is not in the {type(self).__name__} format: {start}") from None

    def assemble(self, content: bytes) -> Body:
        """Joins a stream's events into the shape of a reply that was not streamed."""
        return read_object(content)

    @abstractmethod
    def parse(self, raw: Body) -> ModelReply:
        """Reads a whole reply. It need not check the shape, since `read` turns the resulting errors into BadReply."""


def events_in(content: bytes) -> Iterator[Body]:
    """The JSON objects in a stream of server-sent events."""
    events, rest = split_events(content)
    for data in map(event_data, [*events, rest]):
        if data and data != b"[DONE]":
            yield read_object(data)


def read_object(content: bytes) -> Body:
    value = decode_object(content)
    if value is None:
        raise BadReply(f"the reply is not a JSON object: {content[:200].decode(errors='replace')}")
    if value.get("error"):
        raise failure(value["error"])
    return value


def failure(error: Any) -> BadReply:
    return BadReply(f"the reply is an error: {json.dumps(error)}", cause_in_reply(error))


def plain_settings(fields: Body, *nested: str) -> Body:
    """The fields that are settings.

    A list or an object is kept only if it is known to be one, since any other may be a long schema or hold a key.
    """
    return {
        name: value
        for name, value in fields.items()
        if name in (*_NESTED_SETTINGS, *nested) or not (name in _NOT_SETTINGS or isinstance(value, dict | list))
    }


def chosen_settings(model: Model, *, max_tokens: str, top_p: str = "top_p") -> Body:
    """The sampling settings that the `models` entry sets, under the names that this API has for them."""
    given = {"temperature": model.temperature, top_p: model.top_p, max_tokens: model.max_tokens}
    return {name: value for name, value in given.items() if value is not None}


def with_system_prompt(given: Any, text: str) -> list[Body]:
    messages = objects_in(given)
    if messages and is_system(messages[0]):
        return [{"role": messages[0]["role"], "content": text}, *messages[1:]]
    return [{"role": "system", "content": text}, *messages]


def take_answered(waiting: list[ToolRequest], id: Any, name: Any, *, keep_id: bool = False) -> ToolRequest | None:
    """Removes and returns the waiting call that a tool's result answers, in a format where ids are optional.

    Unless `keep_id`, the call is returned without its id, since clients drop ids or make up their own. Its name and
    arguments then identify it.
    """
    fitting = [call for call in waiting if call.id == id] or [call for call in waiting if call.name == name] or waiting
    if not fitting:
        return None
    waiting.remove(fitting[0])
    return fitting[0] if keep_id else replace(fitting[0], id="")


def results_in_messages(
    messages: Any, requests_in: Callable[[Body], list[ToolRequest]], *, keep_ids: bool
) -> list[tuple[ToolRequest, Any]]:
    """The answered tool calls in a history where each result is a message of its own, after the assistant's."""
    results = []
    waiting: list[ToolRequest] = []
    for message in objects_in(messages):
        if message.get("role") == "assistant":
            waiting = requests_in(message)
        elif message.get("role") in ("tool", "function"):
            name = message.get("tool_name") or message.get("name")
            request = take_answered(waiting, message.get("tool_call_id"), name, keep_id=keep_ids)
            if request:
                results.append((request, text_of(message.get("content"))))
    return results


class HostedCalls(NamedTuple):
    """The calls of the provider's own tools in one reply. A paused turn gives a call and its result in two replies."""

    answered: list[tuple[ToolRequest, Any]]
    open: list[ToolRequest]
    late_results: list[tuple[ToolRequest, Any]]


def pair_hosted_calls(calls: list[ToolRequest], results: Mapping[str, Any]) -> HostedCalls:
    """`results` are by the id of their call."""
    called = {call.id for call in calls}
    return HostedCalls(
        [(call, results[call.id]) for call in calls if call.id in results],
        [call for call in calls if call.id not in results],
        [(ToolRequest(id, "", None), result) for id, result in results.items() if id not in called],
    )


def unknown_kinds(items: Iterable[Body], known: Collection[str]) -> list[str]:
    """For `unread_parts`: the items whose `type` is not known. A provider may add a new kind of tool call any day."""
    kinds = {str(item.get("type")) for item in items}
    return [f"an output of the kind `{kind}`" for kind in sorted(kinds) if kind not in known]


def unknown_keys(parts: Iterable[Body], known: Collection[str]) -> list[str]:
    """As `unknown_kinds`, in a format where a part's key says what kind it is."""
    strangers = [part for part in parts if not any(key in known for key in part)]
    return unknown_kinds([{"type": key} for part in strangers for key in part], ())


def unread_choices(first: list[ToolRequest], others: list[ToolRequest]) -> list[str]:
    """For `unread_parts`: a trace follows the first of several choices, but the agent may act on any."""
    seen = [(call.name, call.args) for call in first]
    names = {call.name for call in others if (call.name, call.args) not in seen}
    return [f"a further choice that calls `{name}`" for name in sorted(names)]


def with_numbered_ids(messages: Any, *places: tuple[str, str]) -> Any:
    """Replaces each id by its order of appearance. A place is the key that holds an object, and the id's key in it."""
    numbers: dict[str, int] = {}

    def walk(value: Any, holder: str) -> Any:
        if isinstance(value, list):
            return [walk(item, holder) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            key: numbers.setdefault(str(child), len(numbers)) if (holder, key) in places else walk(child, key)
            for key, child in value.items()
        }

    return walk(messages, "")


def as_failure(result: Any) -> Any:
    """A tool's result that the API marks as an error, in a form that `reports_failure` recognises."""
    return result if reports_failure(result) else {"error": result or "failed"}


def object_in(value: Any) -> Body:
    return value if isinstance(value, dict) else {}


def count(value: Any) -> int | None:
    return value if type(value) is int else None


def first_count(usage: Any, *paths: str) -> int:
    """The first count above 0 at one of these dotted paths. Providers of one format name the same count differently."""
    for path in paths:
        value = usage
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if found := count(value):
            return found
    return 0
