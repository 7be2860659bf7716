"""Checks on the answer and on the final state."""

import unicodedata
from collections.abc import Iterator
from typing import Any

from agenteval.checks.check import CannotScore, Check, show
from agenteval.jsondata import same
from agenteval.library.task import Evaluation
from agenteval.patterns import MOST_SECONDS, compiled
from agenteval.trace.records import Step, Trace

_MISSING = object()


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def answer_checks(evaluation: Evaluation, trace: Trace) -> Iterator[Check]:
    answer, step = trace.last_answer["text"], trace.last_answer["step_index"]
    folded = _fold(answer)
    for alternatives in evaluation.must_contain:
        found = any(_fold(text) in folded for text in alternatives)
        yield Check("must_contain", found, f"answer lacks {' or '.join(map(show, alternatives))}", step)
    for alternatives in evaluation.must_not_contain:
        present = [text for text in alternatives if _fold(text) in folded]
        yield Check("must_not_contain", not present, f"answer contains {' and '.join(map(show, present))}", step)
    for pattern in evaluation.must_match:
        try:
            match = compiled(pattern).search(answer, timeout=MOST_SECONDS)
        except TimeoutError:
            raise CannotScore(
                f"the pattern /{pattern}/ took over {MOST_SECONDS} s on this answer. Simplify it."
            ) from None
        yield Check("must_match", match is not None, f"answer does not match /{pattern}/", step)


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


def writes_to(path: str, trace: Trace) -> list[Step]:
    def overlaps(changed: str) -> bool:
        return f"{changed}.".startswith(f"{path}.") or path.startswith(f"{changed}.")

    return [call for call in trace.calls if any(map(overlaps, call.get("state_diff") or {}))]


def state_checks(expected: dict[str, Any], trace: Trace) -> Iterator[Check]:
    for path, wanted in expected.items():
        actual = _look_up(trace.end.get("state"), path)
        passed = wanted is None if actual is _MISSING else same(actual, wanted)
        message = f"{path} {'is not set' if actual is _MISSING else show(actual)}, expected {show(wanted)}"
        last = next(reversed(writes_to(path, trace)), None) or {"step_index": trace.last_answer["step_index"]}
        yield Check("expected", passed, message, last["step_index"], last.get("tool"), path)
