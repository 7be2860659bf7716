"""Reduces a trace to the little that its behaviour is compared by, so that no trace need stay in memory.

A conversation's answers count together, and the middle of a long answer is not read. Text is redacted first, so a
change inside masked text is not seen. `steps` counts model calls and tool calls, and `tokens` only what the model
wrote. `option` knows the letters A to H, and `question` leaves out quoted ones.
The order of tool calls does not count.
"""

import json
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from agenteval.core.behaviour.languages import language_of, refuses
from agenteval.core.jsondata import decode_or_keep, encode, map_texts
from agenteval.core.trace.folders import without_trial_folders
from agenteval.core.trace.records import Trace
from agenteval.core.trace.steps import AnswerStep, ToolCallStep

KEPT_START, KEPT_END = 1400, 600  # characters of a long answer
OPENING = 300  # characters that tell the language, and in which a refusal counts
LONGEST_VALUE = 60  # characters; a longer argument is free text, which no two trials would share
MOST_ARGUMENTS = 50
LONGEST_CALL = 120  # characters that are kept of a call's arguments

_MARKDOWN = re.compile(r"^ *(?:#{1,6} |[-*•] |\d{1,2}[.)] |\|.+\|)\s*\S|\*\*[^\s*][^*\n]*\*\*(?!\w)", re.MULTILINE)
_OPTION = re.compile(r"(?<![A-Za-z0-9_])[(\[\uff08]([A-H])[)\]\uff09]|^\**([A-H])(?:[.):](?!\w)|\**$)", re.MULTILINE)
_QUOTED_OPTION = re.compile(r'"\(?([A-H])(?:[.)][^"]*)?"')
_QUESTION_MARKS = "?\uff1f\u061f\u037e"
_QUESTION = re.compile(rf"[{_QUESTION_MARKS}](?<!\?(?=[\w=&.]))")  # in a URL, `?` asks nothing
# What an answer only quotes or shows as code, such as the user's own question. An apostrophe opens no quotation.
_QUOTED = re.compile(
    r"""^>.*|"[^"\n]*"|`[^`\n]*`|[“„«「][^“”»」\n]*[“”»」]|(?<!\w)['\u2018][^\n?]*\?['\u2019](?!\w)""", re.MULTILINE
)


class Argument(NamedTuple):
    """An argument that a tool was called with."""

    tool: str
    key: str
    value: str | None  # with text in quotes; None for a list, a mapping or a long text


class MadeCall(NamedTuple):
    """One call of a tool."""

    tool: str
    arguments: str  # their start, as JSON
    checksum: int  # of all of them


_NO_ARGUMENTS: frozenset[Argument] = frozenset()


@dataclass(frozen=True, slots=True, kw_only=True)
class Features:
    """What one trial did. A conversation's answers count together."""

    length: float = 0  # characters in an answer, on average
    steps: int = 0  # model calls and tool calls
    tokens: int | None = None  # those that the model wrote, since a longer prompt is no change in behaviour
    forms: frozenset[str] = frozenset()  # such as `code_fence` and `refusal`
    language: str = ""
    tools: frozenset[str] = frozenset()
    arguments: frozenset[Argument] = frozenset()
    calls: tuple[MadeCall, ...] = ()  # sorted, since calls made together come in any order
    wording: str = ""  # the answers, without the middle if they are long
    asked: int = 0  # tells apart what the user said. It is Python's hash, so it holds in one process only.


def features_of(trace: Trace, hide: Callable[[str], str] = str) -> Features:
    """The features of a trial that finished. `hide` redacts text before any is kept, cut or split into phrases."""
    answers = [step.text.strip() for step in trace.of_type(AnswerStep)] or [""]
    wording = _shortened(hide("\n".join(answers)))
    written = [call.output_tokens for call in trace.model_calls if call.status != "rejected"]
    return Features(
        length=sum(map(len, answers)) / len(answers),
        steps=len(trace.model_calls) + len(trace.calls),
        tokens=sum(filter(None, written)) if written and None not in written else None,
        forms=_shared(frozenset().union(*map(_forms_of, answers))),
        language=language_of(_prose(wording)[:OPENING]),
        tools=_shared(frozenset(map(hide, {call.tool for call in trace.calls}))),
        arguments=_arguments_of(trace, hide),
        calls=tuple(sorted(_made_call(call, hide) for call in trace.calls)),
        wording=wording,
        asked=hash(tuple(trace.messages)),
    )


@lru_cache(maxsize=256)
def _shared(names: frozenset[str]) -> frozenset[str]:
    """An equal set that other trials hold too, since even an empty one takes 200 bytes."""
    return names


def _shortened(text: str) -> str:
    return text if len(text) <= KEPT_START + KEPT_END else f"{text[:KEPT_START]}\n{text[-KEPT_END:]}"


def _prose(text: str) -> str:
    """The text outside code fences."""
    return "".join(text.split("```")[::2]).strip()


def _forms_of(answer: str) -> set[str]:
    prose = _shortened(_prose(answer))
    unfenced = answer.removeprefix("```json").removeprefix("```").removesuffix("```").strip()
    is_json = unfenced.startswith(("{", "[")) and isinstance(decode_or_keep(unfenced), dict | list)
    options = _QUOTED_OPTION.findall(_shortened(unfenced)) if is_json else map("".join, _OPTION.findall(prose))
    forms = {
        "empty": not answer,
        "code_fence": "```" in answer,
        "json": is_json,
        "markdown": not is_json and _MARKDOWN.search(prose),
        "refusal": refuses(prose[:OPENING]),
        "question": not is_json and _asks(prose),
        "option": len(set(options)) == 1,
    }
    return {name for name, present in forms.items() if present}


def _asks(prose: str) -> bool:
    """Most answers have no question mark, and are spared the search for quotations."""
    return any(mark in prose for mark in _QUESTION_MARKS) and bool(_QUESTION.search(_QUOTED.sub("", prose)))


def _arguments_of(trace: Trace, hide: Callable[[str], str]) -> frozenset[Argument]:
    arguments: set[Argument] = set()
    for call in trace.calls:
        if isinstance(call.args, dict):
            for key, value in islice(call.args.items(), max(0, MOST_ARGUMENTS - len(arguments))):
                arguments.add(Argument(hide(call.tool), hide(str(key))[:LONGEST_VALUE], _spelled(value, hide)))
    return frozenset(arguments) or _NO_ARGUMENTS


def _made_call(call: ToolCallStep, hide: Callable[[str], str]) -> MadeCall:
    arguments = hide(json.dumps(map_texts(hide, call.args), sort_keys=True, ensure_ascii=False))
    arguments = without_trial_folders(arguments)  # each side has its own, which is no change in behaviour
    return MadeCall(hide(call.tool), arguments[:LONGEST_CALL], zlib.crc32(arguments.encode(errors="replace")))


def _spelled(value: Any, hide: Callable[[str], str]) -> str | None:
    if isinstance(value, dict | list) or len(str(value)) > LONGEST_VALUE:
        return None
    return f'"{hide(value)}"' if isinstance(value, str) else hide(encode(value).decode())
