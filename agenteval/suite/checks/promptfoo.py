"""Runs promptfoo's assertions as promptfoo does: text is compared exactly, and code that throws fails."""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated, Any, NamedTuple, NoReturn, Self

from pydantic import ConfigDict, Field, model_validator

from agenteval.core.errors import InputError, suggest
from agenteval.core.jsondata import decode_or_keep, same
from agenteval.core.wording import shorten
from agenteval.suite.checks.check import Check, CheckOutcome, Evidence, Needs, Reviewers, show
from agenteval.suite.checks.json_schema import flaw_in, schema_errors
from agenteval.suite.checks.labels import WRONG_ANSWER
from agenteval.suite.documents.javascript import js_text
from agenteval.suite.documents.parse import MAX_DEPTH, parse
from agenteval.suite.documents.promptfoo import FILE, split_function
from agenteval.suite.documents.schema import Amount, Data, DataMap, Schema, Text, Texts, as_data

CODE_DIR = "tasks/_support/promptfoo/"
_NOT_JSON: Any = object()
_LONGEST_OBJECT = 100_000  # characters, as in promptfoo
_OPENS_JSON = re.compile(r'\{\s*"')
_COMMENT_OR_TEXT = re.compile(r""""(?:\\.|[^"\\\n])*"|\B'[^'\n]*'|://\S*|(//.*)""")


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_constant=_refuse)
    return _NOT_JSON


def _fits(value: Any, schema: Any) -> bool:
    return value is not _NOT_JSON and not (schema and schema_errors(value, schema, "answer"))


def _objects_in(text: str) -> Iterator[Any]:
    """The JSON objects in a text, found as leniently as promptfoo finds them.

    Valid JSON is taken first, so a brace in one of its strings does not count. Otherwise what lies between braces is
    read as YAML, and braces that are still open at the end are closed.
    """
    ends: dict[int, int] = {}
    unclosed: list[int] = []
    for brace in re.finditer(r"[{}]", text):
        if brace[0] == "{":
            unclosed.append(brace.start())
        elif unclosed:
            ends[unclosed.pop()] = brace.end()
    missing = {start: count for count, start in enumerate(reversed(unclosed[-MAX_DEPTH:]), 1)}
    position = 0
    for start in sorted([*ends, *unclosed]):
        if not position <= start < len(text) - 1:
            continue
        if valid := _valid_object_at(text, start):
            value, length = valid
            position = start + length
            yield value
        elif start in ends or start in missing:
            end = ends.get(start, len(text))
            value = _loosely_parsed(text[start:end] + "}" * missing.get(start, 0))
            if isinstance(value, dict):
                position = end
                yield value


def _valid_object_at(text: str, start: int) -> tuple[Any, int] | None:
    """The JSON object with at least one key that begins at `start`, and its length in the text."""
    if _OPENS_JSON.match(text, start):
        with suppress(ValueError, RecursionError):
            return json.JSONDecoder(parse_constant=_refuse).raw_decode(text[start : start + _LONGEST_OBJECT])
    return None


def _loosely_parsed(text: str) -> Any:
    value = _parsed(text)
    if value is not _NOT_JSON:
        return value
    comments = [found.start() for found in _COMMENT_OR_TEXT.finditer(text) if found[1]]
    if any(text[start - 1] in ',{[]}"' for start in comments):  # a comment needs a space before it
        return _NOT_JSON
    as_yaml = _COMMENT_OR_TEXT.sub(lambda found: "#" if found[1] else found[0], text)
    with suppress(InputError):
        # A repeated key is among the problems that are ignored.
        for document in parse("answer.yaml", as_yaml.encode(errors="replace"), []):
            return as_data(document.value)
    return _NOT_JSON


_OF_TEXT: dict[str, Callable[[str, Any], bool]] = {
    "equals": lambda text, value: (
        same(_parsed(text), value) if isinstance(value, dict | list) else text == js_text(value)
    ),
    "contains": lambda text, value: js_text(value) in text,
    "icontains": lambda text, value: js_text(value).lower() in text.lower(),
    "contains-any": lambda text, values: any(js_text(value) in text for value in values),
    "contains-all": lambda text, values: all(js_text(value) in text for value in values),
    "icontains-any": lambda text, values: any(js_text(value).lower() in text.lower() for value in values),
    "icontains-all": lambda text, values: all(js_text(value).lower() in text.lower() for value in values),
    "starts-with": lambda text, value: text.startswith(js_text(value)),
    "is-json": lambda text, schema: _fits(_parsed(text), schema),
    "contains-json": lambda text, schema: any(_fits(value, schema) for value in _objects_in(text)),
}
KINDS = (*_OF_TEXT, "regex", "javascript", "python", "assert-set")


