"""Did the agent's behaviour change in tasks where no check and no judge can say whether that is bad?"""

import shlex
from collections.abc import Iterator

from agenteval.commands.diff.behaviour import unjudged_tasks
from agenteval.commands.diff.comparison import Comparison
from agenteval.commands.diff.plan import BEHAVIOUR
from agenteval.core import catalogue
from agenteval.core.findings import Finding
from agenteval.core.wording import plural
from agenteval.versions.repo.revisions import ACCEPT_TRAILER

_ACCEPT = f"`{ACCEPT_TRAILER}: {BEHAVIOUR}`"


def unchecked_behaviour_is_the_same(comparison: Comparison) -> Iterator[Finding]:
    plan, found = comparison.plan, comparison.behaviour
    if plan.heading.unchanged_code:  # drift compares scores, and never has base's traces
        return
    is_accepted = not plan.accepted.isdisjoint({BEHAVIOUR, "suite"})
    if found.unjudged:
        changes = "; ".join(change.summary for change in found.unjudged)
        if is_accepted:
            yield catalogue.BEHAVIOUR_ACCEPTED(f"A commit accepts this change in behaviour: {changes}.")
        else:
            fix = catalogue.BEHAVIOUR_CHANGED.fix
            if plan.blame_arguments is not None:
                words = ["agenteval", "blame", "--behaviour", found.unjudged[0].feature.name, *plan.blame_arguments]
                fix += f" To find the lines behind it: {shlex.join(words)}"
            yield catalogue.BEHAVIOUR_CHANGED(f"Behaviour changed in tasks that have no check: {changes}.", fix)
    elif found.only_copied and not is_accepted:
        message = (
            f"Behaviour looks changed in {plural(len(found.only_copied), 'task')} with no check, but that cannot be "
            "confirmed: their repeats made no model call, so they only copy an earlier answer."
        )
        fix = f"If the agent keeps replies, turn that off for these trials. To go on without, commit {_ACCEPT}."
        yield catalogue.BEHAVIOUR_UNKNOWN(message, fix)
    elif (
        plan.base.version is None and (tasks := unjudged_tasks(plan, comparison.preference.settled)) and not is_accepted
    ):
        message = (
            f"{plural(len(tasks), 'task')} with no check could not be compared: a baseline holds no traces, "
            "and the code behind this one cannot be run."
        )
        fix = (
            f"Give them checks, as `agenteval pin` does, or compare with a commit. To go on without, commit {_ACCEPT}."
        )
        yield catalogue.BEHAVIOUR_UNKNOWN(message, fix)
    elif found.base_has_no_traces and comparison.head.finished:
        message = "Behaviour was not compared, since base was not run in full and has no cached traces."
        yield catalogue.BEHAVIOUR_NOT_COMPARED(message)
