"""What a diff compares: two versions, the rules that apply, and one set of tasks for both.

| Keys | Come from | Why |
|---|---|---|
| `agent`, `models` | Each side | They are under test. |
| `gate`, `hook`, `agent.ignore`, `run.sets`, `cache.ignore` | Base | A branch cannot loosen its own check. |
| `scoring` | The version that gives the tasks | It is part of the tasks' hashes. |
| The rest of `run`; `labels` | Head | If a shorter timeout fails base, the diff is at best `incomplete`. |
| `redact`; `cache.max_age` | Both; the shorter | The stricter rule holds. |
"""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Literal

from agenteval.commands.diff.adapter import with_adapter
from agenteval.commands.diff.base import Base, changed_for_agent, choose_base
from agenteval.commands.diff.context_files import differing_context_files, with_own_context_files
from agenteval.commands.diff.result import Heading
from agenteval.commands.diff.sides import as_run_by
from agenteval.commands.metric_names import possible_metrics, require_known
from agenteval.core import catalogue
from agenteval.core.errors import AgentevalError, InputError
from agenteval.core.findings import Finding
from agenteval.core.jsondata import leaves
from agenteval.core.results.reports import BASE_SUFFIX, LibraryChanges, Stamp, TaskLabels
from agenteval.core.wording import shorten
from agenteval.runner.agents.registry import kind_of
from agenteval.stats.gate import ClaimRule, Side
from agenteval.suite.checks.check import Needs
from agenteval.suite.config.file import Config
from agenteval.suite.config.gate import Gate
from agenteval.suite.library.inputs import InputsFile
from agenteval.suite.library.labels import labels_of
from agenteval.suite.library.loading import Entry, Library, without_repeated_inputs
from agenteval.suite.library.selection import Labelled, Selection, changes_between
from agenteval.suite.library.under_test import edits_under_test, measures_the_same
from agenteval.suite.options import Options, TrialSettings, with_thresholds
from agenteval.versions.project import Project, stamp, with_default_sets
from agenteval.versions.prompts.edits import EditedFile, edited_files
from agenteval.versions.prompts.instructions import EditedInstructions, edited_instructions, removed_instructions
from agenteval.versions.repo.revisions import ACCEPT_TRAILER, WORKING_TREE, Range
from agenteval.versions.repo.tree import LeftOut
from agenteval.versions.version import Version

REACH_UNKNOWN = "reach-unknown"  # the one finding that a trailer accepts by its code
PREFER = "prefer"  # in a trailer, it accepts what the judge prefers
BEHAVIOUR = "behaviour"  # in a trailer, it accepts a change in the behaviour of tasks with no check
JUDGE = "judge"  # in a trailer, it accepts a judge that is no better than chance
_REQUIRED: dict[str, Literal["better", "no_worse"]] = {
    "better": "better",
    "no-worse": "no_worse",
    "no_worse": "no_worse",
}
_FROM_BASE = ("gate", "hook", "agent.ignore", "run.sets", "cache.ignore")


class TaskSource(Enum):
    """Which version's tasks both sides run."""

    SAME = "same"  # the sides must have the same tasks, or the diff is refused
    COMMON = "common"
    HEAD = "head"
    BASE = "base"
    BOTH = "both"  # head's, and base's version of each that head edits or removes
    REF = "ref"


@dataclass(frozen=True, kw_only=True)
class DiffRequest:
    """The arguments of `agenteval diff`."""

    range: str | None = None
    tip: str | None = None  # head, where `range` is one ref and the two are compared exactly
    baseline: str | None = None
    tasks_from: str | None = None
    common: bool = False
    strict: bool = False
    quick: bool = False
    confirm_all: bool = False
    blame: bool = False  # the caller will look for the culprits of the regressed tasks
    confirm_gains: bool = False
    require: str | None = None
    margin: float | None = None
    prefer: str | None = None
    base_model: str | None = None
    threshold: float | None = None
    min_pass_rate: float | None = None
    options: Options = field(default_factory=Options)

    @property
    def task_source(self) -> TaskSource:
        if self.tasks_from and self.common:
            raise AgentevalError("--tasks-from and --common are two ways to choose the tasks. Use one.")
        if not self.tasks_from:
            return TaskSource.COMMON if self.common else TaskSource.SAME
        return TaskSource(self.tasks_from) if self.tasks_from in ("head", "base", "both") else TaskSource.REF


