"""The lines that broke a task."""

from collections.abc import Iterator
from functools import cached_property

from agenteval.commands.culprit import Describer
from agenteval.commands.searching import (
    Search,
    Watch,
    measure,
    only_tasks,
    plan_search,
    regressed_tasks,
    tally,
    unwatched,
)
from agenteval.config import Model
from agenteval.diffing.base import BaseMode
from agenteval.diffing.plan import DiffRequest, plan_diff
from agenteval.engine.engine import Engine
from agenteval.environments.version import Version
from agenteval.errors import AgentevalError
from agenteval.findings import Finding
from agenteval.library.selection import Selection
from agenteval.project import Project
from agenteval.repo.changes import Changes
from agenteval.repo.history import RangeLog
from agenteval.repo.revisions import Revision
from agenteval.results.reports import Culprit, DiffResult
from agenteval.results.searches import BlameReport
from agenteval.search.blame import Answer, blame
from agenteval.search.mixtures import Mixture


def blame_task(
    project: Project, task: str, request: DiffRequest, watch: Watch = unwatched
) -> tuple[BlameReport, bytes]:
    """The report, and a patch that takes its answer out of head: empty with no answer, and never redacted."""
    _, plan = plan_search(project, only_tasks(request, Selection(ids=[task])))
    with Engine(plan.versions, plan.settings) as engine:
        search = _Blame(project, plan, engine, watch)
        culprit, answer = search.find(task)
        findings = [*search.findings(), *search.base_failure()]
        if answer:
            findings += search.describer(task).companions(answer)
    sides = plan.heading
    report = BlameReport(
        **dict(culprit), task=task, base=sides.base, head=sides.head, findings=findings, usage=engine.usage
    )
    return report, search.changes.revert(answer.revert) if answer else b""


def with_culprits(project: Project, request: DiffRequest, result: DiffResult, watch: Watch = unwatched) -> DiffResult:
    """A finished diff, with a `culprit` for each regressed task. It is saved again as the last result.

    `request` is the diff's own. What the diff spent counts against its caps, and its verdict stands.
    """
    if not (regressed := regressed_tasks(result)):
        return result
    plan = plan_diff(project, only_tasks(request, Selection(ids=[task.id for task in regressed])))
    same_tasks = all(task.id in plan.entries and plan.entries[task.id].hash == task.hash for task in regressed)
    if not same_tasks or plan.head.fingerprint != result.head.fingerprint:
        message = f"{result.head.ref} changed during the diff, so nothing is blamed."
        return result.amended(Finding("nothing-blamed", "note", message, "Run it again."))
    if plan.base.mode is BaseMode.BASELINE_ONLY:
        message = f"Nothing is blamed, since that needs the code behind {result.base.ref}."
        return result.amended(Finding("nothing-blamed", "note", message))
    findings = []
    if result.base.model != result.head.model:
        message = "The sides ran on different models. Blame weighs only changes in git, on head's model."
        findings.append(Finding("blame-on-one-model", "note", message))

    culprits: dict[str, Culprit] = {}
    with Engine(plan.versions, plan.settings, spent=result.usage) as engine:
        search = _Blame(project, plan, engine, watch)
        for task in regressed:
            first = culprits.get(regressed[0].id)
            try:  # a head that does not start has one cause for all its tasks
                culprits[task.id] = first if first and first.measure == "started" else search.find(task.id)[0]
            except AgentevalError as error:  # it must not cost the diff its report
                culprits[task.id] = Culprit(reason=engine.redaction.text(str(error)))
        tasks = [task.model_copy(update={"culprit": culprits.get(task.id)}) for task in result.tasks]
        blamed = result.amended(*findings, tasks=tasks, usage=engine.usage)
        engine.folder.save(blamed)
    return blamed


class _Blame(Search[Mixture]):
    @cached_property
    def changes(self) -> Changes:
        return Changes(self.base.revision.tree, self.head.revision.tree, self.head.ignore)

    @cached_property
    def _log(self) -> RangeLog:
        return RangeLog(self.base.revision, self.head.revision)

    def describer(self, task: str) -> Describer:
        return Describer(self.changes, self._log, self.engine.redaction, self.plan.entries[task])

    def version(self, name: Mixture) -> Version:
        tree = self.project.revisions.tree(self.changes.tree_of(name))
        ref = "a mixture of base and head" if name else self.base.revision.ref
        version = self.version_at(Revision(ref, self.base.revision.commit, tree))
        base, head, mixed = (side.config.choose_model(self.model) for side in (self.base, self.head, version))
        if not any(_same_account(mixed, end, with_model=base.base_url != head.base_url) for end in (base, head)):
            raise AgentevalError("half of a change of provider would send one's key or model name to another")
        return version

    def base_failure(self) -> Iterator[Finding]:
        failure = self.sampler.start_failures.get(frozenset())
        if failure and not self.sampler.ends[0].agent.start_failure:
            cause = self.engine.redaction.text(failure)
            message = f"With head's copy of the tasks and ignored files, base does not start: {cause}"
            yield Finding("mixed-base-does-not-start", "note", message)

    def find(self, task: str) -> tuple[Culprit, Answer | None]:
        found = blame(self.changes.line_counts, **self.arguments(task, "blame"))
        culprit = Culprit(reason=found.reason, measure=measure(found.criterion))
        if answer := found.answer:
            culprit.hunks = self.describer(task).hunks(answer)
            culprit.base_with, culprit.head_without = tally(answer.base_with), tally(answer.head_without)
        return culprit, answer


def _same_account(one: Model, other: Model, *, with_model: bool) -> bool:
    fields = {"base_url", "api_key_env", "model"} if with_model else {"base_url", "api_key_env"}
    return one.model_dump(include=fields) == other.model_dump(include=fields)
