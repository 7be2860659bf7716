"""Builds a conversation from a trace's spans. No span has all model and tool calls, so they are merged by time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from agenteval.commands.importers import conventions
from agenteval.commands.importers.conversation import NO_TEXT, LoggedCall, LoggedConversation, LoggedTurn, Skipped
from agenteval.commands.importers.messages import (
    MessageEvent,
    Said,
    ToolResult,
    attach_result,
    events_in,
    first_of,
    turns_of,
)
from agenteval.core.jsondata import Json, as_text, decode_or_keep

_QUESTION_KEYS = ("input", "question", "query", "message", "prompt")


@dataclass(kw_only=True)
class Span:
    """One span of a trace, in the same form whichever tracer exported it."""

    id: object
    parent: object
    start: float
    attributes: Json
    events: list[tuple[str, Json]] = field(default_factory=list)  # each event's name and attributes


# A trace's id, and a function that reads its spans. Reading is put off so that a damaged trace is skipped on its own
# and does not fail the whole file.
RawTrace = tuple[str, Callable[[], list[Span]]]


def conversations(traces: Iterable[RawTrace], source: str) -> Iterator[LoggedConversation | Skipped]:
    """Each session as one conversation, whose turns are its traces. A span or trace exported twice counts once."""
    sessions: dict[object, dict[tuple[float, str], LoggedConversation]] = defaultdict(dict)
    for trace_id, read_spans in traces:
        where = f"{source}: trace {trace_id}"
        try:
            distinct = {span.id or id(span): span for span in read_spans()}
            spans = sorted(distinct.values(), key=lambda span: span.start)
            conversation = _ConversationBuilder(spans, where).conversation()
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
            fault = f"{error} is missing" if isinstance(error, KeyError) else "a field does not hold what it should"
            yield Skipped(where, f"is damaged: {fault}")
            continue
        if not conversation.turns:
            yield Skipped(where, "has no user message with a reply. The tracer must record the content of messages")
            continue
        session = next(filter(None, (conventions.session_of(span.attributes) for span in spans)), None)
        sessions[session or object()][spans[0].start, str(trace_id)] = conversation
    for parts in sessions.values():
        first, *later = (parts[key] for key in sorted(parts))
        for one in later:
            first.turns += one.turns
            first.tools |= one.tools
        yield first


class _ConversationBuilder:
    """Walks the spans of one trace in order of time, and collects its turns."""

    def __init__(self, spans: list[Span], where: str) -> None:
        self._spans = spans
        self._by_id = {span.id: span for span in spans}
        # Both are keyed by `id(span)`, since a span's own id may be missing.
        self._tools: dict[int, LoggedCall] = {}
        self._models: dict[int, conventions.LoggedModelCall] = {}
        for span in spans:
            tool_call = conventions.tool_call(span.attributes)
            model_call = conventions.model_call(span.attributes, span.events)
            if tool_call:
                self._tools[id(span)] = tool_call
            elif model_call:
                self._models[id(span)] = model_call
        self._conversation = LoggedConversation(
            where, [LoggedTurn("")]
        )  # a tool may run before any model sees the question
        self._asked: list[str] = []  # the user's messages, as the main agent's model got them
        self._files_given = 0  # how many files those messages had
        self._waiting: list[LoggedCall] = []  # the calls of this turn that have no result yet

    @property
    def _turn(self) -> LoggedTurn:
        return self._conversation.turns[-1]

    def conversation(self) -> LoggedConversation:
        for span in self._spans:
            ancestors = list(self._ancestors(span))
            if any(id(outer) in self._tools for outer in ancestors):
                continue  # what a tool does inside is part of its result
            self._conversation.tools |= conventions.tools_described(span.attributes)
            if id(span) in self._tools:
                self._add_tool_call(self._tools[id(span)])
            elif id(span) in self._models and not any(id(outer) in self._models for outer in ancestors):
                # A model span inside another is the same call, recorded by a second library.
                call = self._models[id(span)]
                self._add_model_call(call.given, call.reply, ancestors)
        self._fill_in_from_outer_spans()
        self._conversation.turns = [
            turn for turn in self._conversation.turns if turn.message and (turn.answer or turn.made)
        ]
        return self._conversation

    def _ancestors(self, span: Span) -> Iterator[Span]:
        """The spans around this one, innermost first. A damaged trace may have a cycle, which ends the walk."""
        seen = {id(span)}
        while span.parent:
            parent = self._by_id.get(span.parent)
            if parent is None or id(parent) in seen:
                return
            seen.add(id(parent))
            yield parent
            span = parent

    def _add_model_call(self, given: list[MessageEvent], reply: list[MessageEvent], ancestors: list[Span]) -> None:
        asked = list(filter(None, map(_user_text, given)))
        # A result without an id can be matched only while it is new, at the end of the messages.
        newest = len(list(takewhile(lambda event: isinstance(event, ToolResult), reversed(given))))
        for index, event in enumerate(given):
            if isinstance(event, ToolResult) and (event.id or index >= len(given) - newest):
                self._attach_result(self._waiting, event)
        # A new turn starts only if the user's messages extend those seen so far. The prompt of another agent, such as a
        # critic, does not.
        if len(asked) > len(self._asked) and asked[: len(self._asked)] == self._asked:
            self._begin_turn(given, asked[-1], ancestors)
            self._asked = asked
        new = [event for event in reply if isinstance(event, LoggedCall) and event not in self._waiting]
        self._turn.calls += new
        self._waiting += new
        self._turn.answer = "".join(event.text for event in reply if isinstance(event, Said)) or self._turn.answer

    def _begin_turn(self, given: list[MessageEvent], message: str, ancestors: list[Span]) -> None:
        last = max(index for index, event in enumerate(given) if _user_text(event))
        if self._asked:
            self._conversation.turns.append(LoggedTurn(""))
            self._waiting = []
        else:
            earlier = (event for event in given[:last] if isinstance(event, Said) and event.text)
            self._conversation.history = [
                {"role": event.role, "content": event.text} for event in earlier if event.role in ("user", "assistant")
            ]
            # With retrieval, the model gets a filled template, and the question is the input of a span around it.
            questions = (_question_in(span) for span in reversed(ancestors))
            message = next((question for question in questions if question and question in message), message)
        self._turn.message = message.strip()
        # A task's history cannot hold files, so those of earlier messages come with its first turn.
        files = [file for event in given if isinstance(event, Said) for file in event.files]
        self._turn.files, self._files_given = files[self._files_given :], len(files)
        if not self._turn.calls:  # calls that the messages show were asked for by model calls that have no span
            self._turn.calls = [call for turn in turns_of(given[last:]) for call in turn.calls]

    def _attach_result(self, calls: list[LoggedCall], result: ToolResult) -> bool:
        if found := attach_result(calls, result):
            self._waiting = [call for call in self._waiting if not call.is_answered]
        return found

    def _add_tool_call(self, call: LoggedCall) -> None:
        """Give a tool span's result to the call that asked for it. If no model asked for it, add it as a new call."""
        alike_first = sorted(self._waiting, key=lambda asked: asked.args != call.args)
        if not self._attach_result(alike_first, ToolResult(call.id, call.tool, call.result)):
            self._turn.calls.append(call)

    def _fill_in_from_outer_spans(self) -> None:
        """Take the last turn's answer from a root span, and its message from an outer span if no model saw one."""
        others = (span for span in self._spans if id(span) not in self._tools and id(span) not in self._models)
        outermost_first = sorted(others, key=lambda span: len(list(self._ancestors(span))))
        turn = self._turn
        turn.message = turn.message or next(filter(None, map(_question_in, outermost_first)), "")
        roots = (span for span in outermost_first if span.parent not in self._by_id)
        declared = next(filter(None, map(_answer_in, roots)), None)
        # A structured answer comes as a call that gets no result.
        turn.answer = declared or turn.answer or "".join(as_text(call.args) for call in self._waiting[-1:])


def _user_text(event: MessageEvent) -> str:
    if not isinstance(event, Said) or event.role != "user":
        return ""
    return event.text or (NO_TEXT if event.files else "")


def _question_in(span: Span) -> str | None:
    given = decode_or_keep(conventions.input_of(span.attributes))
    if isinstance(given, dict) and isinstance(named := first_of(given, *_QUESTION_KEYS), str):
        return named
    return _last(given, "user")


def _answer_in(span: Span) -> str | None:
    return span.attributes.get("final_output") or _last(conventions.output_of(span.attributes), "assistant")


def _last(value: Any, role: str) -> str | None:
    said = (event for event in reversed(events_in(value, role)) if isinstance(event, Said) and event.role == role)
    return next((event.text for event in said), None)