@dataclass(frozen=True, kw_only=True)
class DiffPlan:
    """Everything about a diff that is settled before any trial runs."""

    base: Base
    head: Version
    versions: list[Version]  # all whose tasks, reviews or redaction rules apply, head last
    entries: Mapping[str, Entry]  # none where the diff is refused
    entries_of: Mapping[Side, Mapping[str, Entry]]  # as each side runs them
    labels: Mapping[str, TaskLabels]
    sheets: Mapping[str, str]  # for each row of a dataset, the rows with which it may trade places
    edited_tasks: Mapping[str, tuple[Entry, Entry]]  # base's and head's version of each
    tool_edits: Mapping[str, list[str]]  # by task: the files under test behind its tools, where the sides differ
    gate: Gate  # base's: a branch cannot loosen its own check
    claim: ClaimRule
    prefer: str | None  # what the judge is to prefer in every task
    changed_dependencies: list[str]
    base_timeout: float  # base's own run.timeout; both sides run under head's
    settings: TrialSettings
    strict: bool
    quick: bool
    confirm_all: bool
    blame: bool
    confirm_gains: bool
    accepted: frozenset[str]  # by trailers: task ids, metrics, `suite`, BEHAVIOUR, JUDGE, PREFER or REACH_UNKNOWN
    heading: Heading
    command: str  # the command line that repeats this diff, without its task filters
    blame_arguments: list[str] | None  # those that give `blame` the same two sides; None if it cannot have them
    findings: tuple[Finding, ...]

    @property
    def refused(self) -> bool:
        return not self.entries

    @cached_property
    def edits(self) -> list[EditedFile]:
        if self.base.version is None:
            return []
        return edited_files(self.base.version.revision.tree, self.head.revision.tree, self.head.ignore)

    @cached_property
    def edited_instructions(self) -> list[EditedInstructions]:
        return edited_instructions(self.base.version, self.head) if self.base.version else []

    @cached_property
    def removed_instructions(self) -> list[EditedInstructions]:
        return removed_instructions(self.base.version, self.head) if self.base.version else []

    @cached_property
    def phrases(self) -> set[str]:
        """The phrases of the edited files that each trial's trace is searched for."""
        files: list[EditedFile | EditedInstructions] = [
            *self.edits,
            *self.edited_instructions,
            *self.removed_instructions,
        ]
        return {phrase for file in files for phrase in file.phrases}

    @cached_property
    def criteria(self) -> dict[str, str]:
        """What the judge is to prefer, for each task whose two sides it compares."""
        if self.heading.unchanged_code:  # drift has one side, and stored scores
            return {}
        stated = {name: self.prefer or entry.task.evaluation.prefer for name, entry in self.entries.items()}
        return {name: criterion for name, criterion in stated.items() if criterion}

    @property
    def alpha_for_scores(self) -> float:
        """What the tests of scores and metrics may spend. Where a judge can block too, it has the other half."""
        return self.gate.alpha / 2 if self.criteria else self.gate.alpha

    @cached_property
    def rounds(self) -> dict[str, int]:
        return {name: self.settings.least_trials(entry) for name, entry in self.entries.items()}


def plan_diff(project: Project, request: DiffRequest) -> DiffPlan:
    source = request.task_source
    if request.prefer is not None and not request.prefer.strip():
        raise AgentevalError('--prefer needs to say what is better, as in --prefer "the more helpful answer".')
    span = project.revisions.resolve_range(request.range, request.tip)
    tasks_version = project.version(project.revisions.resolve(request.tasks_from)) if source is TaskSource.REF else None
    head = project.version(span.head, tasks_version.config if tasks_version else None)
    head = with_adapter(head, tasks_version) if tasks_version else head
    project.library(head)  # mistakes in head's tasks are reported before any of base's
    rules = project.version(span.base, head.config)
    rules = project.ignoring_inputs(rules, head)
    head = replace(head, ignore=rules.ignore)
    base = choose_base(project, rules, head, request.baseline)
    return plan_sides(project, request, span, base, rules, head, tasks_version)


