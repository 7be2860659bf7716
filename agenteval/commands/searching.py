"""What bisect and blame share: one library, one budget, and the versions between base and head.

Every version runs head's task, unless `--tasks-from` names another, with its own `agent` and `models`. Each costs a
checkout, `agent.setup` and a start of the agent. A trial is good if it passed, or if it scored above a cut where
that separates base from head better. Where head does not start, starting is enough.

A search gives no answer after 600 trials, or at the first trial that cannot be evaluated. A drop of under about 20
points in the rate of good trials may go unseen, as may a second, much smaller regression.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Generic

from agenteval.commands.diff.adapter import with_adapter
from agenteval.commands.diff.comparison import Comparison, facts_of_sides
from agenteval.commands.diff.diff import FAIRNESS, GUARDS, diff_versions, run_for_behaviour
from agenteval.commands.diff.plan import DiffPlan, DiffRequest, plan_diff
from agenteval.commands.diff.result import Scoreboard
from agenteval.commands.diff.sides import as_run_by
from agenteval.commands.metric_names import possible_metrics
from agenteval.core import catalogue
from agenteval.core.errors import AgentevalError, suggest
from agenteval.core.findings import Finding
from agenteval.core.jsondata import digest
from agenteval.core.results.reports import BASE_SUFFIX, DiffResult, OnTrial, Tally, TaskDiff
from agenteval.runner.preflight import require_runnable
from agenteval.runner.runner import Runner
from agenteval.runner.search_sampler import WIDTH, SearchSampler
from agenteval.runner.trial import Trial
from agenteval.stats.behaviour import FeatureChange
from agenteval.stats.metrics.paired import own_share
from agenteval.stats.search.ledger import PassCriterion
from agenteval.stats.search.trials import HighCount, SearchProgress, V
from agenteval.suite.library.loading import Entry
from agenteval.suite.library.selection import matching_ids
from agenteval.versions.project import Project
from agenteval.versions.repo.history import RangeLog
from agenteval.versions.repo.revisions import Revision
from agenteval.versions.version import Version

Watch = Callable[[str, SearchProgress], None]  # called with the task's id and its search's progress
DID_NOT_FALL = "it is no lower on head than on base"
_TASKS_TOGETHER = 3  # a search runs this many of the tasks behind a metric's drop or a behaviour, and takes their mean


def unwatched(task: str, progress: SearchProgress) -> None:
    """Ignores a search's progress."""


def plan_search(project: Project, request: DiffRequest) -> tuple[DiffRequest, DiffPlan]:
    """Plans a search. If the sides' tasks differ it takes head's, since a task is often written after the bug."""
    asked = request.options.selection.ids
    if not request.tasks_from and any(name.endswith(BASE_SUFFIX) for name in asked):
        request = replace(request, tasks_from="both")
    plan = plan_diff(project, request)
    if plan.refused:
        gone = asked and plan.heading.library_changes.removed
        request = replace(request, tasks_from="base" if gone else "head")
        plan = plan_diff(project, request)
        ref = (plan.heading.base if gone else plan.heading.head).ref
        message = f"The two sides have different tasks, so every version runs those of {ref}."
        plan = replace(plan, findings=(*plan.findings, catalogue.ONE_LIBRARY_SEARCHED(message)))
    if missing := [name for name in asked if not matching_ids(name, plan.entries)]:
        raise AgentevalError(f"The task `{missing[0]}` is not among those chosen. Check --tasks-from and the filters.")
    return request, plan


@dataclass(frozen=True)
class Targets:
    """What a search is to explain: tasks, and metrics or behaviours with the tasks that carry their change."""

    plan: DiffPlan
    names: list[str]
    carriers: Mapping[str, Sequence[str]]  # by metric or feature
    diff: DiffResult | None  # where one was run to find them
    behaviours: Mapping[str, FeatureChange] = field(default_factory=dict)  # by feature
    missing_feature: str | None = None  # one that was asked for, and that the diff does not list


def find_targets(project: Project, request: DiffRequest, progress: OnTrial | None = None) -> Targets:
    """The tasks and metrics that the request's ids name or, with none, those that its diff blocks on."""
    names = list(dict.fromkeys(request.options.selection.ids))
    try:
        whole, plan = plan_search(project, request)
        if names:
            return Targets(plan, _with_patterns_expanded(names, plan), {}, None)
    except AgentevalError as error:
        # Some name is no task. A mistyped one is refused here, before it costs a diff.
        whole, plan = plan_search(project, with_ids(request, []))
        metrics = possible_metrics(plan.entries.values()).keys() - plan.entries.keys()
        unknown = [name for name in names if name not in metrics and not matching_ids(name, plan.entries)]
        if unknown and "[" in unknown[0]:
            raise AgentevalError(f"Unknown metric `{unknown[0]}`. {suggest(unknown[0], metrics)}") from None
        if unknown and not any(entry.task.checked for entry in plan.entries.values()):
            hint = "For a change in behaviour, name its feature and no task: agenteval blame --behaviour length"
            raise AgentevalError(f"{error}\n{hint}") from None
        if unknown or metrics.isdisjoint(names):
            raise
    diff = diff_versions(project, whole, progress)
    if not names:
        return Targets(plan, *_blocked_on(diff), diff)
    carriers = {change.name: change.carried_by for change in diff.metrics}
    of_metrics = {name: carriers.get(name, []) for name in names if name in metrics}
    return Targets(plan, _with_patterns_expanded(names, plan), of_metrics, diff)


def _with_patterns_expanded(names: list[str], plan: DiffPlan) -> list[str]:
    """A name that fits no task is a metric's, and stays."""
    return list(dict.fromkeys(one for name in names for one in matching_ids(name, plan.entries) or [name]))


