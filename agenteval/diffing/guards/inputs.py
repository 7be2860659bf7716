"""Did each task reach the agent whole, and did the state that it checks come back?"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from agenteval.engine.facts import SubjectFacts
from agenteval.findings import Finding

if TYPE_CHECKING:
    pass


def tasks_reached_the_agent(side: SubjectFacts) -> Iterator[Finding]:
    entries = {trial.entry.id: trial.entry for trial in side.finished}
    if not any(trial.returned_state for trial in side.finished):
        fixed = [e for e in entries.values() if e.task.expected and not e.tools and "read_state" not in e.hooks]
        if fixed:
            message = f"{fixed[0].path}:{fixed[0].line}: `expected` checks a state that nothing can change."
            fix = "List `tools`, define `read_state` in tasks/_support/, or have the agent return `state`."
            yield Finding("state-unseen", "incomplete", message, fix, fixed[0].id)