def plan_sides(
    project: Project,
    request: DiffRequest,
    span: Range,
    base: Base,
    rules: Version,
    head: Version,
    tasks_version: Version | None = None,
) -> DiffPlan:
    """The plan for two sides that are already chosen. `rules` is the version whose gate applies."""
    source, options, head_library = request.task_source, request.options, project.library(head)
    tasks = _choose_tasks(project, source, options.selection, base, rules, head, tasks_version)
    if base.baseline:
        base_stamp = Stamp(**base.baseline.model_dump(include=set(Stamp.model_fields)))
        base_model = request.base_model or base_stamp.model
    else:
        base_model = request.base_model or options.model
        base_stamp = stamp(rules, tasks.base_library, base_model)
    stamps = [base_stamp.model_copy(update={"model": base_model}), stamp(head, head_library, options.model)]
    if tasks.library_hash:
        stamps = [one.model_copy(update={"library_hash": tasks.library_hash}) for one in stamps]
    heading = Heading(
        base=stamps[0],
        head=stamps[1],
        method=rules.config.gate.method,
        range=None if request.baseline or request.tip else request.range,
        tasks_from=request.tasks_from,
        inputs=str(project.inputs.path) if project.inputs else None,
        library_changes=tasks.changes,
        config_changes=_config_changes(rules.config, head.config),
    )

    accepted = frozenset(project.revisions.trailers(ACCEPT_TRAILER, rules.revision, head.revision))
    findings = [*base.findings, *tasks.findings]
    findings += _what_is_not_compared(project, heading, base.version or rules, head)
    metrics: set[str] = set()
    if accepted or rules.config.gate.metrics:
        metrics.update(*(possible_metrics(one.entries.values()) for one in (tasks.base_library, head_library, tasks)))
    # A wrong name on base must not stop the branch that corrects it.
    require_known((name for name in rules.config.gate.metrics if name in head.config.gate.metrics), metrics)
    if "behavior" not in tasks.known_ids:
        accepted = frozenset(BEHAVIOUR if name == "behavior" else name for name in accepted)
    findings += _trailers(accepted, tasks.known_ids | metrics)
    if not tasks.entries:
        findings.append(_tasks_differ(request, span, project.inputs))
    saved_on = base.baseline and base.baseline.model
    if saved_on and saved_on != head.config.choose_model(options.model).name:
        message = f"{heading.base.ref} was saved with --model {saved_on}, and head runs on another model."
        findings.append(catalogue.BASELINE_OTHER_MODEL(message))

    cache = rules.config.cache.model_copy(update={"max_age": min(v.config.cache.max_age for v in (rules, head))})
    return DiffPlan(
        base=base,
        head=head,
        versions=list(dict.fromkeys(filter(None, (tasks_version, rules, base.version, head)))),
        entries=tasks.entries,
        entries_of={
            "base": _as_run_by(tasks.entries, base.version, tasks.base_library) if base.version else tasks.entries,
            "head": _as_run_by(tasks.entries, head, head_library, is_head=True),
        },
        labels={name: _labels(entry, tasks.base_library) for name, entry in tasks.entries.items()},
        sheets=_sheets(tasks.entries, tasks.base_library),
        edited_tasks={
            name: (tasks.base_library.entries[name], head_library.entries[name])
            for name in tasks.changes.edited
            if name in tasks.base_library.entries
        },
        tool_edits={
            name: edits_under_test(entry, tasks.base_library, head_library)
            for name, entry in tasks.entries.items()
            if entry.tools and base.version
        },
        gate=with_thresholds(rules.config.gate, request.threshold, request.min_pass_rate),
        claim=_claim_rule(request, rules.config.gate),
        prefer=request.prefer,
        changed_dependencies=changed_for_agent(base.version, head) if base.version else [],
        base_timeout=rules.config.run.timeout,
        settings=replace(options.trial_settings(head.config), cache=cache),
        strict=request.strict,
        quick=request.quick,
        confirm_all=request.confirm_all,
        blame=request.blame,
        confirm_gains=request.confirm_gains,
        accepted=accepted,
        heading=heading,
        command=_command(request, project.inputs),
        blame_arguments=_blame_arguments(request, project.inputs),
        findings=tuple(findings),
    )


