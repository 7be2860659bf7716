"""Checks that the user's own code answers: a Python function, or a piece of JavaScript."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from agenteval.checks.check import CannotScore, Check, Evidence, Needs, Result, Reviewers
from agenteval.checks.labels import FAILED_CALLS, WRONG_ANSWER
from agenteval.documents.schema import DataMap, Schema, Share, Text, as_list

_SUPPLIED = ("answer", "state", "calls", "trace", "task")
_USUAL_MIN = 0.5


class Scorer(Schema):
    name: Text | None = None
    js: Text | None = None
    args: DataMap = {}
    min: Share | None = None

    @model_validator(mode="after")
    def _usable(self) -> Self:
        self.require_one_of("name", "js")
        if self.name and (taken := [name for name in _SUPPLIED if name in self.args]):
            raise ValueError(f"agenteval gives a scorer its `{taken[0]}`, so `args` cannot. Rename the argument.")
        return self


def _entry(raw: Any) -> Scorer | str:
    """A name alone stays text, which is how task hashes have it."""
    scorer = Scorer.model_validate({"name": raw} if isinstance(raw, str) else raw)
    return scorer.name if scorer.name and not scorer.args and scorer.min is None else scorer


Entries = list[Annotated[Scorer | str, BeforeValidator(_entry)]]


def _spelled_out(wanted: Entries) -> list[Scorer]:
    return [Scorer(name=entry) if isinstance(entry, str) else entry for entry in wanted]


class Scorers(Check[Entries]):
    key, alias, default = "scorers", "scorer", []
    shape = Annotated[Entries, BeforeValidator(as_list, json_schema_input_type=list[Scorer | str] | Scorer | str)]
    needs = Needs.SCORER
    labels = (*FAILED_CALLS, WRONG_ANSWER)

    def functions(self, wanted: Entries) -> list[str]:
        return [scorer.name for scorer in _spelled_out(wanted) if scorer.name]

    def programs(self, wanted: Entries) -> list[str]:
        return ["node" for scorer in _spelled_out(wanted) if scorer.js]

    async def ask(self, wanted: Entries, seen: Evidence, reviewers: Reviewers) -> list[Result]:
        results = []
        for scorer in _spelled_out(wanted):
            if scorer.name:
                title, returned = scorer.name, await reviewers.scorer(scorer.name, seen, scorer.args)
            else:
                code = scorer.js or ""
                title, returned = _title(code), await reviewers.javascript(code, seen, scorer.args)
            passed, reason = _read(returned, scorer, title)
            results.append(Result(passed, f"{title}: {reason}", seen.answered_at))
        return results


def _title(code: str) -> str:
    first, *rest = code.strip().splitlines() or [""]
    return f"`{first} …`" if rest else f"`{first}`"


def _read(returned: Any, scorer: Scorer, title: str) -> tuple[bool, str]:
    """Whether it passed, and what to say if it did not."""
    if isinstance(returned, dict):
        passed, score, reason = map(returned.get, ("pass", "score", "reason"))
    else:
        value, reason = returned if isinstance(returned, list) and len(returned) == 2 else (returned, "")
        passed, score = (value, None) if isinstance(value, bool) else (None, value)
    if scorer.js and isinstance(returned, list):  # what `match` gives, and no pair of a result and its reason
        passed = score = None

    if isinstance(score, int | float) and not 0 <= score <= 1:
        raise CannotScore(f"the scorer {title} returned {score}. Make it return a number from 0 to 1.")
    if not isinstance(passed, bool | None) or type(score) not in (int, float, type(None)) or passed is score is None:
        forms = "true, false, a number from 0 to 1 or {pass, score, reason}. Several statements need a `return`"
        if scorer.name:
            forms = "True, False or a number from 0 to 1, alone or as (result, reason)"
        raise CannotScore(f"the scorer {title} must return {forms}.")

    least = _USUAL_MIN if scorer.min is None and passed is None else scorer.min or 0
    if score is not None and score < least:
        return False, f"scored {score:g} (least {least:g})" + (f": {reason}" if reason else "")
    return passed is not False, str(reason or ("returned false" if scorer.js else "returned False"))
