"""`agenteval bisect`: finds the commit that broke a task or lowered a metric.

It assumes one drop that lasts until head: if the task broke, was fixed and broke again, it may name either commit.
Merges are searched as a graph, and if a merged branch forked before the task first worked, its first commit may be
named. Commits with the same agent count as the first of them, so those undone by an exact revert drop out. Its
probability is an average over possible pass rates, and not a bound for each.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from agenteval.commands.diff.plan import DiffRequest
from agenteval.commands.searching import DID_NOT_FALL, Search, Targets, Watch, find_targets, measure, tally, unwatched
from agenteval.core import catalogue
from agenteval.core.errors import AgentevalError
from agenteval.core.findings import Finding
from agenteval.core.jsondata import digest
from agenteval.core.results.reports import OnTrial
from agenteval.core.results.searches import BisectResult, Suspect, TaskBisection
from agenteval.core.wording import shorten
from agenteval.runner.resources import Resources
from agenteval.runner.runner import Runner
from agenteval.stats.search.bisect import BisectCommit, bisect
from agenteval.versions.project import Project
from agenteval.versions.repo.revisions import WORKING_TREE, Revision
from agenteval.versions.repo.tree import Tree
from agenteval.versions.version import Version


def bisect_targets(project: Project, request: DiffRequest, progress: OnTrial | None) -> Targets:
    """What to bisect. Any diff that this takes has the search's own ends and library."""
    return find_targets(project, _from_the_fork(project, request)[0], progress)


def bisect_tasks(project: Project, request: DiffRequest, targets: Targets, watch: Watch = unwatched) -> BisectResult:
    """Bisects the tasks and metrics in `targets`. The calls of the diff that found them count against the caps."""
    request, findings = _from_the_fork(project, request)
    plan, names, diff = targets.plan, targets.names, targets.diff
    if diff and not request.options.selection.ids:
        findings += [finding for finding in diff.findings if finding.effect != "note"]
    with Resources(plan.versions, plan.settings, spent=diff.usage if diff else None) as resources:
        runner = Runner(resources)
        search = _Bisect(project, targets, runner, watch)
        tasks: list[TaskBisection] = []
        for name in names:
            same_for_all = tasks and tasks[0].measure == "started"  # a head that does not start
            tasks.append(tasks[0].model_copy(update={"id": name}) if same_for_all else search.find(name))
        findings += [*search.findings(), *search.skips()]
    first = tasks[0] if tasks and all(task.commit for task in tasks) else None
    return BisectResult(
        base=plan.heading.base,
        head=plan.heading.head,
        findings=findings,
        usage=resources.usage,
        commit=first.commit if first else None,
        probability=first.probability if first else 0,
        tasks=tasks,
    )


def _from_the_fork(project: Project, request: DiffRequest) -> tuple[DiffRequest, list[Finding]]:
    """Starts the range at the merge base. Otherwise base's newer changes would be blamed on the first commit."""
    span = project.revisions.resolve_range(request.range, request.tip)
    fork = project.repo.merge_base(span.base.commit, span.head.commit)
    base, head = span.base.ref, span.head.ref
    if fork == span.base.commit:
        return request, []
    if fork is None:
        raise AgentevalError(
            f"{base} and {head} have no commit in common, so none lies between. Try `agenteval blame`."
        )
    if fork == span.head.commit and not span.head.dirty:
        raise AgentevalError(f"{head} comes before {base}. Name the version that worked first: GOOD..BAD.")
    message = f"{base} has commits that {head} lacks, so the search starts where they part, {fork[:7]}."
    narrowed = replace(request, range=fork[:12] if head == WORKING_TREE else f"{fork[:12]}..{head}", tip=None)
    return narrowed, [catalogue.SEARCH_FROM_FORK(message)]


class _Bisect(Search[str]):
    """A search over the commits between base and head."""

    @cached_property
    def _commits(self) -> list[BisectCommit]:
        # These trees are not cached, since each would keep its whole file listing in memory.
        return [
            BisectCommit(commit.id, commit.parents, self._under_test(Tree(self.project.repo, commit.tree)))
            for commit in self.log.commits.values()
        ]

    def _under_test(self, tree: Tree) -> str:
        fingerprint = tree.fingerprint(self.head.ignore)
        return digest([fingerprint, *map(tree.stamp, self.tool_edits)]) if self.tool_edits else fingerprint

    def version(self, name: str) -> Version:
        if name == self.base.revision.commit:
            return self.base
        return self.version_at(Revision(name[:7], name, self.project.revisions.tree(self.log.commits[name].tree)))

    def find(self, task: str) -> TaskBisection:
        if not self.entries_for(task):
            return TaskBisection(id=task, status="unchanged", reason=DID_NOT_FALL, probability=1)
        base = BisectCommit(self.base.revision.commit, (), self._under_test(self.base.revision.tree))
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

    def skips(self) -> Iterator[Finding]:
        failures = self.sampler.start_failures
        ends = (self.base.revision.commit, self.log.uncommitted or self.head.revision.commit) if failures else ()
        for commit in [commit for commit in failures if commit not in ends][:3]:
            cause = shorten(self.runner.resources.redaction.text(failures[commit]), 300)
            yield catalogue.COMMIT_SKIPPED(f"At {commit[:7]} the agent does not start: {cause}", fix="")

    def _suspect(self, commit: str) -> Suspect:
        subject = self.runner.resources.redaction.text(self.log.commits[commit].subject)
        return Suspect(commit=None if commit == self.log.uncommitted else commit, subject=subject)