def _labels(entry: Entry, base_library: Library) -> TaskLabels:
    """The task's labels. Whether it may be traded is read from base, so that a branch cannot loosen its own check."""
    on_base = base_library.entries.get(entry.task.id, entry)
    return labels_of(entry).model_copy(update={"sheet": on_base.sheet, "critical": on_base.task.critical})


def _sheets(entries: Mapping[str, Entry], base_library: Library) -> dict[str, str]:
    """The rows that head adds or edits are a sheet of their own.

    Base fails a row whose expected answer was changed, so that row looks fixed, and would excuse real breaks.
    """
    sheets = {}
    for name, entry in entries.items():
        on_base = base_library.entries.get(entry.task.id)
        if sheet := (on_base or entry).sheet:
            sheets[name] = sheet if on_base and on_base.hash == entry.hash else f"the new or edited rows of {sheet}"
    return sheets


def _claim_rule(request: DiffRequest, gate: Gate) -> ClaimRule:
    if request.require is not None and request.require not in _REQUIRED:
        raise AgentevalError(f"--require takes `better` or `no-worse`, and not `{request.require}`.")
    if request.margin is not None and not 0 <= request.margin < 1:
        raise AgentevalError("--margin must be at least 0 and below 1. For 2 points, write 0.02.")
    margin = gate.margin_or_default if request.margin is None else request.margin
    return ClaimRule(margin=margin, alpha=gate.alpha, require=_REQUIRED.get(request.require or ""))


def _as_run_by(
    entries: Mapping[str, Entry], version: Version, library: Library, *, is_head: bool = False
) -> dict[str, Entry]:
    """The tasks as this version runs them.

    Head always runs its own application code, except in base's version of a task, whose tool head may have removed.
    """
    return {
        name: as_run_by(entry, version, library, may_fall_back=not is_head or name.endswith(BASE_SUFFIX))
        for name, entry in entries.items()
    }


@dataclass(frozen=True)
class _Tasks:
    """The tasks chosen for a diff, and how the two sides' tasks differ."""

    entries: dict[str, Entry]
    changes: LibraryChanges
    base_library: Library
    library_hash: str | None  # set where --tasks-from chose one library for both sides
    known_ids: set[str]  # on either side, selected or not
    findings: list[Finding]


