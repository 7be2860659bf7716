"""Scores a raw trace, with the help of the user's scorers, people and the judge, and redacts the result."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel

from agenteval.checks.check import CannotScore, Check
from agenteval.checks.human import human_checks
from agenteval.checks.score import measure, score_failed, score_finished
from agenteval.config import LabelRule, Price
from agenteval.environments.machines import Environment, Machine
from agenteval.gateway.budget import Outage
from agenteval.jsondata import shorten
from agenteval.library.loading import Entry
from agenteval.results.reports import JudgeScore, TrialResult
from agenteval.store.reviews import StoredReview
from agenteval.tools.support_pool import SupportPool
from agenteval.trace.records import Trace

_TEXT_LIMITS = {"answer": 300, "error": 1500, "message": 500, "reason": 500}
_REVIEW_LIMIT = 20_000
R = TypeVar("R", bound=BaseModel)


@dataclass(frozen=True)
class Grader:
    environment: Environment
    label_rules: Sequence[LabelRule]
    reviews: Mapping[tuple[str, str], StoredReview]

    async def grade(
        self,
        entry: Entry,
        key: str,
        trace: Trace,
        price: Price | None,
        pool: SupportPool,
        judge: Callable[[], Awaitable[list[JudgeScore]]] | None,
    ) -> tuple[TrialResult, TrialResult | None]:
        """The result and, where a person's score is part of it, the result without."""
        measured = measure(key, trace, price)
        if trace.outcome == "error":
            return measured, None
        if not trace.finished:
            return score_failed(measured, trace, self.label_rules), None

        def stored_score(answer: str) -> int | None:
            review = self.reviews.get((entry.hash, answer))
            return review.score if review else None

        asked = list(human_checks(entry.task, trace, stored_score))
        by_people = [check for _, check in asked if check]
        measured.reviews = [review for review, _ in asked]
        try:
            own = await self.environment.run(partial(_own_checks, entry, trace, pool)) if entry.scorers else []
            judged = await judge() if judge else None
            unreviewed = score_finished(measured, entry, trace, self.label_rules, own, judged)
            if not by_people:
                return unreviewed, None
            return score_finished(measured, entry, trace, self.label_rules, own + by_people, judged), unreviewed
        except (CannotScore, Outage) as error:
            return measured.model_copy(update={"outcome": "error", "error": str(error), "reviews": []}), None


async def _own_checks(entry: Entry, trace: Trace, pool: SupportPool, machine: Machine) -> list[Check]:
    checks = []
    for turn, evaluation in entry.task.evaluations():
        for name in evaluation.scorers:
            seen = trace.turn(turn)
            offered = {
                "answer": seen.last_answer["text"],
                "state": trace.end["state"],
                "calls": seen.calls,
                "trace": seen.steps,
                "task": entry.task.model_dump(),
            }
            result = (await pool.run(machine, "score", entry.scorers[name], offered))["result"]
            passed, reason = result if isinstance(result, list) and len(result) == 2 else (result, "")
            if not isinstance(passed, bool):
                raise CannotScore(f"the scorer {name} must return True, False or (bool, reason).")
            message = f"{name}: {reason or 'returned False'}"
            checks.append(Check("scorer", passed, message, seen.last_answer["step_index"], turn=turn))
    return checks


def publishable(result: TrialResult, hide: Callable[[str], str], trace_path: str | None) -> TrialResult:
    """Redacted, and only then shortened, since half a value would no longer match its rule."""

    def clean(record: R, limit: int | None = None, **more: Any) -> R:
        texts = {name: text for name, text in vars(record).items() if text and name in _TEXT_LIMITS}
        hidden = {name: shorten(hide(text), limit or _TEXT_LIMITS[name]) for name, text in texts.items()}
        return record.model_copy(update=hidden | more)

    return clean(
        result,
        trace=trace_path,
        failures=[clean(failure) for failure in result.failures],
        judge=[clean(score) for score in result.judge],
        reviews=[clean(review, _REVIEW_LIMIT) for review in result.reviews],
    )
