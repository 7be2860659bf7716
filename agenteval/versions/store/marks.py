"""A mark: what a person made of one answer to one question. It holds no verdict of a judge, so it never goes stale.

Marks go to `.agenteval/reviews.jsonl`, which you commit. One belongs to a task's input, the question and the answer, so
it outlives any edit to a check or the judge. It does not pass to a task whose id, messages, context, state or canned
replies have changed. A `human` check goes by the answer's text, whatever tools were called.
"""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import model_validator

from agenteval.core.datamodel import DataModel
from agenteval.core.jsondata import digest
from agenteval.core.results.reports import Review, TaskLabels
from agenteval.core.trace.records import Trace
from agenteval.core.trace.steps import AnswerStep, EndStep, MessageStep, Step, ToolCallStep, WorkspaceStep
from agenteval.core.upgrades import REVIEW
from agenteval.suite.checks.check import ADEQUATE
from agenteval.suite.checks.reasoning import without_reasoning

MarkValue = Literal["pass", "fail", 1, 2, 3, 4, 5, "A", "B", "tie"]
_CHOICES = ("A", "B", "tie")


class MarkedCall(DataModel):
    """A tool call, as a judge and a person see it."""

    tool: str
    args: Any = None
    result: Any = None


class MarkedTurn(DataModel):
    """One message of the user's, and what the agent did about it. The model's reasoning is left out."""

    user: str = ""  # empty in a row of a plain sheet, which has only the answer
    tool_calls: list[MarkedCall] = []
    answer: str
    retrieved: list[str] | None = None


class MarkedAnswer(DataModel):
    """All that a judge is shown of one trial. What the task itself holds, such as its context, is not repeated."""

    turns: list[MarkedTurn]
    patch: str = ""

    @classmethod
    def of(cls, trace: Trace) -> Self:
        """Give it the trace that `trace_of` reads `for_sharing`, since marks are committed."""
        turns = []
        for number, message in enumerate(trace.messages, 1):
            turn = trace.turn(number)
            calls = [MarkedCall(tool=call.tool, args=call.args, result=call.result) for call in turn.calls]
            retrieved = turn.last_answer.retrieved if turn.last_answer else None
            answer = without_reasoning(turn.answer_text)
            turns.append(MarkedTurn(user=message, tool_calls=calls, answer=answer, retrieved=retrieved))
        patches = [step.patch for step in trace.of_type(WorkspaceStep)]
        return cls(turns=turns, patch=patches[0] if patches else "")

    @property
    def text(self) -> str:
        """The last answer."""
        return self.turns[-1].answer if self.turns else ""

    @property
    def digest(self) -> str:
        """Stands for what the agent said and did. Tools' results are left out: they can differ in a time or an id."""
        turns = []
        for turn in self.turns:
            calls = [[call.tool, call.args] for call in turn.tool_calls]
            turns.append([turn.user, calls, turn.answer.strip()])
        return digest([turns, self.patch])

    def trace(self, messages: Sequence[str] = ()) -> Trace:
        """A trace for the judge to read. The task's `messages` fill in what a plain sheet does not say."""
        turns = self.turns
        if messages and len(turns) == 1 and not turns[0].user:
            earlier = [MarkedTurn(user=message, answer="") for message in messages[:-1]]
            turns = [*earlier, turns[0].model_copy(update={"user": messages[-1]})]
        steps: list[Step] = []
        for number, turn in enumerate(turns, 1):
            steps.append(MessageStep(turn=number, text=turn.user))
            for call in turn.tool_calls:
                steps.append(ToolCallStep(turn=number, tool=call.tool, args=call.args, result=call.result))
            steps.append(AnswerStep(turn=number, text=turn.answer, retrieved=turn.retrieved))
        if self.patch:
            steps.append(WorkspaceStep(turn=len(turns), patch=self.patch))
        steps.append(EndStep(turn=len(turns), status="completed"))
        for index, step in enumerate(steps):
            step.step_index = index
        return Trace(steps)


class MarkSample(DataModel):
    """A random draw of one answer a task, which took this answer."""

    fingerprint: str = ""
    """Of the version that gave the answer. It is empty where the draw did not give each of that version's judged
    tasks the same chance, and so says nothing about its pass rate."""
    model: str | None = None  # as chosen with --model
    size: int  # this many tasks were drawn
    of: int  # from this many
    place: int = 0  # from 1, among that version's judged answers in the draw; a gap shows a skipped answer


