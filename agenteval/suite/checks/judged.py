"""Checks that the judge answers."""

from collections.abc import Iterator
from itertools import count
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from agenteval.suite.checks.check import (
    ADEQUATE,
    Check,
    Checked,
    CheckOutcome,
    Classes,
    Criterion,
    Evidence,
    JudgeQuestion,
    Label,
    Needs,
    Reviewers,
)
from agenteval.suite.checks.labels import WRONG_ANSWER
from agenteval.suite.documents.schema import Text, as_list

_UNNAMED = "criterion {}"


def _named(rubric: Any) -> list[Any]:
    """The rubric's entries, each with a `dimension`. The judge scores by name, so a plain sentence is given one."""
    entries = [{"description": entry} if isinstance(entry, str) else entry for entry in as_list(rubric)]
    taken = [entry.get("dimension") for entry in entries if isinstance(entry, dict)]
    names = (name for name in map(_UNNAMED.format, count(1)) if name not in taken)
    named = []
    for entry in entries:
        needs_name = (
            isinstance(entry, dict) and "dimension" not in entry and str(entry.get("description") or "").strip()
        )
        named.append({"dimension": next(names)} | entry if needs_name else entry)
    return named


def _distinct_dimensions(rubric: list[Criterion]) -> list[Criterion]:
    if len({criterion.dimension for criterion in rubric}) < len(rubric):
        raise ValueError("a `dimension` is listed twice. Merge or rename them.")
    return rubric


class Rubric(Check[list[Criterion]]):
    """The judge scores the conversation from 1 to 5 on each entry, and each must reach its `min`.

    ```yaml
    llm_rubric:
      - Is polite.
      - {dimension: accuracy, description: No number is invented., weight: 2, min: 4}
    ```
    """

    key, alias, default = "llm_rubric", "judge", []
    shape = Annotated[
        list[Criterion],
        BeforeValidator(_named, json_schema_input_type=list[Criterion | str | dict[str, Any]] | str),
        AfterValidator(_distinct_dimensions),
    ]
    needs = Needs.JUDGE
    labels = (WRONG_ANSWER,)

    def stated(self, task: Checked) -> Iterator[tuple[None, list[Criterion]]]:
        """The rubrics of all turns are joined, and give one grade."""
        whole = []
        for turn, rubric in super().stated(task):
            whole += [criterion.in_turn(turn) for criterion in rubric]
        if whole:
            yield None, whole

    def criteria(self, wanted: list[Criterion]) -> list[Criterion]:
        return wanted

    async def ask(self, wanted: list[Criterion], seen: Evidence, reviewers: Reviewers) -> list[CheckOutcome]:
        judged = [(criterion, *await reviewers.judge(criterion, seen)) for criterion in wanted]
        judged.sort(key=lambda given: given[1])
        weighted = sum(score * criterion.weight for criterion, score, _ in judged)
        grade = round((weighted / sum(criterion.weight for criterion in wanted) - 1) / 4, 6)
        # With `judge_pass`, the overall grade decides, and a dimension has a minimum only if it states one.
        usual_min = ADEQUATE if reviewers.judge_pass is None else 1
        faults = []
        for criterion, score, reason in judged:
            least = criterion.min or usual_min
            if score < least:
                faults.append(f"judge gave {_title(criterion)} {score:g} of 5 (least {least:g}): {reason}")
        least = reviewers.judge_pass or 0
        if grade < least:
            worst, _, reason = judged[0]
            faults.insert(0, f"judge {grade:.2f} (least {least:.2f}); {_title(worst)}: {reason}")
        marks = {criterion.dimension: (score - 1) / 4 for criterion, score, _ in judged}
        return [CheckOutcome(not faults, "; ".join(faults), seen.answered_at, grade=grade, values=marks)]

    def unanswered(self, wanted: list[Criterion], classes: Classes) -> list[CheckOutcome]:
        return [CheckOutcome(False, "", values={criterion.dimension: 0.0 for criterion in wanted})]


def _title(criterion: Criterion) -> str:
    """A criterion's name in a message. One that the task did not name is quoted by its description."""
    name = criterion.dimension.rpartition(": ")[2]
    if name.rstrip("0123456789") != _UNNAMED.format("") or not criterion.description:
        return criterion.dimension
    return f'{criterion.dimension.removesuffix(name)}"{criterion.description.strip()}"'


async def _ask_question(question: Criterion, fault: str, seen: Evidence, reviewers: Reviewers) -> list[CheckOutcome]:
    score, reason = await reviewers.judge(question, seen) if seen.answer.strip() else (1, "it is empty")
    # An answer that is partly wrong is wrong, so the middle of the scale does not pass.
    return [CheckOutcome(score > ADEQUATE, f"{fault}: {reason}", seen.answered_at, vital=True)]


class Reference(Check[str]):
    """The judge finds that the answer agrees with this text, in any wording. It takes 4 or 5 of 5, and a failure halves
    the result. The agent is not given the text, though one that searches its checkout could find the task's file.

    ```yaml
    reference: It comes on Friday.
    ```
    """

    key, shape = "reference", Text | None
    needs = Needs.JUDGE
    labels = (WRONG_ANSWER,)

    def criteria(self, wanted: str) -> list[Criterion]:
        description = (
            '"reference" is the right answer. Does "answer" agree with it? Wording, language, length and further '
            "details do not matter. Give 5 if it states what the reference states. Give 1 if it contradicts the "
            "reference, leaves out its main point, or does not commit to one answer."
        )
        return [JudgeQuestion(dimension=self.key, description=description, reference=wanted)]

    async def ask(self, wanted: str, seen: Evidence, reviewers: Reviewers) -> list[CheckOutcome]:
        return await _ask_question(self.criteria(wanted)[0], f'answer does not agree with "{wanted}"', seen, reviewers)


class Grounded(Check[bool]):
    """The judge finds that the agent's sources support every claim in the answer, which catches hallucination. It takes
    4 or 5 of 5, and a failure halves the result.

    ```yaml
    grounded: true
    ```

    The sources are the tool results so far, what the agent returned as `retrieved`, `input.context`, the task's files
    and what the user said. If the user's words are the only source because agenteval could not see the agent's tools or
    documents, the trial is an error. An agent that had tools and used none is judged with no sources.
    """

    key, shape, default = "grounded", bool, False
    needs = Needs.JUDGE
    labels = (
        Label("not-grounded", ["ANSWER_ERROR"]).suggesting(
            "Tell the agent to state only what its sources say. If it read others, have it return them as `retrieved`."
        ),
        WRONG_ANSWER,
    )

    def criteria(self, wanted: bool) -> list[Criterion]:
        description = (
            'Do "sources", "context" or the words of the user support every claim of fact in "answer"? What you know '
            "yourself is no support. Greetings, questions and saying that something is not known need none. "
            "Give 5 if every claim is supported. Give 1 if any claim is unsupported or contradicted, and name it."
        )
        return [JudgeQuestion(dimension=self.key, description=description, shows_sources=True)]

    async def ask(self, wanted: bool, seen: Evidence, reviewers: Reviewers) -> list[CheckOutcome]:
        return await _ask_question(self.criteria(wanted)[0], "answer is not grounded", seen, reviewers)
