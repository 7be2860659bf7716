"""Does the judge prefer base, and was it able to tell?

Each task counts once, for the side that won more of its first pairs. A preference is confirmed by an exact sign test at
half of `gate.alpha`, so by default the sides must differ on at least six tasks.

- `regressed`: the judge is confirmed to prefer base.
- `incomplete`: it could not be asked; or it flipped on most pairs and confirmed nothing; or it prefers base on too few
  tasks to confirm that, and head is not shown to be no worse.
- Otherwise a judge that has not decided leaves a note. A change of behaviour in tasks with no check is then still
  `incomplete`.

The commit trailer `Agenteval-Accept: prefer` accepts all of these but a judge that could not be asked. One with a
task's id leaves that task out. Where tasks have scores too, head is `worse` if the scores or the judge show that,
`no_worse` if both do, and `better` if one does while the other is no worse or has not fallen.
"""

from collections.abc import Iterator

from agenteval.commands.diff.comparison import Comparison
from agenteval.core import catalogue
from agenteval.core.findings import Finding
from agenteval.core.wording import first_few, plural
from agenteval.stats.preference import least_tasks

_MOST_NAMED = 3


def judge_does_not_prefer_base(comparison: Comparison) -> Iterator[Finding]:
    judged = comparison.preference
    if judged.unjudged:
        cause = next(iter(judged.unjudged.values()))
        names = first_few(list(judged.unjudged), _MOST_NAMED)
        yield catalogue.PREFERENCE_UNJUDGED(f"The two sides of {names} were not compared: {cause}")
    result, decision = judged.result, judged.decision
    if result is None or decision is None:
        return
    counts = f"The judge prefers base on {plural(decision.base, 'task')} and head on {decision.head:,}."
    if decision.claim == "worse":
        yield catalogue.PREFERENCE_REGRESSED(f"{counts} That is more than chance explains.")
    elif judged.unjudged:
        return
    elif decision.follows_order:
        message = f"The judge changed its verdict with the order on {result.flipped:,} of {result.judged:,} pairs."
        yield catalogue.PREFERENCE_FOLLOWS_ORDER(f"{message} Its ties do not show that the sides are alike.")
    elif decision.too_few:
        least = least_tasks(comparison.plan.claim.alpha)
        message = f"{counts} To confirm a preference, the two sides must differ on at least {least} tasks."
        is_behind = decision.base > decision.head and decision.claim == "undecided"
        yield (catalogue.PREFERENCE_TOO_FEW if is_behind else catalogue.PREFERENCE_UNDECIDED)(message)
    elif not decision.settles:
        why = "is within the margin" if decision.claim == "no_worse" else "could be chance"
        message = f"{counts} That {why}."
        if comparison.plan.strict:
            yield catalogue.STRICT_DROP(f"{message} --strict blocks on it.", "Add tasks, or run without --strict.")
        else:
            yield catalogue.PREFERENCE_UNDECIDED(message)
