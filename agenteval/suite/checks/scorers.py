"""Checks that the user's own code answers: a Python function, or a piece of JavaScript."""

from collections import Counter
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, model_validator

from agenteval.suite.checks.check import CannotScore, Check, CheckOutcome, Classes, Evidence, Needs, Reviewers
from agenteval.suite.checks.labels import FAILED_CALLS, WRONG_ANSWER
from agenteval.suite.documents.schema import DataMap, Schema, Share, Text, as_list

_SUPPLIED = ("answer", "state", "calls", "trace", "task")
_USUAL_MIN = 0.5


class Scorer(Schema):
    """One entry of `scorers`: a Python function's name or a piece of JavaScript, with its arguments."""

    name: Text | None = None
    """A function in `tasks/_support/`. It gets its `args`, and whichever of `answer`, `state`, `calls`, `trace`, `task`
    and `retrieved` it declares, as in `def quotes_its_ticket(answer, state): return state["ticket"] in answer`.
    """
    js: Text | None = None
    """An expression, or a function body with `return`, for the `node` on your PATH. It may use `await`, but not
    `require`. `output` is the answer. `context` has `vars` and `test.vars` (the task's context and `message`), `prompt`
    (the last message), `config` (the `args`), `state`, `calls` and `retrieved`.
    """
    args: DataMap = {}
    """Further arguments for it."""
    min: Share | None = None
    """The lowest number that passes. By default it is 0.5, or there is none if the scorer returns `pass`."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        self.require_one_of("name", "js")
        if self.name and (taken := [name for name in _SUPPLIED if name in self.args]):
            raise ValueError(f"agenteval gives a scorer its `{taken[0]}`, so `args` cannot. Rename the argument.")
        return self


def _entry(raw: Any) -> Scorer | str:
    """Validates an entry. One that is only a name stays text, since stored task hashes were made from that form."""
    scorer = Scorer.model_validate({"name": raw} if isinstance(raw, str) else raw)
    return scorer.name if scorer.name and not scorer.args and scorer.min is None else scorer


Entries = list[Annotated[Scorer | str, BeforeValidator(_entry)]]


def _as_scorers(wanted: Entries) -> list[Scorer]:
    return [Scorer(name=entry) if isinstance(entry, str) else entry for entry in wanted]


class Scorers(Check[Entries]):
    """Your own code scores the trial. Each entry counts as one check, and the mean of its numbers is a metric.

    ```yaml
    scorers:
      - quotes_its_ticket
      - {name: recall, args: {k: 5}, min: 0.8}
      - {js: 'output.length < 200'}
    ```

    It returns a bool or a number from 0 to 1, in Python also as `(value, reason)`, or a mapping with `pass`, `score`
    and `reason`. A failed `assert` fails it. Any other exception or result, or taking longer than `run.tool_timeout`,
    makes the trial an error.
    """

    key, alias, default = "scorers", "scorer", []
    shape = Annotated[Entries, BeforeValidator(as_list, json_schema_input_type=list[Scorer | str] | Scorer | str)]
    needs = Needs.SCORER
    labels = (*FAILED_CALLS, WRONG_ANSWER)

    def functions(self, wanted: Entries) -> list[str]:
        return [scorer.name for scorer in _as_scorers(wanted) if scorer.name]

    def programs(self, wanted: Entries) -> list[str]:
        return ["node" for scorer in _as_scorers(wanted) if scorer.js]

    async def ask(self, wanted: Entries, seen: Evidence, reviewers: Reviewers) -> list[CheckOutcome]:
        results = []
        for name, scorer in _by_metric(wanted).items():
            if scorer.name:
                returned = await reviewers.scorer(scorer.name, seen, scorer.args)
            else:
                returned = await reviewers.javascript(scorer.js or "", seen, scorer.args)
            title = _title(scorer)
            passed, number, reason = _read(returned, scorer, title)
            values = {name: passed if number is None else number}
            results.append(CheckOutcome(passed, f"{title}: {reason}", seen.answered_at, values=values))
        return results

    def unanswered(self, wanted: Entries, classes: Classes) -> list[CheckOutcome]:
        """False counts as 0 if the scorer gives numbers elsewhere, and makes no metric of one that never does."""
        return [CheckOutcome(False, "", values=dict.fromkeys(_by_metric(wanted), False))]


def _by_metric(wanted: Entries) -> dict[str, Scorer]:
    """The scorers, by the names of their values. A task may list one several times, with different arguments."""
    named = {}
    uses: Counter[str] = Counter()
    for scorer in _as_scorers(wanted):
        title = _title(scorer)
        uses[title] += 1
        named[title if uses[title] == 1 else f"{title}#{uses[title]}"] = scorer
    return named


def _title(scorer: Scorer) -> str:
    if scorer.name:
        return scorer.name
    first, *rest = (scorer.js or "").strip().splitlines() or [""]
    return f"`{first} …`" if rest else f"`{first}`"


class _Reading(NamedTuple):
    """What a scorer's return value means."""

    passed: bool
    number: float | None  # None if it returned only true or false
    reason: str  # what to say if it did not pass


def _read(returned: Any, scorer: Scorer, title: str) -> _Reading:
    """Raises CannotScore if the scorer returned something that it may not."""
    passed, score, reason = _unpack(returned, scorer)
    if isinstance(score, int | float) and not 0 <= score <= 1:
        raise CannotScore(f"the scorer {title} returned {score}. Make it return a number from 0 to 1.")
    well_typed = isinstance(passed, bool | None) and type(score) in (int, float, type(None))
    if not well_typed or (passed is None and score is None):
        forms = "true, false, a number from 0 to 1 or {pass, score, reason}. Several statements need a `return`"
        if scorer.name:
            forms = "True, False or a number from 0 to 1, alone or as (result, reason)"
        raise CannotScore(f"the scorer {title} must return {forms}.")

    number = None if score is None else float(score)
    least = _USUAL_MIN if scorer.min is None and passed is None else scorer.min or 0
    if number is not None and number < least:
        return _Reading(False, number, f"scored {number:g} (least {least:g})" + (f": {reason}" if reason else ""))
    return _Reading(passed is not False, number, str(reason or ("returned false" if scorer.js else "returned False")))


def _unpack(returned: Any, scorer: Scorer) -> tuple[Any, Any, Any]:
    """The `pass`, `score` and `reason` in a scorer's return value, with None for those that it does not give."""
    if isinstance(returned, dict):
        return returned.get("pass"), returned.get("score"), returned.get("reason")
    if scorer.js and isinstance(returned, list):  # JavaScript's `match` gives a list, which is not (result, reason)
        return None, None, None
    value, reason = returned if isinstance(returned, list) and len(returned) == 2 else (returned, None)
    return (value, None, reason) if isinstance(value, bool) else (None, value, reason)