class Assertion(Schema):
    """One assertion, in promptfoo's format."""

    model_config = ConfigDict(serialize_by_alias=True)

    type: Text
    value: Data = None
    threshold: float | None = None
    weight: Amount = 1
    transform: Text | None = None
    config: DataMap = {}
    members: Annotated[list["Assertion"], Field(alias="assert")] = []  # of an `assert-set`

    @property
    def kind(self) -> str:
        return self.type.removeprefix("not-")

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.kind not in KINDS:
            raise ValueError(f"`{self.type}` is not among the types that agenteval has. {suggest(self.kind, KINDS)}")
        if self.kind.endswith("-json"):
            if self.value is not None and not isinstance(self.value, dict):
                raise ValueError(f"the `value` of `{self.type}` is a JSON Schema. Write it as a mapping.")
            if self.value is not None and (flaw := flaw_in(self.value)):
                raise ValueError(f"the `value` is not a valid JSON Schema: {flaw}.")
        elif self.kind.endswith(("-any", "-all")) and not (isinstance(self.value, list) and self.value):
            raise ValueError(f"`{self.type}` needs a list as its `value`.")
        elif self.kind == "assert-set":
            if not self.members:
                raise ValueError(f"`{self.type}` needs `assert`.")
        elif self.value is None or (self.value == "" and self.kind != "equals"):
            raise ValueError(f"`{self.type}` needs a `value`.")
        return self


class Assertions(Schema):
    """The value of the check `promptfoo`: a list of assertions, and what applies to all of them."""

    model_config = ConfigDict(serialize_by_alias=True)

    members: Annotated[list[Assertion], Field(alias="assert", min_length=1)]
    """The assertions, as promptfoo writes them."""
    threshold: float | None = None
    """What their weighted mean must reach, in place of each having to pass."""
    transform: Texts = []
    """Code that changes the answer before any assertion reads it."""

    def all(self) -> Iterator[Assertion]:
        """Every assertion, including those inside an `assert-set`."""
        waiting = list(self.members)
        while waiting:
            one = waiting.pop()
            yield one
            waiting += one.members


class _Outcome(NamedTuple):
    """The result of one assertion."""

    passed: bool
    score: float  # a bool where it only repeats `passed`, and is then turned round by `not-`
    reason: str


class _CodeFailed(Exception):
    """What the suite's code did wrong, such as "threw TypeError"."""


class _TestFailed(Exception):
    """A failure that ends the whole test in promptfoo, whatever the weights and thresholds are."""


class Promptfoo(Check[Assertions]):
    """The answer passes these assertions as it would in promptfoo, so `contains` is case-sensitive.

    ```yaml
    promptfoo:
      assert:
        - {type: contains, value: Paris, weight: 2}
        - {type: javascript, value: output.length < 200}
    ```
    """

    key, shape = "promptfoo", Assertions | None
    needs = Needs.SCORER
    labels = (WRONG_ANSWER,)

    def _code(self, wanted: Assertions) -> list[tuple[str, str]]:
        """The language and text of each piece of code that it will run."""
        transforms = [*wanted.transform, *(one.transform for one in wanted.all())]
        code = [(_language_of(text), text) for text in transforms if text]
        for one in wanted.all():
            if one.kind in ("regex", "javascript", "python"):
                code.append((one.kind, js_text(one.value)))
        return code

    def programs(self, wanted: Assertions) -> list[str]:
        return ["node" for language, _ in self._code(wanted) if language != "python"]

    def folders(self, wanted: Assertions) -> list[str]:
        return [CODE_DIR] if any(text.startswith(FILE) for _, text in self._code(wanted)) else []

    async def ask(self, wanted: Assertions, seen: Evidence, reviewers: Reviewers) -> list[CheckOutcome]:
        runner = _Runner(seen, reviewers)
        output: Any = seen.whole_answer
        try:
            for code in wanted.transform:
                output = await runner.transformed(code, output)
            outcomes = [await runner.outcome(one, output) for one in wanted.members]
        except _TestFailed as error:
            return [CheckOutcome(False, str(error), seen.answered_at, vital=True)]
        if wanted.threshold is not None:
            outcomes = [_together(wanted.members, outcomes, wanted.threshold)]
        return [CheckOutcome(outcome.passed, outcome.reason, seen.answered_at) for outcome in outcomes]


def _language_of(transform: str) -> str:
    return "python" if transform.startswith(FILE) and split_function(transform)[0].endswith(".py") else "javascript"


