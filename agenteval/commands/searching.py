"""What bisect and blame share: one library, one budget, and the versions between base and head."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Generic

from agenteval.diffing.diff import open_session
from agenteval.diffing.findings import Findings
from agenteval.diffing.plan import BASE_SUFFIX, DiffRequest, Pairing, pair_up
from agenteval.diffing.sides import separate_sides, untested_dependencies
from agenteval.engine.engine import Engine
from agenteval.engine.options import Options
from agenteval.engine.searching import WIDTH, SearchSampler
from agenteval.environments.version import Version
from agenteval.errors import AgentevalError
from agenteval.jsondata import digest
from agenteval.project import Project
from agenteval.repo.revisions import Revision
from agenteval.results.reports import DiffResult, Tally, TaskDiff, Usage
from agenteval.search.ledger import PassCriterion
from agenteval.search.trials import Count, Progress, V

Watch = Callable[[str, Progress], None]  # told the task, too


def unwatched(task: str, progress: Progress) -> None:
    pass


def pair_on_one_library(project: Project, request: DiffRequest, options: Options) -> tuple[DiffRequest, Pairing]:
    """Where a diff would refuse, a search takes head's tasks: one that is written after the fact is the usual case."""
    asked = options.selection.ids
    if not request.tasks_from and any(name.endswith(BASE_SUFFIX) for name in asked):
        request = replace(request, tasks_from="both")
    pairing = pair_up(project, request, options)
    if pairing.result.verdict == "refused":
        gone = asked and pairing.result.library_changes.removed
        request = replace(request, tasks_from="base" if gone else "head")
        pairing = pair_up(project, request, options)
        ref = (pairing.rules if gone else pairing.head).revision.ref
        project.notices.append(f"The two sides have different tasks, so every version runs those of {ref}.")
    if missing := [name for name in asked if name not in pairing.entries]:
        raise AgentevalError(f"The task `{missing[0]}` is not among those chosen. Check --tasks-from and the filters.")
    return request, separate_sides(pairing, project.notices)


def regressed_tasks(diff: DiffResult) -> list[TaskDiff]:
    """Worst first, so that a cap leaves the mildest unexplained."""
    return sorted((task for task in diff.tasks if task.status == "regressed"), key=lambda task: task.delta or 0)


@contextmanager
def session_after(spent: Usage, pairing: Pairing, options: Options) -> Iterator[Engine]:
    """A engine that counts on from what the command has `spent`, so that one cap holds for all of it."""
    with open_session(pairing, replace(options, progress=None)) as engine:
        engine.budget.count_on_from(spent)
        yield engine


class Search(ABC, Generic[V]):
    """The versions between one base and one head, for any of the pairing's tasks."""

    def __init__(self, project: Project, pairing: Pairing, engine: Engine, options: Options, watch: Watch) -> None:
        self.project, self.pairing, self.engine = project, pairing, engine
        self.base, self.head = pairing.base or pairing.rules, pairing.head
        self.model = options.model
        self.sampler = SearchSampler[V](engine, (self.base, self.head), self.version, options.model)
        self._watch = watch

    @abstractmethod
    def version(self, name: V) -> Version:
        """Raises AgentevalError for one that cannot start."""

    def version_at(self, revision: Revision) -> Version:
        """With its own config, or head's if it has none."""
        return replace(self.project.version(revision, self.head.config), ignore=self.head.ignore)

    def arguments(self, task: str, kind: str, *between: Hashable) -> dict[str, Any]:
        """What both algorithms take. Equal searches get equal trial keys, and so resume; no others share any."""
        entry = self.pairing.entries[task]
        self.engine.require_runnable([entry])
        identity = digest([WIDTH, [end.behaviour for end in self.sampler.ends], between])
        return {
            "run": partial(self.sampler.run, entry, f"{kind}-{identity[:12]}"),
            "width": WIDTH,
            "min_delta": self.pairing.rules.config.gate.min_delta,
            "on_progress": partial(self._watch, task),
        }

    def notices(self) -> list[str]:
        findings = Findings()
        findings.note_subjects(self.engine, self.sampler.ends)
        findings.untested += untested_dependencies(self.sampler.ends)
        return list(dict.fromkeys([*self.project.notices, *findings.untested, *findings.notices]))


def tally(count: Count | None) -> Tally | None:
    return None if count is None else Tally(passed=count.high, trials=count.trials)


def measure(criterion: PassCriterion) -> str:
    return {"passed": "passed", "starts": "started", "score": f"scored over {criterion.cut:.2f}"}[criterion.kind]