def _choose_tasks(
    project: Project,
    source: TaskSource,
    selection: Selection,
    base: Base,
    rules: Version,
    head: Version,
    tasks_version: Version | None,
) -> _Tasks:
    findings, base_ref = [], rules.revision.ref
    try:
        base_library = project.library(base.version or rules)
    except InputError as error:
        if source not in (TaskSource.HEAD, TaskSource.REF):
            raise AgentevalError(f"{error}\nIf this branch fixes them, use --tasks-from head.") from None
        base_library = Library({})
        message = f"The tasks on {base_ref} do not load, so all are listed as added."
        findings.append(catalogue.BASE_TASKS_UNREADABLE(message))
    base_tasks: dict[str, Labelled] = (
        {t.id: t for t in base.baseline.tasks} if base.baseline else {**base_library.entries}
    )
    if not base_tasks and not rules.has_own_config and source in (TaskSource.SAME, TaskSource.COMMON):
        source = TaskSource.HEAD
        message = f"{base_ref} has no config or tasks yet, so it runs with {head.revision.ref}'s."
        findings.append(catalogue.BASE_NOT_SET_UP(message))

    head_tasks = project.library(head).entries
    library = base_library if source is TaskSource.BASE else project.library(tasks_version or head)
    chosen_from = (base.version or rules) if source is TaskSource.BASE else (tasks_version or head)
    project.require_whole(library, chosen_from.revision)
    inputs = project.input_tasks(chosen_from)  # the same for both sides, so they are never among the changes
    selection = with_default_sets(selection, rules.config, has_inputs=bool(project.inputs))
    selection = replace(selection, ids=[name.removesuffix(BASE_SUFFIX) for name in selection.ids])
    chosen = selection.choose(base_tasks.values(), head_tasks.values(), library.entries.values(), inputs.values())
    changes = changes_between(base_tasks, head_tasks, chosen)
    # Base's tasks whose code is here, and which measure the agent as head's do.
    alike = {
        name: own
        for name, own in base_library.entries.items()
        if base.version and name in base_tasks and base_tasks[name].hash == own.hash
        if name in head_tasks and measures_the_same(own, head_tasks[name])
    }
    changes.edited = [name for name in changes.edited if name not in alike]
    trees = [version.revision.tree for version in (base.version, head) if version]
    in_both = (name for name in chosen if name in base_tasks and name in head_tasks and name not in changes.edited)
    changes.edited += [name for name in in_both if differing_context_files(head_tasks[name], trees)]
    known = {name + end for name in (*base_tasks, *head_tasks, *library.entries, *inputs) for end in ("", BASE_SUFFIX)}
    if changes and source is TaskSource.SAME:
        return _Tasks({}, changes, base_library, None, known, findings)

    left_out = {*changes.added, *changes.edited} if source is TaskSource.COMMON else set()
    entries = {name: library.entries[name] for name in chosen if name in library.entries and name not in left_out}
    if source in (TaskSource.SAME, TaskSource.COMMON, TaskSource.BOTH):
        # A scorer or an assertion may use application code, or read a data file. A branch must not loosen it that way.
        for name in alike.keys() & entries.keys():
            if any(check.needs is Needs.SCORER for check, _, _ in entries[name].task.checks):
                entries[name] = replace(entries[name], scorer_sources=alike[name].scorer_sources)
    if source is TaskSource.BOTH:
        for name in (*changes.edited, *changes.removed):
            if name in base_library.entries:
                entries[name + BASE_SUFFIX] = replace(base_library.entries[name], id=name + BASE_SUFFIX)
    entries = without_repeated_inputs(entries | {name: inputs[name] for name in chosen if name in inputs}, inputs)
    entries = {name: with_own_context_files(entry, trees) for name, entry in entries.items()}
    if not entries:
        raise AgentevalError("No selected task is left to compare. Try --tasks-from head.")
    library_hash = None if source in (TaskSource.SAME, TaskSource.COMMON) else library.hash
    return _Tasks(entries, changes, base_library, library_hash, known, findings)


def _what_is_not_compared(project: Project, heading: Heading, base: Version, head: Version) -> Iterator[Finding]:
    left_out = LeftOut(head.ignore, head.revision.tree)
    if edits := [path for path in project.revisions.edits_since(head.revision) if path not in left_out]:
        message = f"Uncommitted edits, as in {edits[0]}, are not part of {head.revision.ref}."
        fix = "A range with no dots, such as `main`, ends at the working tree."
        yield catalogue.UNCOMMITTED_EDITS(message, fix)
    elif (heading.base.fingerprint, heading.base.model) == (heading.head.fingerprint, heading.head.model):
        before, after = ((v.revision.tree.support_files, v.revision.tree.fingerprint(())) for v in (base, head))
        if before == after and kind_of(head.config.agent).versioned:
            message = "Both sides have the same code and model: the agent is compared with itself."
            fix = "For the last commit: agenteval diff HEAD~1" if base.revision.commit == head.revision.commit else ""
            yield catalogue.SAME_VERSION(message, fix)


