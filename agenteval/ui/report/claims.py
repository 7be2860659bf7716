"""A diff's claim in words: better, no worse, worse or undecided, with the figures behind it and the cost."""

from agenteval.core.results.accepting import FALLS_OF_THE_WHOLE
from agenteval.core.results.reports import DiffResult
from agenteval.core.wording import plural
from agenteval.ui.report import text

_NOTABLE_COST_CHANGE = 0.2  # Where the model is the same, a smaller change in cost is left to the figures per trial.
_ANY = (-1, 1)  # With a task or two, the interval holds every possible change.


def swapped_models(result: DiffResult) -> list[str]:
    """The names of base's and head's models, if they differ."""
    if result.base.model == result.head.model:
        return []
    return [side.model or "default model" for side in (result.base, result.head)]


def _only_tasks_show_the_fall(result: DiffResult) -> bool:
    """Whether tasks regressed or are accepted, while the interval that is printed for the mean's fall holds zero."""
    suite, codes = result.suite, {finding.code for finding in result.findings}
    if suite.claim not in ("worse", "undecided") or result.preference or not suite.interval or suite.interval == _ANY:
        return False
    if {"regressed", "accepted"}.isdisjoint(result.statuses) or codes.intersection(FALLS_OF_THE_WHOLE):
        return False
    return (suite.delta or 0) < 0 <= suite.interval[1]


def word(result: DiffResult) -> str:
    """What the claim's line starts with. Unless it is good news beside an `ok`, it must not read as a verdict."""
    if _only_tasks_show_the_fall(result):
        return "On average, lower but within noise"
    name = (result.suite.claim or "").replace("_", " ")
    agrees_with_verdict = result.verdict == "ok" and result.suite.claim in ("better", "no_worse")
    return name.upper() if agrees_with_verdict else f"On average, {name}"


def _evidence(result: DiffResult) -> str:
    """The sentences after the claim's word. They hold only figures, so they are safe in any format."""
    suite = result.suite
    noun = "row" if all(task.sheet for task in result.tasks) else "task"
    size = text.points_with_interval(suite.delta, None if suite.interval == _ANY else suite.interval)
    if judged := result.preference:  # The claim rests on the judge too, or on it alone.
        wins = f"head won {judged.head:,} and lost {judged.base:,} before the judge"
        size = wins if suite.delta is None else f"{size}, and {wins}"
    margin = f"the margin of {text.points(suite.margin).lstrip('+')}" if suite.margin else "the margin"
    sentences = [f"{size}, within {margin}." if suite.claim == "no_worse" else f"{size}."]
    # These count first trials, luck included. Only beside a gain that is shown do they say more than the headline.
    if suite.claim == "better" and (suite.fixed or suite.broken):
        sentences.append(f"{plural(suite.fixed, noun)} fixed, {suite.broken:,} broken.")
    if suite.claim == "undecided":
        sentences.append(_what_would_decide(result, noun))
    return " ".join(sentences)


def _what_would_decide(result: DiffResult, noun: str) -> str:
    if result.verdict == "regressed":  # No number of tasks would make a blocked change no worse.
        return "Fix or accept what blocks first."
    if result.suite.tasks_needed and "error" not in result.statuses:
        return f"About {plural(result.suite.tasks_needed, noun)} would decide it."
    return f"More {noun}s would decide it." if result.verdict == "ok" else "A complete test would decide it."


def cost_change(result: DiffResult) -> str:
    """Such as `94% cheaper: $0.17 → $0.01 per 1,000 tasks`, for a swap of models or a large change in cost."""
    before, after = result.base.summary.avg_cost, result.head.summary.avg_cost
    if before is None or after is None or not (before or after):
        return ""
    if abs(after - before) < _NOTABLE_COST_CHANGE * before and not swapped_models(result):
        return ""
    return f"{_cost_ratio(before, after)}: {text.money(1000 * before)} → {text.money(1000 * after)} per 1,000 tasks"


def _cost_ratio(before: float, after: float) -> str:
    if not after:
        return "Now free"
    if not before:
        return "No longer free"
    if after >= 2 * before:
        return f"{after / before:,.1f} times the cost"
    percent = round(100 * abs(after / before - 1))
    if not percent:
        return "The same cost"
    return f"{min(percent, 99)}% cheaper" if after < before else f"{percent}% more expensive"


def claim(result: DiffResult) -> str:
    return f"{word(result)}: {_evidence(result)}" if result.suite.claim else ""


def sentence(result: DiffResult) -> str:
    """The claim and the change in cost, where there is either to tell."""
    return " ".join(filter(None, [claim(result), cost_change(result)]))
