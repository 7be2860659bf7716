"""From a trace's spans to its conversation. Model and tool calls are merged by time, as no span has them all."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from agenteval.importers import conventions
from agenteval.importers.conversation import Call, Conversation, Skipped, Turn
from agenteval.importers.messages import Answered, Event, Json, Said, answer_call, events_in, first_of, turns_of
from agenteval.jsondata import as_text, decode_or_keep

_QUESTION_KEYS = ("input", "question", "query", "message", "prompt")


@dataclass(kw_only=True)
class Span:
    id: object
    parent: object
    start: float
    attributes: Json
    events: list[tuple[str, Json]] = field(default_factory=list)  # each by its name


# A trace's id, and what makes its spans. That is put off, so that a broken trace costs only itself.
RawTrace = tuple[str, Callable[[], list[Span]]]


def conversations(traces: Iterable[RawTrace], source: str) -> Iterator[Conversation | Skipped]:
    """Traces of one session are the turns of one conversation. A span or trace that was exported twice counts once."""
    sessions: dict[object, dict[tuple[float, str], Conversation]] = defaultdict(dict)
    for trace_id, read_spans in traces:
        where = f"{source}: trace {trace_id}"
        try:
            spans = sorted({span.id or id(span): span for span in read_spans()}.values(), key=lambda span: span.start)
            conversation = _Timeline(spans, where).conversation()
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


class _Timeline:
    def __init__(self, spans: list[Span], where: str) -> None:
        self._spans = spans
        self._by_id = {span.id: span for span in spans}
        self._tools = {id(span): tool for span in spans if (tool := conventions.tool_call(span.attributes))}
        calls = ((span, conventions.model_call(span.attributes, span.events)) for span in spans)
        self._models = {id(span): call for span, call in calls if call and id(span) not in self._tools}
        self._made = Conversation(where, [Turn("")])  # a tool may run before any model sees the question
        self._asked: list[str] = []  # the user's messages, as the main agent's model got them
        self._waiting: list[Call] = []  # the calls of this turn that have no result yet

    @property
    def _turn(self) -> Turn:
        return self._made.turns[-1]

    def conversation(self) -> Conversation:
        for span in self._spans:
            above = list(self._above(span))
            if any(id(outer) in self._tools for outer in above):
                continue  # what a tool does inside is part of its result
            self._made.tools |= conventions.tools_described(span.attributes)
            if id(span) in self._tools:
                self._add_tool_call(self._tools[id(span)])
            elif id(span) in self._models and not any(id(outer) in self._models for outer in above):  # or it is a copy
                self._add_model_call(*self._models[id(span)], above)
        self._add_what_outer_spans_declare()
        self._made.turns = [turn for turn in self._made.turns if turn.message and (turn.answer or turn.made)]
        return self._made

    def _above(self, span: Span) -> Iterator[Span]:
        seen = {id(span)}
        while (outer := self._by_id.get(span.parent) if span.parent else None) and id(outer) not in seen:
            seen.add(id(outer))
            yield (span := outer)

    def _add_model_call(self, given: list[Event], reply: list[Event], above: list[Span]) -> None:
        asked = list(filter(None, map(_user_text, given)))
        # A result without an id can be matched only while it is new, at the end of the messages.
        newest = len(list(takewhile(lambda event: isinstance(event, Answered), reversed(given))))
        for index, event in enumerate(given):
            if isinstance(event, Answered) and (event.id or index >= len(given) - newest):
                self._answer(self._waiting, event)
        # Another agent's prompt, such as a critic's, does not go on from the first one's, and starts no turn.
        if len(asked) > len(self._asked) and asked[: len(self._asked)] == self._asked:
            self._begin_turn(given, asked[-1], above)
            self._asked = asked
        new = [event for event in reply if isinstance(event, Call) and event not in self._waiting]
        self._turn.calls += new
        self._waiting += new
        self._turn.answer = "".join(event.text for event in reply if isinstance(event, Said)) or self._turn.answer

    def _begin_turn(self, given: list[Event], message: str, above: list[Span]) -> None:
        last = max(index for index, event in enumerate(given) if _user_text(event))
        if self._asked:
            self._made.turns.append(Turn(""))
            self._waiting = []
        else:
            earlier = (event for event in given[:last] if isinstance(event, Said) and event.text)
            self._made.history = [
                {"role": event.role, "content": event.text} for event in earlier if event.role in ("user", "assistant")
            ]
            # With retrieval, the model gets a filled template, and the question is the input of a span around it.
            outer = (question for span in reversed(above) if (question := _question_in(span)) and question in message)
            message = next(outer, message)
        self._turn.message = message.strip()
        if not self._turn.calls:  # the model calls that asked for these have no span
            self._turn.calls = [call for turn in turns_of(given[last:]) for call in turn.calls]

    def _answer(self, calls: list[Call], result: Answered) -> bool:
        if found := answer_call(calls, result):
            self._waiting = [call for call in self._waiting if not call.is_answered]
        return found

    def _add_tool_call(self, call: Call) -> None:
        alike_first = sorted(self._waiting, key=lambda asked: asked.args != call.args)
        if not self._answer(alike_first, Answered(call.id, call.tool, call.result)):
            self._turn.calls.append(call)

    def _add_what_outer_spans_declare(self) -> None:
        others = (span for span in self._spans if id(span) not in self._tools and id(span) not in self._models)
        outermost_first = sorted(others, key=lambda span: len(list(self._above(span))))
        turn = self._turn
        turn.message = turn.message or next(filter(None, map(_question_in, outermost_first)), "")
        roots = (span for span in outermost_first if span.parent not in self._by_id)
        declared = next(filter(None, map(_answer_in, roots)), None)
        # A structured answer comes as a call that gets no result.
        turn.answer = declared or turn.answer or "".join(as_text(call.args) for call in self._waiting[-1:])


def _user_text(event: Event) -> str:
    return event.text if isinstance(event, Said) and event.role == "user" else ""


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
