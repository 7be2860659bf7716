"""The lines that broke a task."""

from dataclasses import replace
from functools import cached_property

from agenteval.commands.culprit import Describer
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
from agenteval.config import Model
from agenteval.diffing.plan import DiffRequest, pair_up
from agenteval.diffing.sides import separate_sides
from agenteval.engine.options import Options
from agenteval.environments.version import Version
from agenteval.errors import AgentevalError
from agenteval.library.selection import Selection
from agenteval.project import Project
from agenteval.repo.changes import Changes
from agenteval.repo.history import RangeLog
from agenteval.repo.revisions import Revision
from agenteval.results.reports import Culprit, DiffResult, Usage
from agenteval.results.searches import BlameReport
from agenteval.search.blame import Answer, blame
from agenteval.search.mixtures import Mixture


def blame_task(
    project: Project, task: str, request: DiffRequest, options: Options, watch: Watch = unwatched
) -> tuple[BlameReport, bytes]:
    """The report, and a patch that takes its answer out of head: empty with no answer, and never redacted."""
    options = replace(options, selection=replace(options.selection, ids=[task]))
    _, pairing = pair_on_one_library(project, request, options)
    with session_after(Usage(), pairing, options) as engine:
        search = _Blame(project, pairing, engine, options, watch)
        culprit, answer = search.find(task)
        notices = (
            search.notices() + search.base_failure() + (search.describer(task).companions(answer) if answer else [])
        )
    sides = pairing.result
    report = BlameReport(
        **dict(culprit), task=task, base=sides.base, head=sides.head, notices=notices, usage=engine.usage
    )
    return report, search.changes.revert(answer.revert) if answer else b""


def add_culprits(
    project: Project, request: DiffRequest, options: Options, result: DiffResult, watch: Watch = unwatched
) -> None:
    """Give each regressed task of a finished diff its `culprit`, and save the diff again as the last result.

    `request` and `options` are the diff's own. What it spent counts against their caps, and its verdict stands.
    """
    regressed = regressed_tasks(result)
    if not regressed:
        return
    pairing = pair_up(project, request, replace(options, selection=Selection(ids=[task.id for task in regressed])))
    pairing = separate_sides(pairing, [])
    unchanged = all(task.id in pairing.entries and pairing.entries[task.id].hash == task.hash for task in regressed)
    if not unchanged or pairing.head.fingerprint != result.head.fingerprint:
        result.notices.append(f"{result.head.ref} changed during the diff, so nothing is blamed. Run it again.")
        return
    if pairing.base is None:
        result.notices.append(f"Nothing is blamed, since that needs the code behind {result.base.ref}.")
        return
    if result.base.model != result.head.model:
        result.notices.append("The sides ran on different models. Blame weighs only changes in git, on head's model.")
    with session_after(result.usage, pairing, options) as engine:
        search = _Blame(project, pairing, engine, options, watch)
        for task in regressed:
            first = regressed[0].culprit
            same_for_all = first and first.measure == "started"  # a head that does not start
            try:
                task.culprit = first if same_for_all else search.find(task.id)[0]
            except AgentevalError as error:  # it must not cost the diff its report
                task.culprit = Culprit(reason=engine.redaction.text(str(error)))
        result.usage = engine.usage
        engine.folder.save(result)


class _Blame(Search[Mixture]):
    @cached_property
    def changes(self) -> Changes:
        return Changes(self.base.revision.tree, self.head.revision.tree, self.head.ignore)

    @cached_property
    def _log(self) -> RangeLog:
        return RangeLog(self.base.revision, self.head.revision)

    def describer(self, task: str) -> Describer:
        return Describer(self.changes, self._log, self.engine, self.pairing.entries[task])

    def version(self, name: Mixture) -> Version:
        tree = self.project.revisions.tree(self.changes.tree_of(name))
        ref = "a mixture of base and head" if name else self.base.revision.ref
        version = self.version_at(Revision(ref, self.base.revision.commit, tree))
        base, head, mixed = (side.config.choose_model(self.model) for side in (self.base, self.head, version))
        if not any(_same_account(mixed, end, with_model=base.base_url != head.base_url) for end in (base, head)):
            raise AgentevalError("half of a change of provider would send one's key or model name to another")
        return version

    def base_failure(self) -> list[str]:
        failure = self.sampler.start_failures.get(frozenset())
        if not failure or self.sampler.ends[0].agent.start_failure:
            return []
        cause = self.engine.redaction.text(failure)
        return [f"With head's copy of the tasks and ignored files, base does not start: {cause}"]

    def find(self, task: str) -> tuple[Culprit, Answer | None]:
        found = blame(self.changes.line_counts, **self.arguments(task, "blame"))
        culprit = Culprit(reason=found.reason, measure=measure(found.criterion))
        if answer := found.answer:
            culprit.hunks = self.describer(task).hunks(answer)
            culprit.base_with, culprit.head_without = tally(answer.base_with), tally(answer.head_without)
        return culprit, answer


def _same_account(one: Model, other: Model, *, with_model: bool) -> bool:
    fields = {"base_url", "api_key_env", *["model"] * with_model}
    return one.model_dump(include=fields) == other.model_dump(include=fields)