def _trailers(accepted: frozenset[str], known_ids: set[str]) -> Iterator[Finding]:
    if "suite" in accepted:
        yield catalogue.DIFF_ACCEPTED(f"A commit accepts this whole diff ({ACCEPT_TRAILER}: suite).")
    for name in sorted(accepted - {"suite", BEHAVIOUR, JUDGE, PREFER, REACH_UNKNOWN, *known_ids}):
        message = f"{ACCEPT_TRAILER} names no task or metric: `{name}`."
        yield catalogue.ACCEPTED_TASK_UNKNOWN(message)


def _from_the_fork(span: Range) -> str:
    return f"agenteval diff {span.base.ref}...{'HEAD' if span.head.ref == WORKING_TREE else span.head.ref}"


def _command(request: DiffRequest, inputs: InputsFile | None) -> str:
    flags = {"--baseline": request.baseline, "--tasks-from": request.tasks_from}
    flags |= {"--inputs": str(inputs.path) if inputs else None}
    flags |= {"--model": request.options.model, "--base-model": request.base_model}
    flags |= {"--require": request.require, "--margin": None if request.margin is None else f"{request.margin:g}"}
    flags |= {"--prefer": request.prefer}
    words = ["agenteval", "diff", *filter(None, (request.range, request.tip))]
    for flag, value in flags.items():
        if value:
            words += [flag, value]
    if request.common:
        words.append("--common")
    return shlex.join(words)


def _blame_arguments(request: DiffRequest, inputs: InputsFile | None) -> list[str] | None:
    if request.baseline or request.base_model:
        return None
    words = list(filter(None, (request.range, request.tip)))
    flags = {"--tasks-from": request.tasks_from, "--inputs": inputs and inputs.path, "--model": request.options.model}
    for flag, value in flags.items():
        if value:
            words += [flag, str(value)]
    return words


def _tasks_differ(request: DiffRequest, span: Range, inputs: InputsFile | None) -> Finding:
    words = ["agenteval diff", request.range, request.tip, request.baseline and f"--baseline {request.baseline}"]
    words.append(f"--inputs {shlex.quote(str(inputs.path))}" if inputs else None)
    command = " ".join(filter(None, words))
    ways = [
        f"{command} --tasks-from both   runs both versions on the new tasks and the old ones, so an edit hides nothing",
        f"{command} --tasks-from head   runs both on the new tasks",
        f"{command} --tasks-from base   runs both on the old tasks",
        f"{command} --common            compares only the tasks that are the same",
    ]
    if span.base_moved_on and not request.baseline:
        ways.insert(0, f"{_from_the_fork(span)}   compares with the commit where the branch left {span.base.ref}")
    return refusal(ways)


def refusal(ways_on: list[str]) -> Finding:
    message = "The two sides have different tasks, so nothing was run."
    return catalogue.TASKS_DIFFER(message, "\n".join(ways_on))


def _config_changes(base: Config, head: Config) -> list[str]:
    def shown(value: object) -> str:
        return "unset" if value is None else shorten(str(value).partition("?")[0], 40)  # a URL's query may hold a key

    before, after = (dict(leaves(config.model_dump(exclude={"redact", "labels"}))) for config in (base, head))
    # A section that one side lacks brings its defaults with it, and nobody wrote those.
    written = {key for config in (base, head) for key, _ in leaves(config.model_dump(exclude_unset=True))}
    changes = []
    for key in before | after:
        if key not in written and (key not in before or key not in after):
            continue
        old, new = before.get(key), after.get(key)
        if old != new and key.startswith("agent.headers."):  # its value may be a key
            if old is None:
                changes.append(f"{key}: added")
            else:
                changes.append(f"{key}: {'removed' if new is None else 'changed'}")
        elif old != new and [] not in (old, new) and {} not in (old, new):
            whose = " (base's applies)" if key.startswith(_FROM_BASE) else ""
            changes.append(f"{key}: {shown(old)} → {shown(new)}{whose}")
    return changes
