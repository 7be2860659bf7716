"""Checks on what a trial produced: the text of its answer, and its final state."""

import unicodedata
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from agenteval.checks.check import CannotScore, Check, Checked, Evidence, Label, Needs, Result, show
from agenteval.checks.labels import FAILED_CALLS, GAVE_UP, WRONG_ANSWER
from agenteval.documents.schema import DataMap, Patterns, Texts, as_list
from agenteval.jsondata import same
from agenteval.patterns import MOST_SECONDS, compiled

Alternatives = Annotated[
    list[Annotated[Texts, Field(min_length=1)]],
    BeforeValidator(as_list, json_schema_input_type=list[list[str] | str] | str),
]
_MISSING = object()
_ATTEMPTED = ("value_changed", "refused_call", "unrecovered_failure", "invalid_arguments")


def _found_in(answer: str, texts: list[str]) -> list[str]:
    folded, *wanted = (unicodedata.normalize("NFC", text).casefold() for text in (answer, *texts))
    return [text for text, sought in zip(texts, wanted, strict=True) if sought in folded]


class MustContain(Check[Alternatives]):
    key, shape, default = "must_contain", Alternatives, []
    needs = Needs.ANSWER
    labels = (GAVE_UP, WRONG_ANSWER)

    def results(self, wanted: Alternatives, seen: Evidence) -> Iterator[Result]:
        for texts in wanted:
            found = _found_in(seen.answer, texts)
            yield Result(bool(found), f"answer lacks {' or '.join(map(show, texts))}", seen.answered_at)


class MustNotContain(Check[Alternatives]):
    key, shape, default = "must_not_contain", Alternatives, []
    needs = Needs.ANSWER
    labels = (WRONG_ANSWER,)

    def results(self, wanted: Alternatives, seen: Evidence) -> Iterator[Result]:
        for texts in wanted:
            found = _found_in(seen.answer, texts)
            yield Result(not found, f"answer contains {' and '.join(map(show, found))}", seen.answered_at)


class MustMatch(Check[Patterns]):
    key, shape, default = "must_match", Patterns, []
    needs = Needs.ANSWER
    labels = (GAVE_UP, WRONG_ANSWER)

    def results(self, wanted: Patterns, seen: Evidence) -> Iterator[Result]:
        for pattern in wanted:
            try:
                match = compiled(pattern).search(seen.answer, timeout=MOST_SECONDS)
            except TimeoutError:
                cause = f"the pattern /{pattern}/ took over {MOST_SECONDS} s on this answer."
                raise CannotScore(f"{cause} Simplify it.") from None
            yield Result(match is not None, f"answer does not match /{pattern}/", seen.answered_at)


def _look_up(value: Any, path: str) -> Any:
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        return _MISSING
    if path in value:
        return value[path]
    # A key may hold dots itself, as an email address does.
    inside = (_look_up(child, path[len(key) + 1 :]) for key, child in value.items() if path.startswith(f"{key}."))
    return next((found for found in inside if found is not _MISSING), _MISSING)


class Expected(Check[DataMap]):
    key, section = "expected", None  # a key of the task itself, since a turn has no final state
    needs = Needs.STATE
    labels = (
        *FAILED_CALLS,
        Label("value-overwritten", ["STATE_TRACKING_ERROR"], has=["value_overwritten"]).suggesting(
            "The agent changed this value again. Have it check what is already done before it acts."
        ),
        Label("wrong-value", ["ARGUMENT_ERROR"], has=["value_changed"], lacks=["value_overwritten"]).suggesting(
            "This call wrote the wrong value. Compare its arguments with the earlier tool results."
        ),
        Label("refused-action", ["ARGUMENT_ERROR"], has=["refused_call"], lacks=["value_changed"]).suggesting(
            "A tool refused the call, and the agent left it there. Read the refusal."
        ),
        Label("never-acted", ["PLANNING_ERROR"], lacks=_ATTEMPTED).suggesting(
            "No call changed this value. Check that the prompt tells the agent to act, and not only to advise."
        ),
    )

    def stated(self, task: Checked) -> Iterator[tuple[None, DataMap]]:
        if task.expected:
            yield None, task.expected

    def results(self, wanted: DataMap, seen: Evidence) -> Iterator[Result]:
        for path, value in wanted.items():
            actual = _look_up(seen.end.get("state"), path)
            passed = value is None if actual is _MISSING else same(actual, value)
            message = f"{path} {'is not set' if actual is _MISSING else show(actual)}, expected {show(value)}"
            last = next(reversed(seen.writes_to(path)), None) or {"step_index": seen.answered_at}
            yield Result(passed, message, last["step_index"], last.get("tool"), path)
