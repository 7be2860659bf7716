"""From a trace's spans to its conversation. Model and tool calls are merged by time, as no span has them all."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from agenteval.importers import conventions
from agenteval.importers.conversation import Call, Conversation, Skipped, Turn
from agenteval.importers.messages import Answered, Event, Json, Said, answer_call, as_text, events_in, first_of
from agenteval.jsondata import decode_or_keep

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
    """Traces of one session are the turns of one conversation."""
    sessions: dict[object, list[tuple[float, Conversation]]] = defaultdict(list)
    for trace_id, read_spans in traces:
        where = f"{source}: trace {trace_id}"
        try:
            spans = sorted(read_spans(), key=lambda span: span.start)
            conversation = _Timeline(spans, where).conversation()
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
            yield Skipped(where, f"is damaged ({type(error).__name__}: {error})")
            continue
        if not conversation.turns:
            yield Skipped(where, "has no user message with a reply. Was the content of messages recorded?")
            continue
        session = next(filter(None, (conventions.session_of(span.attributes) for span in spans)), None)
        sessions[session or object()].append((spans[0].start, conversation))
    for parts in sessions.values():
        first, *later = (conversation for _, conversation in sorted(parts, key=lambda part: part[0]))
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
        self._made = Conversation(where, [])
        self._asked: list[str] = []  # the user's messages, as the main agent's model got them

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
        self._add_declared_answer()
        self._made.turns = [turn for turn in self._made.turns if turn.answer or turn.made]
        return self._made

    def _above(self, span: Span) -> Iterator[Span]:
        seen = {id(span)}
        while (outer := self._by_id.get(span.parent) if span.parent else None) and id(outer) not in seen:
            seen.add(id(outer))
            yield (span := outer)

    def _turn(self) -> Turn | None:
        """Where no model call has the question, the outermost span that has an input does."""
        if not self._made.turns and (question := next(filter(None, map(_question_in, self._outer_spans())), None)):
            self._made.turns.append(Turn(question))
        return self._made.turns[-1] if self._made.turns else None

    def _outer_spans(self) -> list[Span]:
        others = (span for span in self._spans if id(span) not in self._tools and id(span) not in self._models)
        return sorted(others, key=lambda span: len(list(self._above(span))))

    def _add_model_call(self, given: list[Event], reply: list[Event], above: list[Span]) -> None:
        said = [event for event in given if isinstance(event, Said) and event.role != "system" and event.text]
        asked = [event.text for event in said if event.role == "user"]
        if self._made.turns:
            for result in (event for event in given if isinstance(event, Answered)):
                if result.id or not any(call.is_answered for call in self._made.turns[-1].calls):
                    answer_call(self._made.turns[-1].calls, result)
        # Another agent's prompt, such as a critic's, does not go on from the first one's, and starts no turn.
        if len(asked) > len(self._asked) and asked[: len(self._asked)] == self._asked:
            self._begin_turn(said, asked[-1], above)
            self._asked = asked
        if (turn := self._turn()) is None:
            return
        for event in reply:
            if isinstance(event, Call) and not any(event == call for call in turn.calls):
                turn.calls.append(event)
        texts = [event.text for event in reply if isinstance(event, Said)]
        turn.answer = "".join(texts) or turn.answer

    def _begin_turn(self, said: list[Said], message: str, above: list[Span]) -> None:
        if not self._made.turns:
            last = max(index for index, event in enumerate(said) if event.role == "user")
            self._made.history = [{"role": event.role, "content": event.text} for event in said[:last]]
            # With retrieval, the model gets a filled template, and the question is the input of a span around it.
            outer = (question for span in reversed(above) if (question := _question_in(span)) and question in message)
            message = next(outer, message)
        self._made.turns.append(Turn(message.strip()))

    def _add_tool_call(self, call: Call) -> None:
        if (turn := self._turn()) is None:
            return
        alike_first = sorted(turn.calls, key=lambda asked: asked.args != call.args)
        if not answer_call(alike_first, Answered(call.id, call.tool, call.result)):
            turn.calls.append(call)

    def _add_declared_answer(self) -> None:
        if (turn := self._turn()) is None:
            return
        roots = (span for span in self._outer_spans() if span.parent not in self._by_id)
        unanswered = [call for call in turn.calls[-1:] if not call.is_answered]  # a structured answer comes as a call
        declared = next(filter(None, map(_answer_in, roots)), None)
        turn.answer = declared or turn.answer or "".join(as_text(call.args) for call in unanswered)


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
