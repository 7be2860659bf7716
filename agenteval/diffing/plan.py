"""What a diff compares: two versions, the rules that apply, and one set of tasks for both."""

from dataclasses import dataclass, field, replace

from agenteval.commands import baseline
from agenteval.config import Config
from agenteval.engine.options import Options
from agenteval.environments.version import Version
from agenteval.errors import AgentevalError, InputError
from agenteval.jsondata import leaves, shorten
from agenteval.library.loading import Entry, Library
from agenteval.library.selection import Labelled, changes_between
from agenteval.project import Project, or_default, stamp
from agenteval.repo.tree import LeftOut
from agenteval.results.reports import DiffResult, LibraryChanges, RunResult, Side

BASE_SUFFIX = "@base"
_FROM_BASE = ("gate", "hook", "agent.ignore", "run.sets", "cache.ignore")


@dataclass(frozen=True, kw_only=True)
class DiffRequest:
    range: str | None = None
    baseline: str | None = None
    tasks_from: str | None = None
    common: bool = False
    strict: bool = False
    confirm_gains: bool = False
    base_model: str | None = None
    threshold: float | None = None
    min_pass_rate: float | None = None


@dataclass(kw_only=True)
class Pairing:
    rules: Version  # the range's base: a branch cannot loosen its own check
    base: Version | None  # None: a baseline whose code is gone
    head: Version
    stored: RunResult | None
    result: DiffResult  # stamped, with its changes; final where it is refused
    entries: dict[str, Entry] = field(default_factory=dict)
    known_ids: set[str] = field(default_factory=set)  # on either side, selected or not
    lender: Version | None = None  # named by --tasks-from REF

    @property
    def versions(self) -> list[Version]:
        return list(dict.fromkeys(filter(None, (self.lender, self.rules, self.base, self.head))))


def pair_up(project: Project, request: DiffRequest, options: Options) -> Pairing:
    tasks_from = request.tasks_from
    if tasks_from and request.common:
        raise AgentevalError("--tasks-from and --common are two ways to choose the tasks. Use one.")
    span = project.revisions.resolve_range(request.range)
    lender = None
    if tasks_from not in (None, "head", "base", "both"):
        lender = project.version(project.revisions.resolve(tasks_from))
    head = project.version(span.head, lender.config if lender else None)
    head_library = project.library(head)
    rules = project.version(span.base, head.config)
    head = replace(head, ignore=rules.ignore)

    stored = baseline.load_for_diff(project, request.baseline, rules, head) if request.baseline else None
    base = baseline.version_behind(project, stored, rules, head) if stored else rules
    base_library = _base_library(project, base or rules, needed=tasks_from != "head" and lender is None)
    base_tasks: dict[str, Labelled] = {task.id: task for task in stored.tasks} if stored else {**base_library.entries}
    if not base_tasks and not rules.has_own_config and not tasks_from:
        project.notices.append(f"{rules.revision.ref} has no config or tasks yet, so it runs with {span.head.ref}'s.")
        tasks_from = "head"

    selection = or_default(options.selection, rules.config)
    selection = replace(selection, ids=[name.removesuffix(BASE_SUFFIX) for name in selection.ids])
    lent = project.library(lender).entries if lender else {}
    chosen = selection.choose(base_tasks.values(), head_library.entries.values(), lent.values())
    changes = changes_between(base_tasks, head_library.entries, chosen)
    base_model = request.base_model or (stored.model if stored else options.model)
    base_stamp = stored or stamp(rules, base_library, base_model)
    result = DiffResult(
        method=rules.config.gate.method,
        base=Side(**base_stamp.model_dump(include=set(Side.model_fields) - {"summary"})),
        head=Side(**dict(stamp(head, head_library, options.model))),
        range=None if request.baseline else request.range,
        tasks_from=request.tasks_from,
        library_changes=changes,
        config_changes=_config_changes(rules.config, head.config),
    )
    if span.base_moved_on and not stored:
        project.notices.append(
            f"{span.base.ref} has commits that {span.head.ref} lacks, so its own changes count too. "
            f"For the branch's alone: agenteval diff {span.base.ref}...{_head_ref(span.head.ref)}"
        )
    _note_what_is_not_compared(project, result, base or rules, head)
    if stored and stored.model and stored.model != head.config.choose_model(options.model).name:
        project.notices.append(f"{stored.ref} was saved with --model {stored.model}, and head runs on another model.")
    pairing = Pairing(rules=rules, base=base, head=head, stored=stored, result=result, lender=lender)
    pairing.known_ids = {
        name + end for name in (*base_tasks, *head_library.entries, *lent) for end in ("", BASE_SUFFIX)
    }
    if changes and not tasks_from and not request.common:
        result.verdict = "refused"
        result.reasons = _ways_on(request, span.base.ref, span.head.ref, span.base_moved_on)
        result.notices = [notice for notice in project.notices if "has commits that" not in notice]
        return pairing

    source = lent if lender else base_library.entries if tasks_from == "base" else head_library.entries
    left_out = {*changes.added, *changes.edited} if request.common else set()
    pairing.entries = {name: source[name] for name in chosen if name in source and name not in left_out}
    if tasks_from == "both":
        pairing.entries |= _as_base_had_them(base_library, changes)
    if not pairing.entries:
        raise AgentevalError("No selected task is left to compare. Try --tasks-from head.")
    if tasks_from:  # both sides' scores are earned on this library
        used = project.library(lender) if lender else base_library if tasks_from == "base" else head_library
        result.base.library_hash = result.head.library_hash = used.hash
    return pairing


