"""The check that a person answers."""

from agenteval.suite.checks.check import ADEQUATE, Check, CheckOutcome, Evidence, Needs, Reviewers
from agenteval.suite.checks.labels import WRONG_ANSWER
from agenteval.suite.documents.schema import Text


class Human(Check[str]):
    """A person answers this question in `agenteval review`, and gives 3 or more of 5.

    ```yaml
    human: Would you send this to a customer?
    ```

    An answer that awaits its mark makes the verdict `incomplete`, unless both sides of a diff gave it. A task with no
    other check has a null `score` until then. In a diff, marks count once both answers of a pair have one, and a mark
    committed on base outranks the branch's. The answers of a diff's reruns await one only where a person scored head
    below base, or head crashed or timed out.
    """

    key, shape = "human", Text | None
    needs = Needs.PERSON
    labels = (WRONG_ANSWER,)

    async def ask(self, wanted: str, seen: Evidence, reviewers: Reviewers) -> list[CheckOutcome]:
        if score := reviewers.person(wanted, seen):
            return [CheckOutcome(score >= ADEQUATE, f"a person gave {score} of 5: {wanted}", seen.answered_at)]
        return []
