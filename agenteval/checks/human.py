"""Checks that a person answers, and how well the judge agrees with people."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from agenteval.checks.check import Check
from agenteval.jsondata import digest
from agenteval.library.task import Task
from agenteval.results.reports import Review
from agenteval.trace.records import Trace

ADEQUATE = 3  # of 1 to 5


def human_checks(
    task: Task, trace: Trace, stored_score: Callable[[str], int | None]
) -> Iterator[tuple[Review, Check | None]]:
    """Each question, with its check once somebody has answered it."""
    for turn, evaluation in task.evaluations():
        if evaluation.human:
            answer = trace.turn(turn).last_answer
            key = digest([turn, answer["text"].strip()])
            score = stored_score(key)
            message = "\n".join(task.messages[:turn])
            review = Review(key=key, question=evaluation.human, message=message, answer=answer["text"], score=score)
            text = f"a person gave {score} of 5: {evaluation.human}"
            yield review, Check("human", score >= ADEQUATE, text, answer["step_index"], turn=turn) if score else None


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