def _together(members: list[Assertion], outcomes: list[_Outcome], threshold: float | None) -> _Outcome:
    """The outcome of a group: its weighted mean reaches `threshold` or, with no threshold, all its members pass."""
    weights = [one.weight for one in members]
    score = sum(weight * one.score for weight, one in zip(weights, outcomes, strict=True)) / (sum(weights) or 1)
    reasons = "; ".join(one.reason for one in outcomes if not one.passed)
    if threshold is None:
        return _Outcome(not reasons, score, reasons)
    return _Outcome(
        score >= threshold, score, f"the mean score is {score:.2f} (least {threshold:g}). {reasons}".strip()
    )


def _finite(score: Any) -> float:
    number = float(str(score))
    if not math.isfinite(number):
        raise _CodeFailed(f"gave the score {number}, which is not a finite number")
    return number


def _outcome_of(result: Any, assertion: Assertion) -> _Outcome:
    """Reads what an assertion's code returned."""
    in_python, least = assertion.kind == "python", assertion.threshold
    if in_python and isinstance(result, str):
        number = re.match(r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", result)
        words = {"true": True, "false": False}
        result = float(number[0]) if number else words.get(result.lower(), decode_or_keep(result))
    if isinstance(result, bool):
        return _Outcome(result, result, "")
    if isinstance(result, int | float):
        return _Outcome(result > 0 if least is None else result >= least, _finite(result), f"it gave {result:g}")
    if isinstance(result, dict):
        passes, score, reason = result.get("pass", result.get("pass_")), result.get("score"), result.get("reason")
        if isinstance(passes, bool) and type(score) in (int, float) and isinstance(reason, str):
            score = _finite(score)
            return _Outcome(passes and not (in_python and least is not None and score < least), score, reason)
    raise _CodeFailed("returned neither true, false, a number nor all of {pass, score, reason}")


class _Runner(NamedTuple):
    """Runs assertions on one answer."""

    seen: Evidence
    reviewers: Reviewers

    async def outcome(self, assertion: Assertion, output: Any) -> _Outcome:
        title = (
            f"{assertion.type} {shorten(show(assertion.value), 120)}" if assertion.value is not None else assertion.type
        )
        try:
            output = await self.transformed(assertion.transform, output) if assertion.transform else output
            passed, score, reason = await self._plain(assertion, output)
            if assertion.kind != assertion.type:
                passed = not passed
                score = passed if isinstance(score, bool) else score
        except _CodeFailed as error:
            passed, score, reason = False, 0, f"it {error}"
        return _Outcome(passed or not assertion.weight, score, f"{title} fails" + (f": {reason}" if reason else ""))

    async def transformed(self, code: str, output: Any) -> Any:
        reply = await self._run(_language_of(code), code, output, {}, is_transform=True)
        if reply.get("value") is None:
            raise _TestFailed(
                f"the transform threw {reply['threw']}" if "threw" in reply else "the transform returned no value"
            )
        return reply["value"]

    async def _plain(self, assertion: Assertion, output: Any) -> _Outcome:
        """The assertion's outcome before any `not-` is applied."""
        kind, value = assertion.kind, assertion.value
        if kind == "assert-set":
            outcomes = [await self.outcome(one, output) for one in assertion.members]
            return _together(assertion.members, outcomes, assertion.threshold)
        if kind in _OF_TEXT:
            passed = _OF_TEXT[kind](js_text(output), value)
            return _Outcome(passed, passed, "")
        code = js_text(value)
        if kind == "regex":  # in JavaScript's dialect
            kind, code, output = "javascript", f"new RegExp({json.dumps(code)}).test(output)", js_text(output)
        reply = await self._run(kind, code, output, assertion.config, is_transform=False)
        if reply.get("loadFailed") and code.startswith(FILE):
            raise _TestFailed(f"{code} could not be loaded: {reply['threw']}")
        if "threw" in reply:
            raise _CodeFailed(f"threw {reply['threw']}")
        for score in reply.get("namedScores", []):
            _finite(score)
        return _outcome_of(float(reply["number"]) if "number" in reply else reply.get("value"), assertion)

    async def _run(self, language: str, code: str, output: Any, config: dict[str, Any], *, is_transform: bool) -> Any:
        """What the code returned, under `value`, or what it `threw`."""
        given: dict[str, Any] = {"code": code, "output": output}
        if language == "javascript":
            given["isTransform"] = is_transform
        if code.startswith(FILE):
            path, name = split_function(code)
            usual_name = "get_transform" if is_transform else "get_assert"
            given |= {"file": path, "name": name or (usual_name if language == "python" else None)}
        return await self.reviewers.assertion(language, given, self.seen, config)