def behaviour_targets(project: Project, feature: str, request: DiffRequest, progress: OnTrial | None = None) -> Targets:
    """The change that the diff lists under this feature."""
    _, plan = plan_search(project, request)
    diff, found = run_for_behaviour(project, plan, GUARDS, progress)
    for change in found.changes:
        if change.feature.name == feature:
            return Targets(plan, [feature], {feature: list(change.tasks)}, diff, {feature: change})
    return Targets(plan, [], {}, diff, missing_feature=feature)


def with_ids(request: DiffRequest, ids: list[str]) -> DiffRequest:
    selection = replace(request.options.selection, ids=ids)
    return replace(request, options=replace(request.options, selection=selection))


def _blocked_on(diff: DiffResult) -> tuple[list[str], dict[str, list[str]]]:
    """The regressed tasks and metrics. A metric is left out if an earlier search will try the same tasks."""
    tasks = regressed_tasks(diff)
    written = [task.id for task in tasks if not task.sheet]
    tried, carriers = set(written), {}
    regressed = (change for change in diff.metrics if change.status == "regressed")
    for change in sorted(regressed, key=lambda one: (not one.taken_for, one.delta or 0)):
        if tried.isdisjoint(change.carried_by[:_TASKS_TOGETHER]):
            carriers[change.name] = change.carried_by
            tried.update(change.carried_by)
    return [*written, *carriers, *(task.id for task in tasks if task.id not in tried)], carriers


def regressed_tasks(diff: DiffResult) -> list[TaskDiff]:
    """Worst first, so that a cap leaves the mildest unexplained."""
    return sorted((task for task in diff.tasks if task.status == "regressed"), key=lambda task: task.delta or 0)


class Search(ABC, Generic[V]):
    """The versions between one base and one head, for any of the plan's tasks."""

    def __init__(self, project: Project, targets: Targets, runner: Runner, watch: Watch) -> None:
        plan = targets.plan
        assert plan.base.version, "a search needs base's code"
        self.project, self.plan, self.runner = project, plan, runner
        self.base, self.head, self.model = plan.base.version, plan.head, plan.heading.head.model
        self.sampler = SearchSampler[V](runner, (self.base, self.head), self.version, self._entry_at, self.model)
        self.tool_edits = sorted({path for paths in plan.tool_edits.values() for path in paths})
        self._watch, self._carriers, self.behaviours = watch, targets.carriers, targets.behaviours

    def entries_for(self, name: str) -> list[Entry]:
        """The task with this id, or the first that carry this metric's or feature's change: none if it did not fall."""
        return [self.plan.entries[task] for task in self._carriers.get(name, [name])[:_TASKS_TOGETHER]]

    @cached_property
    def log(self) -> RangeLog:
        return RangeLog(self.base.revision, self.head.revision)

    @abstractmethod
    def version(self, name: V) -> Version:
        """Raises AgentevalError for one that cannot start."""

    def version_at(self, revision: Revision) -> Version:
        """With its own config, or head's config and adapter if it has none."""
        version = with_adapter(self.project.version(revision, self.head.config), self.head)
        if self.tool_edits:
            self.project.library(version)  # where its tools do not load, it has none to try
        return replace(version, ignore=self.head.ignore)

    def _entry_at(self, version: Version, task: str) -> Entry:
        if version in (self.base, self.head):
            return self.plan.entries_of["base" if version is self.base else "head"][task]
        entry = self.plan.entries[task]
        if not entry.tools:
            return entry
        return as_run_by(entry, version, self.project.readable_library(version), may_fall_back=True)

    def arguments(self, task: str, kind: str, *between: Hashable) -> dict[str, Any]:
        """The arguments that bisect and blame both take.

        The same search gets the same trial keys, so it resumes from the cache. Different searches share none.
        """
        entries = self.entries_for(task)
        require_runnable(self.runner.resources, entries)
        identity = digest([WIDTH, [end.behaviour for end in self.sampler.ends], between])
        series, min_delta = f"{kind}-{identity[:12]}", self.plan.gate.min_delta
        run = partial(self.sampler.run, entries[0], series)
        if task in self.behaviours:
            run = partial(self.sampler.run_together, entries, partial(_behaves_as_base, self.behaviours[task]), series)
            min_delta = 0  # that is a limit on scores, and the diff has already shown this change
        elif task in self._carriers:
            run = partial(self.sampler.run_together, entries, lambda trial: own_share(task, trial.result), series)
            limits = self.plan.gate.metrics.get(task)
            if limits and limits.max_drop is not None:
                min_delta = min(min_delta, limits.max_drop)
        return {
            "run": run,
            "width": WIDTH,
            "min_delta": min_delta,
            "on_progress": partial(self._watch, task),
        }

    def findings(self) -> list[Finding]:
        base, head = self.sampler.ends
        comparison = Comparison(self.plan, *facts_of_sides(self.runner, base, head, "search"), None, {}, Scoreboard())
        guarded = (finding for guard in FAIRNESS for finding in guard(comparison))
        return [*self.plan.findings, *guarded, *self.runner.resources.findings]


def _behaves_as_base(change: FeatureChange, trial: Trial) -> float:
    """A crash counts as 0, as it does in a task's score: half of a rename must not pass for a version like base."""
    return float(trial.features is not None and not change.shown_by(trial.entry.id, trial.features))


def tally(count: HighCount | None) -> Tally | None:
    return None if count is None else Tally(passed=count.high, trials=count.trials)


def measure(criterion: PassCriterion) -> str:
    return {"passed": "passed", "starts": "started", "score": f"scored over {criterion.cut:.2f}"}[criterion.kind]
