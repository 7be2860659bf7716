"""Takes a framework's scaffolding off a model call, which leaves what the user said and what the user was told.

A framework is known by its prompt, so an ordinary chat that happens to say "Final Answer:" is left alone. A step that
the model wrote as text, such as ReAct's `Action:`, becomes an empty reply and not a tool call: the gateway would not
see it as one either, so a task could not require it.
"""

import ast
import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from agenteval.commands.importers.conversation import LoggedCall
from agenteval.commands.importers.messages import QUESTION_KEYS, MessageEvent, Said, first_of
from agenteval.core.jsondata import Json, as_text, decode_or_keep, objects_in

_CREWAI_ENDINGS = re.compile(
    r"\n+(?:This is the expect(?:ed)? criteria for your final answer:|This is the context you're working with:"
    r"|# Memories from past conversations:|Begin! This is VERY important|Provide your complete response:)"
)
_CREWAI_NUDGES = ("Analyze the tool result. If requirements are met", "Now it's time you MUST give your absolute best")
_DSPY_FIELD = re.compile(r"^\[\[ ## (\w+) ## \]\]", re.MULTILINE)
_DSPY_TAGGED_FIELD = re.compile(r"^<(\w+)>\n?(.*?)\n?</\1>", re.MULTILINE | re.DOTALL)
_DSPY_ENDING = re.compile(
    r"(?:^|\n\n)(?:Respond with (?:the corresponding output fields|a JSON object in the following)"
    r"|Output format \(replace placeholders\):)"
)
_DSPY_OWN_FIELDS = {
    *("reasoning", "completed", "trajectory", "tools", "turn_budget", "tool_calls", "tool_call_results"),
    *("next_thought", "next_tool_name", "next_tool_args"),
}
_LLAMAINDEX_QUERY = re.compile(
    r"and not prior knowledge, answer the (?:query|question)\.\nQuery: (.*)\nAnswer:\s*\Z", re.DOTALL
)


class _Framework(NamedTuple):
    """How to recognise a framework's prompt, and how to read its messages."""

    signs: tuple[str, ...]  # patterns that the system and user messages must all match
    message: Callable[[str], str | None]  # None for a message that the framework wrote by itself
    answer: Callable[[str], str]
    answer_tool: str = ""  # the tool through which the model hands in its answer
    demos_unless: str = ""  # unless the prompt has this, the messages before the last question are few-shot examples


def without_scaffolding(
    given: list[MessageEvent], reply: list[MessageEvent]
) -> tuple[list[MessageEvent], list[MessageEvent]]:
    """A model call's messages and its reply, as the user of the framework would have seen them."""
    prompt = "\n".join(event.text for event in given if isinstance(event, Said) and event.role != "assistant")
    framework = next((one for one in _FRAMEWORKS if all(re.search(sign, prompt) for sign in one.signs)), None)
    if framework is None:
        return given, reply
    given = _read(framework, given)
    asked = [index for index, event in enumerate(given) if isinstance(event, Said) and event.role == "user"]
    if asked and framework.demos_unless not in prompt:
        instructions = [event for event in given[: asked[-1]] if isinstance(event, Said) and event.role == "system"]
        given = [*instructions, *given[asked[-1] :]]
    return given, _read(framework, reply)


def _read(framework: _Framework, events: list[MessageEvent]) -> list[MessageEvent]:
    read: list[MessageEvent] = []
    for event in events:
        if isinstance(event, LoggedCall) and event.tool == framework.answer_tool:
            read.append(Said("assistant", _answer_from(event.args)))
        elif not isinstance(event, Said) or event.role not in ("user", "assistant"):
            read.append(event)
        elif event.role == "assistant":
            read.append(event._replace(text=framework.answer(event.text).strip()))
        elif (message := framework.message(event.text)) is not None:
            read.append(event._replace(text=message.strip()))
    return read


def _answer_from(fields: object) -> str:
    """A lone field is the answer. Several are kept together as JSON."""
    if isinstance(fields, dict) and len(fields) <= 1:
        return "".join(map(as_text, fields.values()))
    return as_text(fields)


