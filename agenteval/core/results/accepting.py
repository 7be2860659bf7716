"""What an `Agenteval-Accept` trailer has to say for a diff to pass. The reports and the hook both print it."""

from agenteval.core import catalogue
from agenteval.core.results.reports import DiffResult

MOST_NAMED = 10
_MOST_OUTSIDE_THE_CLASSES = 0.25  # of the tasks that fell, for the suite's fall to be put down to some classes
FALLS_OF_THE_WHOLE = (catalogue.SUITE_REGRESSED.code, catalogue.SHEET_REGRESSED.code)
# The name that accepts each kind of finding. A metric's finding is accepted by the metric's name.
_ACCEPTED_AS = {
    **dict.fromkeys(FALLS_OF_THE_WHOLE, "suite"),
    catalogue.UNDER_THRESHOLD.code: "suite",
    catalogue.USAGE_ROSE.code: "suite",
    catalogue.CRASHES_MORE.code: "suite",
    catalogue.PREFERENCE_REGRESSED.code: "prefer",
    catalogue.BEHAVIOUR_CHANGED.code: "behaviour",
}


def names_to_accept(result: DiffResult) -> list[str]:
    codes = [finding.code for finding in result.findings if finding.effect != "note"]
    if _only_classes_fell(result):
        codes = [code for code in codes if code not in FALLS_OF_THE_WHOLE]
    names = list(dict.fromkeys([*result.to_accept, *(_ACCEPTED_AS[code] for code in codes if code in _ACCEPTED_AS)]))
    # A trailer is split at commas, so it cannot hold a name that has one.
    if "suite" in names or len(names) > MOST_NAMED or any("," in name for name in names):
        return ["suite"]
    return names


def _only_classes_fell(result: DiffResult) -> bool:
    """Whether some classes explain the fall of the whole. A broad fall would show again in the tasks that are left."""
    if not any(name.startswith("recall[") for name in result.to_accept):
        return False
    fell = [task for task in result.tasks if task.status in ("regressed", "lower")]
    outside = sum(task.id in result.to_accept for task in fell)
    return all(task.checked for task in result.tasks) and outside <= _MOST_OUTSIDE_THE_CLASSES * len(fell)