class Markable(DataModel):
    """A question with its answer, or with two answers to choose between. Every text is redacted."""

    format: int = REVIEW.version
    id: str  # a digest of the task's id, its input, the question and the answers
    task_id: str
    input_hash: str = ""  # a digest of what the agent is given, as in results; empty in a plain sheet
    question: str = ""  # that of `human` or `prefer`; empty where the person is asked only if the answer is good
    context: str = ""  # what the person is shown of the task's context and history
    expected: str = ""  # and of what its checks ask for
    answers: list[MarkedAnswer]  # one or, for a pair, A and B
    partial: bool = False  # the question is about an early turn, so the mark says nothing of the whole trial
    samples: list[MarkSample] = []  # empty if it was never drawn at random
    review_key: tuple[str, str] | None = None
    """For a `human` question: the task hash and the answer digest, by which earlier releases' results know it."""

    @classmethod
    def of(cls, task_id: str, task: TaskLabels, answers: Sequence[MarkedAnswer], question: str = "") -> Self:
        """A pair is ordered by digests, which is as good as random and tells nothing of the sides."""
        ordered = sorted(answers, key=lambda answer: digest([task_id, answer.digest]))
        return cls(
            id=digest([task_id, task.input_hash, question, [answer.digest for answer in ordered]]),
            task_id=task_id,
            input_hash=task.input_hash,
            question=question,
            context=task.context,
            expected=task.expected,
            answers=ordered,
        )

    @classmethod
    def of_review(cls, task_id: str, task: TaskLabels, review: Review, trace: Trace) -> Self:
        """What a `human` check asks. Where the trace is gone, the result still has the message and the answer."""
        whole = MarkedAnswer.of(trace)
        if not whole.turns:
            whole = MarkedAnswer(turns=[MarkedTurn(user=review.message, answer=review.answer)])
        partial = review.turn is not None and review.turn < len(whole.turns)
        answer = MarkedAnswer(turns=whole.turns[: review.turn]) if partial else whole
        key = (task.hash, review.key)
        own = {"id": review.mark_id or digest(key), "review_key": key, "partial": partial}
        return cls.of(task_id, task, [answer], review.question).model_copy(update=own)

    @property
    def is_pair(self) -> bool:
        return len(self.answers) == 2

    def marked(self, mark: MarkValue, comment: str = "") -> "Mark":
        return Mark.model_validate(dict(self) | {"mark": mark, "comment": comment})


class Mark(Markable):
    """A person's pass or fail, or 1 to 5, for an answer. For a pair it is A, B or tie."""

    mark: MarkValue
    comment: str = ""
    at: str = ""  # when it was stored, in UTC; of two marks with one id, the later counts

    @model_validator(mode="after")
    def _fits_its_answers(self) -> Self:
        if len(self.answers) != (2 if self.mark in _CHOICES else 1):
            raise ValueError("A, B and tie are for two answers, and the other marks are for one")
        return self

    @property
    def score(self) -> int:
        """From 1 to 5, where pass is 5 and fail is 1. It means nothing for a pair."""
        if isinstance(self.mark, int):
            return self.mark
        return 5 if self.mark == "pass" else 1

    @property
    def passed(self) -> bool:
        return self.score >= ADEQUATE


_WORDS: dict[MarkValue, str] = {
    "pass": "pass passed p yes y true ok good correct ✓ ✔",
    "fail": "fail failed f no n false bad wrong incorrect ✗ ✘",
    1: "1",
    2: "2",
    3: "3",
    4: "4",
    5: "5",
}
_WORDS_FOR_PAIR: dict[MarkValue, str] = {"A": "a", "B": "b", "tie": "tie t same equal"}


def parse_mark(typed: str, *, is_pair: bool) -> MarkValue | None:
    """The mark that a person means by this text, such as "Pass", "y" or "4.0". None if it is no mark."""
    word = typed.strip().casefold()
    whole, _, decimals = word.replace(",", ".").partition(".")
    if not decimals.strip("0"):
        word = whole
    words = _WORDS_FOR_PAIR if is_pair else _WORDS
    return next((mark for mark, spellings in words.items() if word in spellings.split()), None)
