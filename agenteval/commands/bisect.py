"""The commit that broke a task."""

from dataclasses import replace
from functools import cached_property

from agenteval.commands.searching import (
    Search,
    Watch,
    measure,
    pair_on_one_library,
    regressed_tasks,
    session_after,
    tally,
    unwatched,
)
from agenteval.diffing.diff import diff_versions
from agenteval.diffing.plan import DiffRequest
from agenteval.engine.options import Options
from agenteval.environments.version import Version
from agenteval.errors import AgentevalError
from agenteval.jsondata import shorten
from agenteval.project import Project
from agenteval.repo.history import RangeLog
from agenteval.repo.revisions import WORKING_TREE, Revision
from agenteval.repo.tree import Tree
from agenteval.results.reports import DiffResult, Usage
from agenteval.results.searches import BisectReport, Suspect, TaskBisection
from agenteval.search.bisect import Commit, bisect


def regressions(project: Project, request: DiffRequest, options: Options) -> DiffResult:
    """The diff that tells which tasks to bisect: of the same ends, on the same library."""
    request, _ = pair_on_one_library(project, _from_the_fork(project, request), options)
    return diff_versions(project, request, options)


def bisect_tasks(
    project: Project, request: DiffRequest, options: Options, diff: DiffResult | None = None, watch: Watch = unwatched
) -> BisectReport:
    """For the regressed tasks of `diff`, whose calls count against the caps; or for those that the selection names."""
    _, pairing = pair_on_one_library(project, _from_the_fork(project, request), options)
    names, spent, untested = list(dict.fromkeys(options.selection.ids)), Usage(), list[str]()
    if diff:
        names, spent, untested = [task.id for task in regressed_tasks(diff)], diff.usage, diff.reasons
    with session_after(spent, pairing, options) as engine:
        search = _Bisect(project, pairing, engine, options, watch)
        tasks: list[TaskBisection] = []
        for name in names:
            same_for_all = tasks and tasks[0].measure == "started"  # a head that does not start
            tasks.append(tasks[0].model_copy(update={"id": name}) if same_for_all else search.find(name))
        notices = list(dict.fromkeys([*untested, *search.notices(), *search.skips()]))
    sides = pairing.result
    report = BisectReport(base=sides.base, head=sides.head, tasks=tasks, notices=notices, usage=engine.usage)
    if tasks and all(task.commit for task in tasks):
        report.commit, report.probability = tasks[0].commit, tasks[0].probability
    return report


def _from_the_fork(project: Project, request: DiffRequest) -> DiffRequest:
    """What base gained since the fork is in no commit of the range, and would be blamed on the first."""
    span = project.revisions.resolve_range(request.range)
    fork = project.repo.ask("merge-base", span.base.commit, span.head.commit)
    base, head = span.base.ref, span.head.ref
    if fork == span.base.commit:
        return request
    if fork is None:
        raise AgentevalError(
            f"{base} and {head} have no commit in common, so none lies between. Try `agenteval blame`."
        )
    if fork == span.head.commit and not span.head.dirty:
        raise AgentevalError(f"{head} comes before {base}. Name the version that worked first: GOOD..BAD.")
    project.notices.append(f"{base} has commits that {head} lacks, so the search starts where they part, {fork[:7]}.")
    return replace(request, range=fork[:12] if head == WORKING_TREE else f"{fork[:12]}..{head}")


class _Bisect(Search[str]):
    @cached_property
    def _log(self) -> RangeLog:
        return RangeLog(self.base.revision, self.head.revision)

    @cached_property
    def _commits(self) -> list[Commit]:
        # Trees that are not kept, since each would hold its whole listing.
        return [
            Commit(commit.id, commit.parents, Tree(self.project.repo, commit.tree).fingerprint(self.head.ignore))
            for commit in self._log.commits.values()
        ]

    def version(self, name: str) -> Version:
        if name == self.base.revision.commit:
            return self.base
        return self.version_at(Revision(name[:7], name, self.project.revisions.tree(self._log.commits[name].tree)))

    def find(self, task: str) -> TaskBisection:
        base = Commit(self.base.revision.commit, (), self.base.fingerprint)
        fingerprints = [commit.fingerprint for commit in self._commits]
        found = bisect(base, self._commits, **self.arguments(task, "bisect", *fingerprints))
        candidates = [self._suspect(commit) for commit in ([found.commit] if found.commit else found.candidates)]
        bisection = TaskBisection(
            id=task,
            status=found.status,
            reason=found.reason,
            commit=candidates[0].commit if found.commit else None,
            probability=found.probability,
            candidates=candidates,
            skipped=list(found.skipped),
            measure=measure(found.criterion),
            before=tally(found.before),
            after=tally(found.after),
        )
        if found.commit and not bisection.commit:
            bisection.status, bisection.reason = "uncommitted", "the cause is in changes that are not committed"
        return bisection

    def skips(self) -> list[str]:
        failures = self.sampler.start_failures
        ends = (self.base.revision.commit, self._log.uncommitted or self.head.revision.commit) if failures else ()
        return [
            f"At {commit[:7]} the agent does not start: {shorten(self.engine.redaction.text(failure), 300)}"
            for commit, failure in failures.items()
            if commit not in ends
        ][:3]

    def _suspect(self, commit: str) -> Suspect:
        subject = self.engine.redaction.text(self._log.commits[commit].subject)
        return Suspect(commit=None if commit == self._log.uncommitted else commit, subject=subject)
