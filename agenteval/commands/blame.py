"""The `blame` command: which changed lines broke a task, lowered a metric or changed the agent's behaviour.

- It never names files under `agent.ignore` or `tasks/`, except those behind a tool. An added, deleted, renamed or
  binary file is one change. If no lines of the guilty hunks can be proved, the hunks stand.
- Changes that start only together are named together, and the revert also takes out whatever does not start without
  them.
- A mixture keeps one side's `base_url` and `api_key_env` together, so one provider's key never goes to another.
- Printed lines have keys hidden and `redact` rules applied. The `--patch` file does not, since it must apply.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from itertools import groupby

from agenteval.commands.diff.base import BaseMode
from agenteval.commands.diff.plan import DiffRequest, plan_diff
from agenteval.commands.metric_names import possible_metrics
from agenteval.commands.searching import (
    DID_NOT_FALL,
    Search,
    Targets,
    Watch,
    find_targets,
    measure,
    plan_search,
    regressed_tasks,
    tally,
    unwatched,
)
from agenteval.core import catalogue
from agenteval.core.errors import AgentevalError
from agenteval.core.findings import Finding
from agenteval.core.results.reports import BlamedHunk, Culprit, DiffResult, EarlierCommit, OnTrial, Usage
from agenteval.core.results.searches import BlameResult
from agenteval.core.trace.records import Trace
from agenteval.core.trace.steps import MessageStep
from agenteval.core.wording import first_few
from agenteval.runner.resources import Resources
from agenteval.runner.runner import Runner
from agenteval.stats.search.blame import BlameAnswer, blame
from agenteval.stats.search.mixtures import ChangedLine, Mixture
from agenteval.suite.config.file import CONFIG_PATH
from agenteval.suite.config.models import Model
from agenteval.suite.library.loading import Entry
from agenteval.suite.library.selection import Selection
from agenteval.suite.redaction import Redaction
from agenteval.versions.project import Project
from agenteval.versions.prompts.changes import ChangedFile, Changes, File
from agenteval.versions.prompts.hunks import Change, is_binary, split_lines
from agenteval.versions.repo.history import RangeLog
from agenteval.versions.repo.revisions import Revision
from agenteval.versions.store.runs import save_culprit
from agenteval.versions.version import Version

_URL_QUERY = re.compile(r"(https?://[^\s?]+)\?[^\s\"']+")  # in a model's address, it may hold a key
_PLACES_LISTED = 5


def blame_target(project: Project, name: str | None, request: DiffRequest, progress: OnTrial | None = None) -> Targets:
    """The task or metric with this name or, with none, what the diff blocks on."""
    if name and request.range is None and _is_only_a_ref(project, name, request):
        name, request = None, replace(request, range=name)
    targets = find_targets(project, _only(request, [name] if name else []), progress)
    if name and len(targets.names) > 1:
        raise AgentevalError(f"blame takes one task, and `{name}` fits {first_few(targets.names, _PLACES_LISTED)}.")
    return targets


def _is_only_a_ref(project: Project, name: str, request: DiffRequest) -> bool:
    """Whether the name is a git ref and no task or metric, as in `blame main`."""
    try:
        project.revisions.resolve(name)
    except AgentevalError:
        return False
    with suppress(AgentevalError):
        plan_search(project, _only(request, [name]))
        return False
    _, plan = plan_search(project, replace(request, range=name))
    return name not in plan.entries and name not in possible_metrics(plan.entries.values())


def blame_task(project: Project, targets: Targets, watch: Watch = unwatched) -> tuple[BlameResult, bytes]:
    """The report, and a patch that takes its answer out of head: empty with no answer, and never redacted."""
    plan, diff = targets.plan, targets.diff
    if not targets.names:
        reasons = [finding for finding in diff.findings if finding.effect != "note"] if diff else []
        return BlameResult(
            task="",
            reason=_why_nothing_is_searched(targets),
            base=plan.heading.base,
            head=plan.heading.head,
            findings=reasons,
            usage=diff.usage if diff else Usage(),
        ), b""
    task, *others = targets.names
    with Resources(plan.versions, plan.settings, spent=diff.usage if diff else None) as resources:
        runner = Runner(resources, reads_behaviour=bool(targets.behaviours))
        search = _Blame(project, targets, runner, watch)
        culprit, answer = search.find(task)
        findings = [*search.findings(), *search.base_failure()]
        if answer:
            findings += search.describer(task).supporting_changes(answer)
    if others:
        message = f"Only {task} was searched. The diff also blocks on {first_few(others, _PLACES_LISTED)}."
        findings.append(catalogue.MORE_TO_BLAME(message))
    sides = plan.heading
    report = BlameResult(
        **dict(culprit), task=task, base=sides.base, head=sides.head, findings=findings, usage=resources.usage
    )
    if diff and task in targets.behaviours:
        report.behaviour = next(change for change in diff.behaviour if change.feature == task)
        report.tried_on = [entry.id for entry in search.entries_for(task)]
    save_culprit(project.root, report)
    return report, search.changes.revert(answer.revert) if answer else b""


def _why_nothing_is_searched(targets: Targets) -> str:
    features = list(dict.fromkeys(change.feature for change in targets.diff.behaviour)) if targets.diff else []
    listed = ", ".join(f"`{feature}`" for feature in features)
    if targets.missing_feature is not None:
        others = f"It lists {listed}" if features else "Nor does it list any other change in behaviour"
        return f"the diff lists no change in `{targets.missing_feature}`. {others}"
    reason = "no task or metric was shown to have regressed"
    if features:
        return f"{reason}. To search a change in behaviour, give --behaviour one of {listed}"
    return f"{reason}. To search one anyway, name it"


def with_culprits(project: Project, request: DiffRequest, result: DiffResult, watch: Watch = unwatched) -> DiffResult:
    """A finished diff, with a `culprit` for each regressed task. It is saved again as the last result.

    `request` is the diff's own. What the diff spent counts against its caps, and its verdict stands.
    """
    regressed = regressed_tasks(result)
    if not regressed:
        return result
    plan = plan_diff(project, _only(request, [task.id for task in regressed]))
    same_tasks = all(task.id in plan.entries and plan.entries[task.id].hash == task.hash for task in regressed)
    if not same_tasks or plan.head.fingerprint != result.head.fingerprint:
        message = f"{result.head.ref} changed during the diff, so nothing is blamed."
        return result.amended(catalogue.NOTHING_BLAMED(message))
    if plan.base.mode is BaseMode.BASELINE_ONLY:
        message = f"Nothing is blamed, since that needs the code behind {result.base.ref}."
        return result.amended(catalogue.NOTHING_BLAMED(message, "Fetch the commit behind the baseline."))
    findings = []
    if result.base.model != result.head.model:
        message = "The sides ran on different models. Blame looks only at changes in git, on head's model."
        findings.append(catalogue.BLAME_ON_ONE_MODEL(message))

    culprits: dict[str, Culprit] = {}
    with Resources(plan.versions, plan.settings, spent=result.usage) as resources:
        runner = Runner(resources)
        search = _Blame(project, Targets(plan, [], {}, None), runner, watch)
        for task in regressed:
            first = culprits.get(regressed[0].id)
            try:  # a head that does not start has one cause for all its tasks
                culprits[task.id] = first if first and first.measure == "started" else search.find(task.id)[0]
            except AgentevalError as error:  # a search that fails must not lose the diff's report
                culprits[task.id] = Culprit(reason=resources.redaction.text(str(error)))
        tasks = [task.model_copy(update={"culprit": culprits.get(task.id)}) for task in result.tasks]
        blamed = result.amended(*findings, tasks=tasks, usage=resources.usage)
        resources.folder.save(blamed)
    return blamed


def _only(request: DiffRequest, tasks: list[str]) -> DiffRequest:
    return replace(request, options=replace(request.options, selection=Selection(ids=tasks)))


class _Blame(Search[Mixture]):
    """Runs a task on mixtures of base and head, to find the changes that it fails with."""

    @cached_property
    def changes(self) -> Changes:
        return Changes(self.base.revision.tree, self.head.revision.tree, self.head.ignore, self.tool_edits)

    def describer(self, task: str) -> "CulpritDescriber":
        return CulpritDescriber(self.changes, self.log, self.runner.resources.redaction, self.entries_for(task)[0])

    def version(self, name: Mixture) -> Version:
        tree = self.project.revisions.tree(self.changes.tree_of(name))
        ref = "a mixture of base and head" if name else self.base.revision.ref
        version = self.version_at(Revision(ref, self.base.revision.commit, tree))
        base, head, mixed = (side.config.choose_model(self.model) for side in (self.base, self.head, version))
        provider_changed = base.base_url != head.base_url
        if not any(_same_account(mixed, end, with_model=provider_changed) for end in (base, head)):
            raise AgentevalError("this mixture would send one provider's key or model name to another provider")
        return version

    def base_failure(self) -> Iterator[Finding]:
        failure = self.sampler.start_failures.get(frozenset())
        if failure and not self.sampler.ends[0].agent.start_failure:
            cause = self.runner.resources.redaction.text(failure)
            message = f"With head's copy of the tasks and ignored files, base does not start: {cause}"
            yield catalogue.MIXED_BASE_DOES_NOT_START(message)

    def find(self, task: str) -> tuple[Culprit, BlameAnswer | None]:
        if not self.entries_for(task):
            return Culprit(reason=DID_NOT_FALL), None
        found = blame(self.changes.line_counts, **self.arguments(task, "blame"))
        culprit = Culprit(reason=found.reason, measure=measure(found.criterion))
        if task in self.behaviours and found.criterion.kind != "starts":
            culprit.measure = "behaved as base does"
            if found.status == "unchanged":
                culprit.reason = "the change did not show again on new trials"
        answer = found.answer
        if answer:
            culprit.hunks = self.describer(task).hunks(answer)
            culprit.base_with, culprit.head_without = tally(answer.base_with), tally(answer.head_without)
        return culprit, answer


def _same_account(one: Model, other: Model, *, with_model: bool) -> bool:
    fields = {"base_url", "api_key_env", "model"} if with_model else {"base_url", "api_key_env"}
    return one.model_dump(include=fields) == other.model_dump(include=fields)


class CulpritDescriber:
    """Turns a search's answer into redacted hunks, each with the commits that made it."""

    def __init__(self, changes: Changes, log: RangeLog, redaction: Redaction, entry: Entry) -> None:
        self._pieces, self._log, self._redaction, self._entry = changes.pieces, log, redaction, entry
        self._additions, self._removals = cache(log.additions), cache(log.removals)

    def hunks(self, answer: BlameAnswer) -> list[BlamedHunk]:
        hunks = []
        for number, cause in enumerate(answer.causes, 1):
            without = {line: count for part, count in cause.without.items() for line in part}
            part_of = {line: part for part in cause.without for line in part}
            for run in self._runs(cause.lines, part_of):
                commits = self._origins(run[0])
                hunk = BlamedHunk(
                    path=self._pieces[run[0][0]].file.path,
                    line=self._line_number(run[0]),
                    patch=self._patch(run),
                    cause=number,
                    without=tally(without.get(run[0])),
                )
                if commits and commits[0] != self._log.uncommitted:
                    hunk.commit, hunk.subject = commits[0], self._subject(commits[0])
                hunk.earlier_commits = [EarlierCommit(commit=one, subject=self._subject(one)) for one in commits[1:]]
                hunks.append(hunk)
        return hunks

    def _subject(self, commit: str) -> str:
        return self._redaction.text(self._log.commits[commit].subject)

    def supporting_changes(self, answer: BlameAnswer) -> list[Finding]:
        """Changes that did not break the task, but had to be applied or reverted with those that did."""
        groups = (
            ("Base was also given these lines, without which the blamed ones do not start", answer.support),
            (
                "The revert also takes out these lines, which do not start without the blamed ones",
                answer.revert - answer.lines,
            ),
        )
        return [catalogue.LINES_MOVED_TOO(f"{text}: {self._places(lines)}.") for text, lines in groups if lines]

    def _places(self, lines: Mixture) -> str:
        firsts = [next(own) for _, own in groupby(sorted(lines), key=lambda line: line[0])]
        places = [f"{self._pieces[line[0]].file.path}:{self._line_number(line)}" for line in firsts]
        return first_few(places, _PLACES_LISTED)

    def _runs(self, lines: Mixture, part_of: dict[ChangedLine, Mixture]) -> Iterator[list[ChangedLine]]:
        """Groups of consecutive lines that came from the same commits and were tested together."""

        def key(numbered: tuple[int, ChangedLine]) -> object:
            rank, line = numbered
            return line[0], line[1] - rank, part_of.get(line), self._origins(line)

        return ([line for _, line in run] for _, run in groupby(enumerate(sorted(lines)), key))

    def _change(self, line: ChangedLine) -> Change | None:
        hunk = self._pieces[line[0]].hunk
        return hunk[line[1]] if hunk else None

    def _line_number(self, line: ChangedLine) -> int:
        change = self._change(line)
        return change.line if change else 1

    def _origins(self, line: ChangedLine) -> list[str]:
        """The commits that made a change, newest first. One may have removed its old line and another added the new."""
        file, change = self._pieces[line[0]].file, self._change(line)
        if change is None:
            touched_by = self._log.touching(file.path)
            return touched_by if file.old is None or file.new is None else touched_by[:1]
        added_by = self._additions(file.path).get(change.line) if change.added else None
        removed_by = self._removals(file.path).get(change.removed.rstrip(b"\r\n"), []) if change.removed else []
        if added_by in removed_by:
            removed_by = []  # It replaced the line, so the others removed the same text somewhere else.
        return [commit for commit in reversed(self._log.commits) if commit == added_by or commit in removed_by[:1]]

    def _patch(self, run: Sequence[ChangedLine]) -> str:
        file = self._pieces[run[0][0]].file
        changes = [change for change in map(self._change, run) if change]
        if changes:
            removed = [change.removed for change in changes if change.removed]
            added = [change.added for change in changes if change.added]
            old_start, new_start = changes[0].index + bool(removed), changes[0].line - (not added)
            header = f"@@ -{old_start},{len(removed)} +{new_start},{len(added)} @@"
        else:
            header = _file_header(file)
            sides = [b"" if file.edit or not side else side.content for side in (file.old, file.new)]
            removed, added = ([] if any(map(is_binary, sides)) else split_lines(side) for side in sides)
        redact = self._redactor_for(file)
        lines = [header, *_marked("-", removed, file.old, redact), *_marked("+", added, file.new, redact)]
        return "".join(f"{line}\n" for line in lines)

    def _redactor_for(self, file: ChangedFile) -> Callable[[str], str]:
        # The file is wrapped in a trace, so that redaction rules on fields also find their values in a JSON file.
        texts = Trace([MessageStep(text=_text(side.content)) for side in (file.old, file.new) if side])
        redactor = self._redaction.redactor(self._entry, texts)

        def redact(text: str) -> str:
            if file.path.endswith(CONFIG_PATH):
                text = _URL_QUERY.sub(r"\1?…", text)
            return self._redaction.text(text, redactor)

        return redact


def _text(content: bytes) -> str:
    return content.decode(errors="replace")


def _marked(mark: str, lines: list[bytes], file: File | None, redact: Callable[[str], str]) -> Iterator[str]:
    # A pattern may span lines, and then no line on its own matches it.
    public = redact(_text(file.content)) if file and lines else ""
    for line in lines:
        shown = redact(_text(line).rstrip("\r\n"))
        yield mark + (shown if shown in public else "[redacted]")


def _file_header(file: ChangedFile) -> str:
    if file.old is None or file.new is None:
        return "new file" if file.new else "deleted file"
    if file.old.mode != file.new.mode:
        return f"mode {file.old.mode} → {file.new.mode}"
    return "binary file changed" if is_binary(file.old.content) or is_binary(file.new.content) else "link changed"
