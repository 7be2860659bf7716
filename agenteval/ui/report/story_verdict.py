"""The opening of a diff's story: the verdict in a sentence, and the mean score. It all holds only figures."""

import math
from collections import Counter

from agenteval.core import catalogue
from agenteval.core.results.reports import DiffResult
from agenteval.core.results.unreached import places
from agenteval.core.wording import plural
from agenteval.ui.report import metrics, text
from agenteval.ui.report.text import score, signed_points

# The headline for each finding that can block although no task or metric regressed.
_BLOCKS = {
    catalogue.SUITE_REGRESSED.code: "the suite as a whole is worse",
    catalogue.SHEET_REGRESSED.code: "a dataset lost more rows than it gained",
    catalogue.PREFERENCE_REGRESSED.code: "the judge prefers the answers from before the change",
    catalogue.CLAIM_MISSED.code: "the required claim does not hold",
    catalogue.METRIC_UNDER_MIN.code: "a metric is under its minimum",
    catalogue.UNDER_THRESHOLD.code: "the score is under its threshold",
    catalogue.USAGE_ROSE.code: "usage rose past its limit",
    catalogue.CRASHES_MORE.code: "the agent crashes more often",
    catalogue.NO_LONGER_STARTS.code: "the agent does not start",
}


def has_checks(result: DiffResult) -> bool:
    return any(task.checked for task in result.tasks) or not result.tasks


def headline(result: DiffResult) -> str:
    """The rest of the sentence that starts with the verdict, such as `: 2 tasks.` after `REGRESSED`."""
    statuses = Counter(task.status for task in result.tasks)
    if result.verdict == "refused":
        return ": the two sides have different tasks, so nothing was run."
    if result.verdict == "regressed":
        counted = {"task": statuses["regressed"], "metric": len(metrics.regressed(result))}
        what = " and ".join(plural(count, noun) for noun, count in counted.items() if count)
        if statuses["regressed"] and (others := statuses["lower"] + statuses["traded"]):
            # A diff stops confirming once it blocks, so the confirmed tasks alone would understate the damage.
            more = plural(others, "more task") if counted["metric"] else f"{others:,} more"
            what += f" confirmed, and {more} fell"
        what = what or next((_BLOCKS[one.code] for one in result.findings if one.code in _BLOCKS), "")
        ending = ", on unchanged code. A model or service got worse." if result.unchanged_code else "."
        return f": {what}{ending}" if what else ending
    lacking = {finding.code for finding in result.findings if finding.effect == "incomplete"}
    if lacking == {"claim-undecided"} and not statuses["error"]:
        return ": no regression was confirmed, but the required claim is not shown."
    if lacking == {"behaviour-changed"} and not statuses["error"]:
        return ": the agent behaves differently, and no check says whether that is better or worse."
    if result.verdict == "incomplete":
        return ": no regression was confirmed, but not everything was tested."
    if statuses["new"] == len(result.tasks):
        return ": there is no base to compare with yet."
    found = "no regression found"
    dropped = [f"{plural(statuses[name], 'task')} {name}" for name in ("lower", "accepted") if statuses[name]]
    if statuses["traded"]:
        dropped.insert(0, f"{plural(statuses['traded'], 'row')} fell while others rose")
    accepted_metrics = sum(metric.status == "accepted" for metric in result.metrics)
    if accepted_metrics and not statuses["accepted"]:  # an accepted task takes the metrics that it lowers with it
        dropped.append(f"{plural(accepted_metrics, 'metric')} accepted")
    if dropped:
        which = "other regression" if statuses["accepted"] or accepted_metrics else "regression"
        found = f"no {which} confirmed; {', '.join(dropped)}"
    if result.behaviour:
        found += f"; behaviour changed in {plural(len(result.behaviour), 'way')}"
    if untested := len(places(result.unreached)):
        found += f", but {plural(untested, 'change')} {'is' if untested == 1 else 'are'} untested"
    if drifted := sum(task.drift for task in result.tasks):
        found += f"; {plural(drifted, 'task')} fell on base's own code too"
    if not has_checks(result) and result.preference is None:
        if not result.behaviour and all(task.base.runs and task.base.runs[0].trace for task in result.tasks):
            found += ", and no change in behaviour beyond the agent's usual variation"
        return f": {found}. No task has a check, so this does not say that the answers are right."
    return f": {found}. {_undetectable_drop(result)}".rstrip()


def _undetectable_drop(result: DiffResult) -> str:
    """What an `ok` may have missed. It is empty where the claim or the interval already rules out a drop."""
    suite = result.suite
    rose = suite.interval is not None and suite.interval[0] > 0
    if not suite.detectable_drop or rose or suite.claim not in (None, "undecided"):
        return ""
    cure = "" if suite.claim else " More tasks would show smaller ones."  # An undecided claim says how many.
    drop = math.ceil(round(100 * suite.detectable_drop, 6)) / 100
    before = result.base.score or suite.history_score or result.head.score or 0
    if drop > before / 2:  # With so few tasks, one that breaks is caught long before the mean's fall is.
        return f"Any drop short of a task breaking outright may have gone unnoticed.{cure}"
    size = f"{text.points(drop).lstrip('+')} ({score(before)} → {score(round(before, 2) - drop)})"
    return f"A drop of under {size} may have gone unnoticed.{cure}"


def _suite_figures(result: DiffResult) -> tuple[str, str | None]:
    """The two means, and their delta. Where rounding would make these disagree, they get another digit."""
    base, head, suite = result.base.score, result.head.score, result.suite
    if suite.history_score is not None:
        return f"{score(suite.history_score)} in earlier runs → {score(head)}", None
    two_digits = f"{score(base)} → {score(head)}"
    if suite.delta is None:
        return two_digits, None
    if base is None or head is None or signed_points(round(head, 2) - round(base, 2)) == signed_points(suite.delta):
        return two_digits, text.points(suite.delta)
    return f"{base:.3f} → {head:.3f}", text.points(suite.delta)


def suite_change(result: DiffResult) -> str:
    means, delta = _suite_figures(result)
    return f"{means} ({delta})" if delta else means


def score_sentences(result: DiffResult) -> str:
    """The mean score on each side and, where it did not fall although tasks regressed, why that does not help."""
    suite, (means, delta) = result.suite, _suite_figures(result)
    if not has_checks(result) or result.head.score is None:
        return ""
    if result.base.score is None and suite.history_score is None:
        return f"Mean score {score(result.head.score)}."
    line = f"Mean score {means}"
    if delta and not suite.claim:  # A claim gives the change and its interval.
        interval = f", 95% interval {' to '.join(map(signed_points, suite.interval))}" if suite.interval else ""
        line += f" ({delta}{interval})"
    if suite.lower and result.verdict != "regressed" and "accepted" not in result.statuses:
        line += ", lower but not confirmed"
    before = result.base.score if suite.history_score is None else suite.history_score
    if "regressed" in result.statuses and round(result.head.score, 2) >= round(before or 0, 2):
        return f"{line}. It counts only each task's first trials, and gains elsewhere do not excuse a broken task."
    return f"{line}."


def has_drift(result: DiffResult) -> bool:
    return result.suite.drift or any(task.drift for task in result.tasks)


def drift_advice(result: DiffResult) -> str:
    """Base's old scores come from a baseline, which `drift` tests, or else from the cache."""
    is_baseline = any(finding.code == "baseline-drifted" for finding in result.findings)
    return "Run `agenteval drift`." if is_baseline else "Try --no-cache."
