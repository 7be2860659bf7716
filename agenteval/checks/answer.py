"""Checks on the text of the answer."""

import unicodedata
from collections.abc import Iterator
from typing import Annotated

from pydantic import BeforeValidator, Field

from agenteval.checks.check import CannotScore, Check, Evidence, Needs, Result, show
from agenteval.checks.labels import GAVE_UP, WRONG_ANSWER
from agenteval.documents.schema import Patterns, Texts, as_list
from agenteval.patterns import MOST_SECONDS, compiled

Alternatives = Annotated[
    list[Annotated[Texts, Field(min_length=1)]],
    BeforeValidator(as_list, json_schema_input_type=list[list[str] | str] | str),
]


def _found_in(answer: str, texts: list[str]) -> list[str]:
    def fold(text: str) -> str:
        return unicodedata.normalize("NFC", text).casefold()

    folded = fold(answer)
    return [text for text in texts if fold(text) in folded]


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
                raise CannotScore(
                    f"the pattern /{pattern}/ took over {MOST_SECONDS} s on this answer. Simplify it."
                ) from None
            yield Result(match is not None, f"answer does not match /{pattern}/", seen.answered_at)
