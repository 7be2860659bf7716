"""Builds a conversation from a trace's spans. No span has all model and tool calls, so they are merged by time.

The tracer must record the content of messages, or the trace is skipped. Traces of one session are the turns of one
conversation, and what was said before the first becomes `input.history`. Where the model got a filled template, as in
RAG, the message is the input of the span around it. The prompts of CrewAI, DSPy, smolagents, LlamaIndex and ReAct are
taken off. A step that the model wrote as text, such as `Action:`, is a tool call only if the tool has a span.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any

from agenteval.commands.importers import conventions
from agenteval.commands.importers.conversation import NO_TEXT, LoggedCall, LoggedConversation, LoggedTurn, Skipped
from agenteval.commands.importers.messages import (
    QUESTION_KEYS,
    MessageEvent,
    Said,
    ToolResult,
    attach_result,
    events_in,
    first_of,
    turns_of,
)
from agenteval.commands.importers.side_calls import TITLES_THE_CHAT, LoggedModelCall, is_wrapped, main_calls
from agenteval.core.jsondata import Json, as_text, decode_or_keep

DAMAGE = (AttributeError, LookupError, TypeError, ValueError, RecursionError)  # what reading a malformed record raises
_ANSWER_KEYS = ("answer", "final_output", "response", "result")


class UnreadableTraceError(Exception):
    """A trace that is well formed but holds no conversation. Its text is the reason, as `Skipped` words one."""


@dataclass(kw_only=True)
class Span:
    """One span of a trace, in the same form whichever tracer exported it."""

    id: object
    parent: object
    start: float
    attributes: Json
    events: list[tuple[str, Json]] = field(default_factory=list)  # each event's name and attributes
    links: list[str] = field(default_factory=list)  # files that the tracer stores apart from the span


# A trace's id, and a function that reads its spans. Reading is put off so that a damaged trace is skipped on its own
# and does not fail the whole file.
RawTrace = tuple[str, Callable[[], list[Span]]]


def seconds_at(time: str) -> float:
    """An ISO time in seconds. Tracers that leave out the zone mean UTC."""
    parsed = datetime.fromisoformat(time)
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


def damaged(where: str, error: Exception) -> Skipped:
    fault = f"{error} is missing" if isinstance(error, KeyError) else "a field does not hold what it should"
    return Skipped(where, f"is damaged: {fault}")


def conversations(traces: Iterable[RawTrace], source: str) -> Iterator[LoggedConversation | Skipped]:
    """Each session as one conversation, whose turns are its traces. A span or trace exported twice counts once."""
    sessions: dict[object, dict[tuple[float, str], LoggedConversation]] = defaultdict(dict)
    for trace_id, read_spans in traces:
        where = f"{source}: trace {trace_id}"
        try:
            distinct = {span.id or id(span): span for span in read_spans()}
            spans = sorted(distinct.values(), key=lambda span: span.start)
            conversation = _ConversationBuilder(spans, where).conversation()
        except UnreadableTraceError as error:
            yield Skipped(where, str(error))
            continue
        except DAMAGE as error:
            yield damaged(where, error)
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
        self._models: dict[int, LoggedModelCall] = {}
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
        steps = [span for span in self._spans if self._is_a_step(span)]
        calls = [self._models[id(span)] for span in steps if id(span) in self._models]
        outer = [span for span in steps if id(span) not in self._tools and id(span) not in self._models]
        outer.sort(key=lambda span: len(list(self._ancestors(span))))
        roots = [span for span in outer if span.parent not in self._by_id]
        final_answer = next(filter(None, map(_answer_in, roots)), "")
        main = main_calls(calls, final_answer)
        if calls and not main and (not final_answer or any(call.answer in final_answer for call in calls)):
            raise UnreadableTraceError(TITLES_THE_CHAT)
        if not main:
            # With no model call, only the span around everything can show what the user saw.
            outer = [span for span in outer if not span.parent or span.parent in self._by_id]
            roots = [span for span in roots if not span.parent]
            final_answer = next(filter(None, map(_answer_in, roots)), "")
            self._add_messages_of(roots, has_tools=bool(self._tools))
        for span in steps:
            self._conversation.tools |= conventions.tools_described(span.attributes)
            if id(span) in self._tools:
                self._add_tool_call(self._tools[id(span)])
            elif self._models.get(id(span)) in main:
                call = self._models[id(span)]
                is_first = not self._asked
                self._add_model_call(call.given, call.reply)
                if is_first and self._asked:
                    self._turn.message = self._question_behind(span, calls[: calls.index(call) + 1]).strip()
        turn = self._turn
        turn.message = turn.message or next(filter(None, map(_question_in, outer)), "")
        turn.files += [link for span in roots for link in span.links]
        # A structured answer comes as a call that gets no result.
        turn.answer = final_answer or turn.answer or "".join(as_text(call.args) for call in self._waiting[-1:])
        self._conversation.turns = [
            turn for turn in self._conversation.turns if turn.message and (turn.answer or turn.made)
        ]
        if not self._conversation.turns:
            raise UnreadableTraceError(self._why_empty(turn))
        return self._conversation

    def _why_empty(self, last: LoggedTurn) -> str:
        if last.message:
            return "has a user message but no reply to it. The run failed, or the export has only a part of it"
        if any(conventions.is_a_check(span.attributes) for span in self._spans):
            return "has no user message with a reply outside its guardrails and evaluators"
        return "has no user message with a reply. The tracer must record the content of messages"

    def _is_a_step(self, span: Span) -> bool:
        """Whether the span is the agent's own doing. What a tool does inside is part of its result."""
        ancestors = list(self._ancestors(span))
        if any(conventions.is_a_check(one.attributes) for one in (span, *ancestors)):
            return False
        # A model span inside another is the same call, recorded by a second library.
        is_a_copy = id(span) in self._models and any(id(outer) in self._models for outer in ancestors)
        return not is_a_copy and not any(id(outer) in self._tools for outer in ancestors)

    def _add_messages_of(self, roots: list[Span], *, has_tools: bool) -> None:
        """Read a root span's messages. A graph's output has all of them, with the calls that have no span here."""
        for span in roots:
            shown = [conventions.input_of(span.attributes)]
            if not has_tools:
                shown.insert(0, conventions.output_of(span.attributes))
            for value in shown:
                events = events_in(value, "")  # text that names no role is left to `_question_in`
                if any(map(_user_text, events)):
                    self._add_model_call(events, [])
                    return

    def _question_behind(self, span: Span, calls: list[LoggedModelCall]) -> str:
        """What the user asked, where the first main call, which ends `calls`, got a template or a planner's step."""
        *before, first = calls
        for outer in reversed(list(self._ancestors(span))):
            question = _question_in(outer)
            if question and any(question.strip() in call.message for call in calls):
                return question
        for call in before:
            is_its_step = bool(first.message) and first.message in call.answer and first.message not in call.message
            if call.message and (is_its_step or is_wrapped(call.message, first)):
                return call.message
        return self._turn.message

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

    def _add_model_call(self, given: list[MessageEvent], reply: list[MessageEvent]) -> None:
        asked = list(filter(None, map(_user_text, given)))
        # Langfuse's handler for LangChain gives a result the tool's name as its role.
        called = {call.tool for call in self._waiting} - {"user", "assistant", "system"}
        given = [
            ToolResult("", event.role, decode_or_keep(event.text))
            if isinstance(event, Said) and event.role in called
            else event
            for event in given
        ]
        # A result without an id can be matched only while it is new, at the end of the messages.
        newest = len(list(takewhile(lambda event: isinstance(event, ToolResult), reversed(given))))
        for index, event in enumerate(given):
            if isinstance(event, ToolResult) and (event.id or index >= len(given) - newest):
                self._attach_result(self._waiting, event)
        # A new turn starts only if the user's messages extend those seen so far. The prompt of another agent, such as a
        # critic, does not.
        if len(asked) > len(self._asked) and asked[: len(self._asked)] == self._asked:
            self._begin_turn(given, asked[-1])
            self._asked = asked
        new = [event for event in reply if isinstance(event, LoggedCall) and event not in self._waiting]
        self._turn.calls += new
        self._waiting += new
        self._turn.answer = "".join(event.text for event in reply if isinstance(event, Said)) or self._turn.answer

    def _begin_turn(self, given: list[MessageEvent], message: str) -> None:
        last = max(index for index, event in enumerate(given) if _user_text(event))
        if self._asked:
            self._conversation.turns.append(LoggedTurn(""))
            self._waiting = []
        else:
            earlier = (event for event in given[:last] if isinstance(event, Said) and event.text)
            self._conversation.history = [
                {"role": event.role, "content": event.text} for event in earlier if event.role in ("user", "assistant")
            ]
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
        if call.tool == "final_answer" and not any(asked.tool == call.tool for asked in self._waiting):
            self._turn.answer = self._turn.answer or as_text(call.result)  # smolagents hands in its answer this way
            return
        alike_first = sorted(self._waiting, key=lambda asked: asked.args != call.args)
        if not self._attach_result(alike_first, ToolResult(call.id, call.tool, call.result)):
            self._turn.calls.append(call)


def _user_text(event: MessageEvent) -> str:
    if not isinstance(event, Said) or event.role != "user":
        return ""
    return event.text or (NO_TEXT if event.files else "")


def _question_in(span: Span) -> str | None:
    given = decode_or_keep(conventions.input_of(span.attributes))
    if isinstance(given, dict) and isinstance(named := first_of(given, *QUESTION_KEYS), str):
        return named
    return _last(given, "user")


def _answer_in(span: Span) -> str | None:
    output = decode_or_keep(conventions.output_of(span.attributes))
    if isinstance(output, dict) and isinstance(named := first_of(output, *_ANSWER_KEYS), str):
        return named
    events = events_in(output, "assistant")
    asked = [index for index, event in enumerate(events) if _user_text(event)]
    since_the_question = events[asked[-1] :] if asked else events
    answers = [event.text for event in since_the_question if isinstance(event, Said) and event.role == "assistant"]
    return span.attributes.get("final_output") or "".join(answers[-1:])


def _last(value: Any, role: str) -> str | None:
    said = (event for event in reversed(events_in(value, role)) if isinstance(event, Said) and event.role == role)
    return next((event.text for event in said), None)
