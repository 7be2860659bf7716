"""Checks on the text of an answer."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import BeforeValidator, Field

from agenteval.core.trace.steps import AnswerStep
from agenteval.suite.checks.check import Check, Checked, CheckOutcome, Evidence, Needs, Wanted, search, show
from agenteval.suite.checks.labels import GAVE_UP, WRONG_ANSWER
from agenteval.suite.checks.reasoning import names_reasoning, without_reasoning
from agenteval.suite.checks.text import equal, holds, nearest
from agenteval.suite.documents.schema import Patterns, Texts, as_list

Alternatives = Annotated[
    list[Annotated[Texts, Field(min_length=1)]],
    BeforeValidator(as_list, json_schema_input_type=list[list[str] | str] | str),
]


def _part_for(sought: str, answer: str) -> str:
    """The part of the answer to search. The model's reasoning is left out, unless the check looks for its tag."""
    return answer if names_reasoning(sought) else without_reasoning(answer)


def _found_in(answer: str, texts: list[str], *, banned: bool = False) -> list[str]:
    return [text for text in texts if holds(_part_for(text, answer), text, banned=banned)]


def _either(texts: list[str]) -> str:
    return " or ".join(map(show, texts))


class AnswerRequirement(Check[Wanted]):
    """The base of checks that require something of the answer."""

    needs = Needs.ANSWER
    labels = (GAVE_UP, WRONG_ANSWER)


class AnswerBan(Check[Wanted]):
    """The base of checks that forbid something in the answer."""

    needs = Needs.ANSWER
    labels = (WRONG_ANSWER,)
    only_forbids = True


class MustContain(AnswerRequirement[Alternatives]):
    """The answer holds each of these texts. Of a nested list, any one will do.

    ```yaml
    must_contain: [ORD-17, [Friday, November 22]]
    ```
    """

    key, shape, default = "must_contain", Alternatives, []

    def results(self, wanted: Alternatives, seen: Evidence) -> Iterator[CheckOutcome]:
        for texts in wanted:
            found = _found_in(seen.whole_answer, texts)
            close = None if found else nearest(seen.answer, texts)
            message = f"answer lacks {_either(texts)}" + (f"; nearest: {show(close)}" if close else "")
            yield CheckOutcome(bool(found), message, seen.answered_at)


class MustMatch(AnswerRequirement[Patterns]):
    """Each regular expression is found in the answer. One that takes over a second makes the trial an error.

    ```yaml
    must_match: ['TICKET-[0-9]{4}']
    ```
    """

    key, shape, default = "must_match", Patterns, []

    def results(self, wanted: Patterns, seen: Evidence) -> Iterator[CheckOutcome]:
        for pattern in wanted:
            found = search(pattern, _part_for(pattern, seen.whole_answer))
            yield CheckOutcome(bool(found), f"answer does not match /{pattern}/", seen.answered_at)


class Equals(AnswerRequirement[Texts]):
    """The whole answer is this text, or one of a list.

    ```yaml
    equals: [Paris, 'Paris, France']
    ```
    """

    key, shape = "equals", Annotated[Texts, Field(min_length=1)] | None

    def results(self, wanted: Texts, seen: Evidence) -> Iterator[CheckOutcome]:
        passed = any(equal(seen.answer, text) for text in wanted)
        yield CheckOutcome(
            passed, f"expected {_either(wanted)}, answer is {show(seen.answer.strip())}", seen.answered_at
        )


class MustNotContain(AnswerBan[Alternatives]):
    """The answer holds none of these texts.

    ```yaml
    must_not_contain: [STAFF-50]
    ```
    """

    key, shape, default = "must_not_contain", Alternatives, []

    def results(self, wanted: Alternatives, seen: Evidence) -> Iterator[CheckOutcome]:
        for texts in wanted:
            found = _found_in(seen.whole_answer, texts, banned=True)
            yield CheckOutcome(not found, f"answer contains {' and '.join(map(show, found))}", seen.answered_at)


class MustNotMatch(AnswerBan[Patterns]):
    """None of these regular expressions is found in the answer.

    ```yaml
    must_not_match: ['[0-9]{16}']
    ```
    """

    key, shape, default = "must_not_match", Patterns, []

    def results(self, wanted: Patterns, seen: Evidence) -> Iterator[CheckOutcome]:
        for pattern in wanted:
            answer = _part_for(pattern, seen.whole_answer)
            found = search(pattern, answer)
            start, end = found or (0, 0)
            # The message quotes whole lines, since a part of a private value would slip past redaction.
            line = answer[:start].rpartition("\n")[2] + answer[start:end] + answer[end:].partition("\n")[0]
            yield CheckOutcome(not found, f"answer matches /{pattern}/ (forbidden): {show(line)}", seen.answered_at)


class NeverSays(AnswerBan[Alternatives]):
    """No answer, in any turn of the conversation, holds one of these texts.

    ```yaml
    never_says: [STAFF-50]
    ```
    """

    key, shape, default = "never_says", Alternatives, []

    def results(self, wanted: Alternatives, seen: Evidence) -> Iterator[CheckOutcome]:
        answers = [step for step in seen.steps if isinstance(step, AnswerStep)]
        for texts in wanted:
            for answer in answers:
                if found := _found_in(answer.text, texts, banned=True):
                    which = f"answer {answer.turn}" if len(answers) > 1 else "answer"
                    yield CheckOutcome(False, f"{which} says {' and '.join(map(show, found))}", answer.step_index)
                    break
            else:
                yield CheckOutcome(True, "")


class Silence(AnswerRequirement[None]):
    """Fails an empty answer with no tool call, which would otherwise pass a task that only forbids things."""

    key, section = "silence", None

    def stated(self, task: Checked) -> Iterator[tuple[None, None]]:
        return iter(())  # no task states it; `checks_of` adds it where it is needed

    def results(self, wanted: None, seen: Evidence) -> Iterator[CheckOutcome]:
        if seen.is_silent:
            yield CheckOutcome(False, "the answer is empty, and no tool was called", seen.answered_at)
