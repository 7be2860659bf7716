"""The check on the documents that an agent retrieved, and the ranking metrics that it measures."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from agenteval.suite.checks.check import Check, CheckOutcome, Classes, Evidence, Label, RetrievedDocument, show
from agenteval.suite.documents.schema import Amount, Positive, Schema, Share, as_list, as_name

_MOST_SHOWN = 5


def _graded(relevant: Any) -> Any:
    """A plain list gives each document the grade 1."""
    if isinstance(relevant, dict):
        return relevant
    names = [as_name(one) for one in as_list(relevant)]
    if not all(isinstance(name, str) for name in names):
        raise ValueError("give ids, as in [doc1, doc7], or their grades, as in {doc1: 2, doc7: 1}.")
    return dict.fromkeys(names, 1)


def _some_relevant(grades: dict[str, float]) -> dict[str, float]:
    if not all(name.strip() for name in grades):
        raise ValueError("an id is empty. Fill it in, or remove it.")
    if not any(grades.values()):
        raise ValueError("no document is relevant, so recall has no meaning. Name one, with a grade above 0.")
    return {name.strip(): grade for name, grade in grades.items()}


class Relevance(Schema):
    """The documents that are relevant to a task, and how many of them must be among the first `k` retrieved."""

    relevant: Annotated[
        dict[str, Amount],
        BeforeValidator(_graded, json_schema_input_type=dict[str, float] | list[str | int] | str | int),
        AfterValidator(_some_relevant),
    ]
    """A list of ids or whole texts, matched exactly. `{doc1: 2, doc7: 1}` gives grades for nDCG, and 0 is not relevant.
    """
    k: Positive = 10
    """How many of the first documents count."""
    min: Share | None = None
    """The lowest `recall@K` that passes. By default one hit is enough."""


class Retrieved(Check[Relevance]):
    """The agent of a RAG app retrieved the relevant documents. It must return them as `retrieved`, best first, or the
    check fails. In a conversation, the last answer that has them counts.

    ```yaml
    retrieved: {relevant: [doc1, doc7], k: 5, min: 0.5}
    ```

    It gives `recall@K`, `precision@K`, `ndcg@K` and `mrr`, as trec_eval defines them: gain is linear, precision divides
    by `k`, and `mrr` looks at the whole list. A repeated document takes up a rank, and counts once.
    """

    key = "retrieved"
    labels = (
        Label("not-retrieved", ["ANSWER_ERROR"]).suggesting(
            "Compare the `retrieved` in the trace with the task's `relevant`. They must use the same ids."
        ),
    )

    def results(self, wanted: Relevance, seen: Evidence) -> Iterator[CheckOutcome]:
        documents = seen.retrieved
        values = ranking_metrics(documents or [], wanted)
        recall = values[f"recall@{wanted.k}"]
        if documents is None:
            passed, message = False, "the agent returned no `retrieved`. Have it return its documents, best first"
        elif wanted.min is None:
            relevant = [name for name, grade in wanted.relevant.items() if grade]
            names = ", ".join(map(show, relevant[:_MOST_SHOWN])) + (", …" if len(relevant) > _MOST_SHOWN else "")
            passed, message = recall > 0, f"the first {wanted.k} retrieved hold none of {names}"
        else:
            passed, message = recall >= wanted.min, f"recall@{wanted.k} is {recall:.3g} (least {wanted.min:g})"
        yield CheckOutcome(passed, message, seen.answered_at, values=values)

    def unanswered(self, wanted: Relevance, classes: Classes) -> Iterator[CheckOutcome]:
        yield CheckOutcome(False, "", values=ranking_metrics([], wanted))


def ranking_metrics(documents: Sequence[RetrievedDocument], wanted: Relevance) -> dict[str, float]:
    """The metrics that `Retrieved` describes, for one list of documents."""
    k = wanted.k
    unfound = {name: grade for name, grade in wanted.relevant.items() if grade}
    ideal = sorted(unfound.values(), reverse=True)
    gains = []
    for document in documents:
        name = next((name for name in _names(document) if name in unfound), "")
        gains.append(unfound.pop(name, 0.0))  # a repeat takes up a rank, and earns nothing
    hits = sum(gain > 0 for gain in gains[:k])
    return {
        f"recall@{k}": hits / len(ideal),
        f"precision@{k}": hits / k,
        f"ndcg@{k}": _discounted(gains[:k]) / _discounted(ideal[:k]),
        "mrr": next((1 / rank for rank, gain in enumerate(gains, 1) if gain), 0.0),
    }


def _names(document: RetrievedDocument) -> list[str]:
    """What a task may call the document: its id, or its whole text."""
    names = [document] if isinstance(document, str) else [document.get("id"), document.get("text")]
    return [str(name).strip() for name in names if name is not None]


def _discounted(gains: Iterable[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))