def _note_what_is_not_compared(project: Project, result: DiffResult, base: Version, head: Version) -> None:
    left_out = LeftOut(head.ignore)
    if edits := [path for path in project.revisions.edits_since(head.revision) if path not in left_out]:
        project.notices.append(
            f"Uncommitted edits, as in {edits[0]}, are not part of {head.revision.ref}. "
            "A range with no dots, such as `main`, ends at the working tree."
        )
    elif (result.base.fingerprint, result.base.model) == (result.head.fingerprint, result.head.model):
        before, after = (
            (tree.support_files, tree.fingerprint(())) for tree in (base.revision.tree, head.revision.tree)
        )
        if before == after and not head.config.agent.is_bare_url:
            hint = " For the last commit: agenteval diff HEAD~1" * (base.revision.commit == head.revision.commit)
            project.notices.append(f"Both sides have the same code and model: the agent is compared with itself.{hint}")


def _base_library(project: Project, base: Version, needed: bool) -> Library:
    try:
        return project.library(base)
    except InputError as error:
        if needed:
            raise AgentevalError(f"{error}\nIf this branch mends them, use --tasks-from head.") from None
        project.notices.append(f"The tasks on {base.revision.ref} do not load, so all are listed as added.")
        return Library({})


def _as_base_had_them(base_library: Library, changes: LibraryChanges) -> dict[str, Entry]:
    names = [name for name in (*changes.edited, *changes.removed) if name in base_library.entries]
    return {name + BASE_SUFFIX: replace(base_library.entries[name], id=name + BASE_SUFFIX) for name in names}


def _head_ref(ref: str) -> str:
    return "HEAD" if " " in ref else ref


def _ways_on(request: DiffRequest, base: str, head: str, base_moved_on: bool) -> list[str]:
    command = " ".join(
        filter(None, ["agenteval diff", request.range, request.baseline and f"--baseline {request.baseline}"])
    )
    ways = [
        f"{command} --tasks-from both   runs both versions on the new tasks and the old ones, so an edit hides nothing",
        f"{command} --tasks-from head   runs both on the new tasks",
        f"{command} --tasks-from base   runs both on the old tasks",
        f"{command} --common            compares only the tasks that are the same",
    ]
    if base_moved_on and not request.baseline:
        ways.insert(
            0, f"agenteval diff {base}...{_head_ref(head)}   compares with the commit where the branch left {base}"
        )
    return ways


def _config_changes(base: Config, head: Config) -> list[str]:
    before, after = (dict(leaves(config.model_dump(exclude={"redact", "labels"}))) for config in (base, head))

    def shown(value: object) -> str:
        return "unset" if value is None else shorten(str(value).partition("?")[0], 40)  # a URL's query may hold a key

    changed = [key for key in before | after if before.get(key) != after.get(key)]
    return [
        f"{key}: {shown(before.get(key))} → {shown(after.get(key))}"
        + (" (base's applies)" if key.startswith(_FROM_BASE) else "")
        for key in changed
        if [] not in (before.get(key), after.get(key))
    ]
