"""Scores a raw trace, with the help of the user's scorers, people and the judge, and redacts the result."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import BaseModel

from agenteval.checks.check import CannotScore, Criterion, Evidence, Needs
from agenteval.checks.score import measure, run_checks, score
from agenteval.config import LabelRule, Price
from agenteval.environments.machines import Environment
from agenteval.gateway.budget import Outage
from agenteval.jsondata import digest, shorten
from agenteval.library.loading import Entry
from agenteval.results.reports import JudgeScore, Review, TrialResult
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
        reviewers = _Reviewers(self, entry, pool, judge)
        try:
            ran = await run_checks(entry.task, trace, reviewers)
        except (CannotScore, Outage) as error:
            return measured.model_copy(update={"outcome": "error", "error": str(error)}), None
        measured.judge, measured.reviews = reviewers.judged, reviewers.asked
        result = score(measured, ran, entry.scoring, self.label_rules)
        without_people = [one for one in ran if one.check.needs is not Needs.PERSON]
        if len(without_people) == len(ran):
            return result, None
        return result, score(measured, without_people, entry.scoring, self.label_rules)


@dataclass
class _Reviewers:
    """Answers the checks of one trial, and keeps what the judge said and what people were asked."""

    grader: Grader
    entry: Entry
    pool: SupportPool
    ask_judge: Callable[[], Awaitable[list[JudgeScore]]] | None
    judged: list[JudgeScore] = field(default_factory=list)
    asked: list[Review] = field(default_factory=list)

    @property
    def judge_pass(self) -> float | None:
        return self.entry.scoring.judge_pass

    async def judge(self, criterion: Criterion, seen: Evidence) -> tuple[float, str]:
        if self.ask_judge is None:
            raise CannotScore("this task needs a judge. Add `scoring.judge` to the config.")
        self.judged = self.judged or await self.ask_judge()
        given = {one.dimension: one for one in self.judged}[criterion.in_turn(seen.turn).dimension]
        return given.score, given.reason

    async def scorer(self, name: str, seen: Evidence) -> Any:
        offered = {
            "answer": seen.answer,
            "state": seen.end["state"],
            "calls": seen.calls,
            "trace": seen.steps,
            "task": self.entry.task.model_dump(),
        }
        function = self.entry.scorers[name]
        reply = await self.grader.environment.run(lambda machine: self.pool.run(machine, "score", function, offered))
        return reply["result"]

    def person(self, question: str, seen: Evidence) -> int | None:
        key = digest([seen.turn, seen.answer.strip()])
        stored = self.grader.reviews.get((self.entry.hash, key))
        given = stored.score if stored else None
        message = "\n".join(self.entry.task.messages[: seen.turn])
        self.asked.append(Review(key=key, question=question, message=message, answer=seen.answer, score=given))
        return given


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
