"""Checks that the user's scorers, the judge or a person answer, and how well the judge agrees with people."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated

from pydantic import AfterValidator

from agenteval.checks.check import CannotScore, Check, Checked, Criterion, Evidence, Needs, Result, Reviewers
from agenteval.checks.labels import FAILED_CALLS, WRONG_ANSWER
from agenteval.documents.schema import Text, Texts

ADEQUATE = 3  # of 1 to 5


class Scorers(Check[Texts]):
    key, alias, shape, default = "scorers", "scorer", Texts, []
    needs = Needs.SCORER
    labels = (*FAILED_CALLS, WRONG_ANSWER)

    def functions(self, wanted: Texts) -> list[str]:
        return wanted

    async def ask(self, wanted: Texts, seen: Evidence, reviewers: Reviewers) -> list[Result]:
        results = []
        for name in wanted:
            returned = await reviewers.scorer(name, seen)
            passed, reason = returned if isinstance(returned, list) and len(returned) == 2 else (returned, "")
            if not isinstance(passed, bool):
                raise CannotScore(f"the scorer {name} must return True, False or (bool, reason).")
            results.append(Result(passed, f"{name}: {reason or 'returned False'}", seen.answered_at))
        return results


def _distinct_dimensions(rubric: list[Criterion]) -> list[Criterion]:
    if len({criterion.dimension for criterion in rubric}) < len(rubric):
        raise ValueError("a `dimension` is listed twice. Merge or rename them.")
    return rubric


class Rubric(Check[list[Criterion]]):
    key, alias, default = "llm_rubric", "judge", []
    shape = Annotated[list[Criterion], AfterValidator(_distinct_dimensions)]
    needs = Needs.JUDGE
    labels = (WRONG_ANSWER,)

    def stated(self, task: Checked) -> Iterator[tuple[None, list[Criterion]]]:
        """The rubrics of all turns make one grade."""
        if whole := [criterion.in_turn(turn) for turn, rubric in super().stated(task) for criterion in rubric]:
            yield None, whole

    def criteria(self, wanted: list[Criterion]) -> list[Criterion]:
        return wanted

    async def ask(self, wanted: list[Criterion], seen: Evidence, reviewers: Reviewers) -> list[Result]:
        judged = [(criterion, *await reviewers.judge(criterion, seen)) for criterion in wanted]
        weighted = sum(score * criterion.weight for criterion, score, _ in judged)
        grade = round((weighted / sum(criterion.weight for criterion in wanted) - 1) / 4, 6)
        least = reviewers.judge_pass or 0
        worst, _, reason = min(judged, key=lambda given: given[1])
        message = f"judge {grade:.2f} (least {least:.2f}); {worst.dimension}: {reason}"
        return [Result(grade >= least, message, seen.answered_at, grade=grade)]


class Human(Check[str]):
    key, shape = "human", Text | None
    needs = Needs.PERSON
    labels = (WRONG_ANSWER,)

    async def ask(self, wanted: str, seen: Evidence, reviewers: Reviewers) -> list[Result]:
        if score := reviewers.person(wanted, seen):
            return [Result(score >= ADEQUATE, f"a person gave {score} of 5: {wanted}", seen.answered_at)]
        return []


@dataclass(frozen=True)
class Agreement:
    answers: int
    same_side: float  # the share that both put on the same side of adequate
    kappa: float | None  # None where chance alone would always agree
    mean_gap: float  # on the scale of 1 to 5


def agreement(scores: Sequence[tuple[int, float]]) -> Agreement:
    """From pairs of a person's score (1 to 5) and the judge's (0 to 1)."""
    pairs = [(person, 1 + 4 * judge) for person, judge in scores]
    sides = [(person >= ADEQUATE, round(judge, 6) >= ADEQUATE) for person, judge in pairs]
    observed = fmean(person == judge for person, judge in sides)
    by_people, by_judge = fmean(person for person, _ in sides), fmean(judge for _, judge in sides)
    chance = by_people * by_judge + (1 - by_people) * (1 - by_judge)
    kappa = (observed - chance) / (1 - chance) if chance < 1 else None
    return Agreement(len(pairs), observed, kappa, fmean(abs(person - judge) for person, judge in pairs))
