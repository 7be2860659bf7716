"""The steps of a trace, as typed records, and their conversion to and from JSON. The manual prints their fields.

Code tells steps apart with `isinstance`. In JSON the field `type` does that. Every field has a default, so that a
record from an older release, or a damaged one, still opens.
"""

from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, NotRequired, TypedDict, get_args

from agenteval.core.trace.files import FileReference

Record = dict[str, Any]  # a step as JSON data
WHOLE, SHORTENED = 1, 2  # a record's `format`; see repeats.py
_OPTIONAL = {"optional": True}  # marks a field that JSON leaves out while it has its default value


@dataclass(slots=True, kw_only=True)
class BaseStep:
    """What every step has, beside its `type`.

    A trace is one JSONL file for each trial, in `.agenteval/runs/ID/`, with a step on each line. It is written as the
    trial runs or, where redaction rules apply, when it ends. Readers skip and count the lines that they cannot parse.
    A field that says nothing may be left out. JSON has no `NaN` or `Infinity`, so those are stored as text.
    """

    format: int = WHOLE
    trace_id: str = ""
    task_id: str = ""
    step_index: int = 0
    turn: int = 0
    latency_ms: float = 0
    files: list[FileReference] | None = None
    """A message has the task's files for its turn. In a stored trace, any step has those that were taken out of it."""
    # These two let a stored record be written back exactly as it was read.
    other_fields: Record | None = None  # what it had that the typed fields would not write
    absent_fields: frozenset[str] = frozenset()  # what it lacked that they would write


@dataclass(slots=True, kw_only=True)
class HistoryStep(BaseStep):
    """A message from the task's `input.history`."""

    type: ClassVar[str] = "history"
    role: str = ""
    text: str = ""


@dataclass(slots=True, kw_only=True)
class MessageStep(BaseStep):
    """The user's message, which begins a turn."""

    type: ClassVar[str] = "message"
    text: str = ""


class RequestedCall(TypedDict):
    """A tool call that a model's reply asks for."""

    tool: str
    args: Any


class Charge(TypedDict):
    """One part of what a reply is billed for. Most replies have only one."""

    model: str  # as the reply names it, or empty
    usage: dict[str, float]  # under genai-prices' names, such as `cache_write_1h_tokens` and `web_searches`
    tier: dict[str, str]  # what else chooses the price, such as `service_tier`


class ModelOutput(TypedDict):
    """A model's reply, in the same shape for every provider."""

    text: str
    tool_calls: list[RequestedCall]
    finish_reason: str | None
    reasoning: NotRequired[str]


@dataclass(slots=True, kw_only=True)
class ModelCallStep(BaseStep):
    """A request to a model, and its reply."""

    type: ClassVar[str] = "model_call"
    status: str = ""  # success, parse_error or rejected
    model: Any = None  # as it was sent, and so not always text
    requested_model: Any = None  # the agent's own choice, before any override
    host: str = ""
    prompt: Any = None  # the request's messages, the system prompt first
    parameters: dict[str, Any] = field(default_factory=dict)  # the settings, and "name: description" under `tools`
    tool_schemas: dict[str, Any] | None = field(default=None, metadata=_OPTIONAL)
    """The JSON Schema of each offered tool's arguments, by name."""
    raw_output: Any = None
    output: ModelOutput = field(default_factory=lambda: ModelOutput(text="", tool_calls=[], finish_reason=None))
    input_tokens: int | None = None  # all of them, cached ones too
    cached_tokens: int = 0  # those read from the provider's prompt cache
    cache_write_tokens: int = 0  # those written to it
    output_tokens: int | None = None  # all of them, reasoning too
    reasoning_tokens: int = 0
    charges: list[Charge] | None = field(default=None, metadata=_OPTIONAL)  # what the call is priced by
    cached: bool = False  # whether it was replayed from agenteval's cache
    replaced: dict[str, Any] | None = field(default=None, metadata=_OPTIONAL)
    """The agent's own values for the settings that were overridden."""
    unread_format: str | None = field(default=None, metadata=_OPTIONAL)
    """The API's name, if agenteval cannot read its calls."""
    unread_parts: list[str] | None = field(default=None, metadata=_OPTIONAL)
    """What the reply holds that may be a tool call, but that agenteval cannot read."""
    overrides_skipped: bool = field(default=False, metadata=_OPTIONAL)  # whether it was sent as it came


@dataclass(slots=True, kw_only=True)
class ToolCallStep(BaseStep):
    """A call of a tool, and its result."""

    type: ClassVar[str] = "tool_call"
    tool: str = ""
    args: Any = None
    result: Any = None
    success: bool = False
    status: str = ""  # success, error, fault, timeout, invalid_arguments, unknown_tool, crashed or unanswered
    source: str = ""
    """Where the call was seen. The most reliable is used: the tool `service`, then the `agent`'s own report, then the
    model `traffic`. There, a call is `unanswered` if its result was never sent to the model."""
    state_diff: dict[str, Any] | None = field(default=None, metadata=_OPTIONAL)  # only for a tool that agenteval serves
    unreported: list[str] | None = field(default=None, metadata=_OPTIONAL)
    """Which of `args` and `success` no source gave."""


@dataclass(slots=True, kw_only=True)
class AnswerStep(BaseStep):
    """The agent's answer, which ends a turn. Its latency is that of the whole turn."""

    type: ClassVar[str] = "answer"
    text: str = ""
    reported_tokens: int | None = None
    retrieved: list[str] | None = field(default=None, metadata=_OPTIONAL)  # if the agent returned that