def _react_message(text: str) -> str | None:
    if text.startswith("Observation:"):
        return None
    # LangChain's prompt is one text, with the question after "Begin!" and the steps so far after that.
    found = re.search(r"\nBegin!.*?\n(?:Question|New input): (.*?)(?:\n+Thought:|\Z)", text, re.DOTALL)
    return found[1] if found else text


def _react_answer(text: str) -> str:
    found = re.search(r"Final Answer:", text) or re.search(r"^Answer:", text, re.MULTILINE)
    if found:
        return text[found.end() :]
    return "" if re.search(r"^Action Input:", text, re.MULTILINE) else text


def _crewai_message(text: str) -> str | None:
    if text.lstrip().startswith((*_CREWAI_NUDGES, "Observation:")):
        return None
    _, marker, task = text.partition("Current Task: ")
    return _CREWAI_ENDINGS.split(task)[0] if marker else text


def _crewai_answer(text: str) -> str:
    """CrewAI has no `Answer:` marker, so a line that starts that way is part of the answer."""
    return _react_answer(text) if "Final Answer:" in text or "\nAction Input:" in text else text


def _dspy_fields(text: str) -> Json:
    """The fields of a message. One adapter puts a heading over each, and another puts each between tags."""
    _, *pieces = _DSPY_FIELD.split(text)
    if not pieces:
        return dict(_DSPY_TAGGED_FIELD.findall(text))
    return {name: value.strip() for name, value in zip(pieces[::2], pieces[1::2], strict=True)}


def _without_dspy_fields(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if name not in _DSPY_OWN_FIELDS}


def _dspy_message(text: str) -> str | None:
    text = _DSPY_ENDING.split(text)[0]
    if not _dspy_fields(text):
        return text or None
    fields = _without_dspy_fields(_dspy_fields(text))
    return first_of(fields, *QUESTION_KEYS) or _answer_from(fields) or None


def _dspy_answer(text: str) -> str:
    fields = _dspy_fields(text) or decode_or_keep(text)
    if not isinstance(fields, dict):
        return text
    calls = decode_or_keep(fields.get("tool_calls"))
    for call in objects_in(calls.get("tool_calls") if isinstance(calls, dict) else calls):
        if call.get("name") == "submit":
            return _answer_from(call.get("args"))
    return _answer_from(_without_dspy_fields(fields))


def _smolagents_message(text: str) -> str | None:
    """Observations and errors also have the user's role, and may be joined to the next task."""
    _, marker, task = text.rpartition("New task:\n")
    return task.partition("\nYou have been provided with these additional arguments")[0] if marker else None


def _smolagents_answer(text: str) -> str:
    """The literal that the code gives to `final_answer`. An answer that the code computes is not in the text."""
    for argument in re.findall(r"final_answer\((?:answer=)?(.*)\)", text, re.DOTALL):
        with suppress(ValueError, SyntaxError, TypeError):
            return as_text(ast.literal_eval(argument.partition(")\n</code>")[0]))
    return ""


def _llamaindex_message(text: str) -> str:
    found = _LLAMAINDEX_QUERY.search(text)
    return found[1] if found else text


_FRAMEWORKS = (
    # Nothing in a planning call of smolagents is said by the user or to the user.
    _Framework((r"\AYou are a world expert at analyzing a situation",), lambda _: None, lambda _: ""),
    _Framework(
        (r"(?m)^Current Task: ", r"Your personal goal is: |criteria for your final answer"),
        _crewai_message,
        _crewai_answer,
    ),
    _Framework(
        (r"\[\[ ## \w+ ## \]\]|</\w+>", _DSPY_ENDING.pattern), _dspy_message, _dspy_answer, "submit", "(History)"
    ),
    _Framework((r"(?m)^New task:\n", "final_answer"), _smolagents_message, _smolagents_answer, "final_answer"),
    _Framework((r"(?m)^Action Input:", r"(?m)^Thought:", r"(?m)^(?:Final )?Answer:"), _react_message, _react_answer),
    _Framework((r"and not prior knowledge, answer the \w+\.\nQuery: ",), _llamaindex_message, str),
)