@dataclass(slots=True, kw_only=True)
class ExternalRequestStep(BaseStep):
    """An HTTP request to a host that is not a model's. Of one that bypassed the gateway, only the host is known."""

    type: ClassVar[str] = "outside_call"
    host: str = ""
    method: str | None = field(default=None, metadata=_OPTIONAL)
    url: str | None = field(default=None, metadata=_OPTIONAL)
    body: Any = field(default=None, metadata=_OPTIONAL)
    http_status: int | None = field(default=None, metadata=_OPTIONAL)
    result: Any = field(default=None, metadata=_OPTIONAL)
    source: str = ""  # recorded, task, unmatched, direct or connection
    cached: bool | None = field(default=None, metadata=_OPTIONAL)  # None if it cannot be cached


@dataclass(slots=True, kw_only=True)
class HttpCallStep(BaseStep):
    """A request to a model's provider that is not a conversation, such as an embedding."""

    type: ClassVar[str] = "http_call"
    path: str = ""
    http_status: int = 0
    cached: bool | None = field(default=None, metadata=_OPTIONAL)  # None if it was passed on without being read


@dataclass(slots=True, kw_only=True)
class WorkspaceStep(BaseStep):
    """What the agent changed in its workspace."""

    type: ClassVar[str] = "workspace"
    changes: dict[str, str] = field(default_factory=dict)  # added, modified or deleted, by path
    unlisted: int = 0  # how many added files are left out of `changes`
    patch: str = ""
    patch_cut: bool = False


@dataclass(slots=True, kw_only=True)
class CommandStep(BaseStep):
    """A command of the check `run`, which ran in the workspace."""

    type: ClassVar[str] = "command"
    command: str = ""
    timeout: float = 0
    exit_code: int | None = None  # None if it timed out
    output: str = ""  # only its end


@dataclass(slots=True, kw_only=True)
class EndStep(BaseStep):
    """How the trial ended. Its latency is that of the whole trial."""

    type: ClassVar[str] = "end"
    status: str = "error"  # completed, max_steps_reached, timeout, crashed or error
    state: dict[str, Any] = field(default_factory=dict)
    error: str | None = field(default=None, metadata=_OPTIONAL)
    traceback: str | None = field(default=None, metadata=_OPTIONAL)
    returned_state: bool = field(default=False, metadata=_OPTIONAL)  # whether the agent gave a `state`
    task_tools: dict[str, str] | None = field(default=None, metadata=_OPTIONAL)
    """How each of the task's tools reached a framework's agent."""
    user_stopped: str | None = field(default=None, metadata=_OPTIONAL)  # a simulated user's last words
    out_of_turns: int | None = field(default=None, metadata=_OPTIONAL)
    """The turns that were taken, if a simulated user was not done by then."""
    parting_turn: int | None = field(default=None, metadata=_OPTIONAL)  # its message came with the user's stop
    retries: int | None = field(default=None, metadata=_OPTIONAL)


@dataclass(slots=True, kw_only=True)
class UnknownStep(BaseStep):
    """A stored record of a type that this release does not know. Its content is in `other_fields`."""

    type: str


KnownStep = (
    HistoryStep
    | MessageStep
    | ModelCallStep
    | ToolCallStep
    | AnswerStep
    | ExternalRequestStep
    | HttpCallStep
    | WorkspaceStep
    | CommandStep
    | EndStep
)
Step = KnownStep | UnknownStep
COMMON_FIELDS = ("format", "trace_id", "task_id", "step_index", "type", "turn", "latency_ms")


class _Layout(NamedTuple):
    """The JSON fields of one class of step."""

    names: tuple[str, ...]  # in the order in which they are written
    required: frozenset[str]
    optional: dict[str, Any]  # each with the value at which it is left out


def _layout_of(step_class: type[Step]) -> _Layout:
    own = [one for one in fields(step_class)[len(fields(BaseStep)) :] if one.name != "type"]
    names = (*COMMON_FIELDS, *(one.name for one in own), "files")
    optional = {one.name: one.default for one in own if one.metadata.get("optional")} | {"files": None}
    return _Layout(names, frozenset(names).difference(optional), optional)


_CLASSES: dict[str, type[Step]] = {step_class.type: step_class for step_class in get_args(KnownStep)}
_LAYOUTS: dict[type[Step], _Layout] = {step_class: _layout_of(step_class) for step_class in get_args(Step)}


def to_record(step: Step) -> Record:
    """The step as it is stored, and as users' scorers get it."""
    layout = _LAYOUTS[type(step)]
    record = {name: getattr(step, name) for name in layout.names}
    for name, default in layout.optional.items():
        if record[name] is default:
            del record[name]
    for name in step.absent_fields:
        del record[name]
    if step.other_fields:
        record |= step.other_fields
    return record


def from_record(record: Record) -> Step:
    """The step that a stored record holds. The record's `type` must be text."""
    step_class = _CLASSES.get(record["type"], UnknownStep)
    layout = _LAYOUTS[step_class]
    typed, others = {}, {}
    for name, value in record.items():
        if name in layout.required or (name in layout.optional and value is not layout.optional[name]):
            typed[name] = value
        else:
            others[name] = value
    if step_class is not UnknownStep:
        del typed["type"]
    step = step_class(**typed)
    if others:
        step.other_fields = others
    if not record.keys() >= layout.required:
        step.absent_fields = layout.required.difference(record)
    return step
