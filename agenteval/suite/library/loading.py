"""Loading a version's task files into a library, with a hash for each task and one for the whole.

Tasks live in `tasks/SET/`, at any depth, in `.yaml`, `.yml`, `.json` or `.jsonl` files that hold one task or a list. A
file directly in `tasks/` is in the set `default`. Names that start with `_` or `.` are never tasks. An unknown or
repeated key is an error.
"""

from collections.abc import Container, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from agenteval.core.errors import InputError, Problem, suggest
from agenteval.core.jsondata import digest
from agenteval.suite.checks.check import Classes, Needs
from agenteval.suite.checks.classification import add_classes
from agenteval.suite.config.file import CONFIG_PATH
from agenteval.suite.config.scoring import Scoring
from agenteval.suite.documents.parse import Part, Source, parse
from agenteval.suite.documents.schema import as_data, canonical, validate
from agenteval.suite.library.datasets import is_dataset, sheet_name, tasks_of
from agenteval.suite.library.defaults import Defaults
from agenteval.suite.library.examples import JudgeExample
from agenteval.suite.library.inputs import INPUTS_SET, InputsFile, saved_input_path
from agenteval.suite.library.pinned_rows import PinnedRows, is_row_checks
from agenteval.suite.library.placeholders import unfilled_placeholders
from agenteval.suite.library.sources import (
    SUPPORT_DIR,
    TASKS_DIR,
    WORKSPACES_DIR,
    Sources,
    VersionFiles,
    is_defaults_file,
    is_task_file,
)
from agenteval.suite.library.support import HOOK_NAMES, NotInSupport, Support, SupportFunction, Tool
from agenteval.suite.library.task import Task, ToolSpec
from agenteval.suite.library.task_files import (
    FilesByTurn,
    NamedFile,
    TaskFile,
    TaskFileReader,
    named_files,
    with_identities,
)
from agenteval.suite.library.unread import files_passed_over

LABEL_FIELDS = ("title", "tags", "difficulty", "capability", "strata", "known_failure", "critical")
NOT_HASHED = (*LABEL_FIELDS, "as_written")


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A task, with everything else that decides its score."""

    id: str
    task: Task
    hash: str
    set: str
    path: str
    line: int
    row: str = ""  # for a task from a dataset, such as "row 2 of tasks/faq.csv"
    sheet: str | None = None  # and that dataset, such as "tasks/faq.csv"
    scoring: Scoring
    tools: dict[str, Tool]
    tools_of_all_tasks: Set[str] = field(default=frozenset(), repr=False)  # their names, in this library
    classes: Classes = field(default_factory=dict, repr=False)  # those that any task of this library expects
    scorers: dict[str, SupportFunction]
    hooks: dict[str, SupportFunction]
    data: dict[str, dict[str, Any]]  # the files that its checks read
    contents: dict[str, str]  # digests of those files, and of its workspace
    code: dict[str, str]  # digests of the files behind its tools and hooks
    input_files: FilesByTurn = field(default_factory=dict)
    # In a diff: the files that its context names and in which the sides differ, by the text that names each.
    context_files: dict[str, TaskFile] = field(default_factory=dict)
    obstacles: list[Problem]  # why it cannot run yet
    sources: Sources = field(repr=False)  # where its tools and hooks run
    scorer_sources: Sources = field(repr=False)
    # In a diff, one side may run the other side's tools. `described_by` then has its own tools of the same names,
    # whose descriptions the model is shown. `fallbacks` are tried in turn if the tools fail on this side's code.
    described_by: tuple[Sources, dict[str, SupportFunction]] | None = field(default=None, repr=False)
    fallbacks: tuple["Entry", ...] = field(default=(), repr=False)
    examples: tuple[JudgeExample, ...] = field(default=(), repr=False)  # the marked answers that the judge is shown

    @property
    def files(self) -> VersionFiles:
        """The files of the version whose scorers apply."""
        return self.scorer_sources.files

    @property
    def workspace_sources(self) -> dict[str, str]:
        """The files of the task's `workspace` folder, by their paths in a trial's copy."""
        if self.task.workspace is None:
            return {}
        folder = f"{WORKSPACES_DIR}{self.task.workspace}/"
        return {path.removeprefix(folder): path for path in self.sources.in_folder(folder)}

    @property
    def is_base_copy(self) -> bool:
        """Whether this is base's version of a task that head edits or removes, which runs as `<id>@base`."""
        return self.id != self.task.id

    @property
    def tags(self) -> list[str]:
        return self.task.tags

    @property
    def difficulty(self) -> str:
        return self.task.difficulty


@dataclass(frozen=True)
class Library:
    """The tasks of one version, by id."""

    entries: dict[str, Entry]
    tools: dict[str, tuple[Tool, str]] = field(default_factory=dict)  # those in tasks/_support/, each with its file
    sources: Sources | None = None
    # Unfilled placeholders, and files that were passed over. They do not stop the loading, because an older version
    # that has them must still open as the base of the branch that fixes them.
    gaps: tuple[Problem, ...] = ()
    examples: tuple[JudgeExample, ...] = ()

    @cached_property
    def hash(self) -> str:
        return library_hash((entry.id, entry.hash) for entry in self.entries.values())


def load_library(files: VersionFiles, scoring: Scoring) -> Library:
    """Reads every task file of a version. Raises InputError with all the mistakes in them."""
    problems: list[Problem] = []
    sources = Sources(files)
    resolver = _Resolver.of(sources, scoring, problems)
    entries: dict[str, Entry] = {}
    first_seen: dict[str, str] = {}
    contents = files.read(sorted(filter(is_task_file, files.paths)))
    defaults, pinned = Defaults(files), PinnedRows(contents, problems)
    gaps = list(defaults.unused)
    for path, data in contents.items():
        defaults_mistakes = defaults.mistakes_above(path)
        problems_before = len(problems)
        valid: list[tuple[Task, _RawTask]] = []
        for written in _raw_tasks_in(path, data, files, problems):
            _check_unique(written, first_seen, problems)
            raw, source = pinned.applied(written.raw, written.source) if written.row else (written.raw, written.source)
            raw, source = defaults.applied(raw, source, path)
            if task := validate(Task, raw, source, (), problems):
                valid.append((task, written._replace(raw=raw, source=source)))
                gaps += unfilled_placeholders(raw, source, task.as_written, written.raw if written.row else None)
        resolver.task_files.load(named for _, written in valid for named in written.named_files)
        for task, written in valid:
            entries[task.id] = resolver.entry(task, written, list(defaults_mistakes))
        if len(problems) > problems_before:  # the tasks may be invalid only because their defaults were not applied
            problems += defaults_mistakes
    if problems:
        raise InputError(problems)
    gaps += pinned.without_a_row()
    without_tasks = contents.keys() - pinned.paths - {entry.path for entry in entries.values()}
    gaps += files_passed_over(files, without_tasks, resolver.task_files.paths)
    return Library(dict(sorted(entries.items())), resolver.support.offered, sources, tuple(gaps))


def input_files_in(files: VersionFiles) -> set[str]:
    """The files outside tasks/_support/ that some task gives the agent. They are not part of the agent."""
    ours = [path for path in files.paths if path.startswith(TASKS_DIR) and not path.startswith(SUPPORT_DIR)]
    making_tasks = [path for path in ours if is_task_file(path) or is_defaults_file(path)]
    if len(making_tasks) == len(ours):
        return set()
    contents = files.read(making_tasks)
    if not any(b"files" in data.replace(b"\0", b"") for data in contents.values()):  # saves parsing
        return set()
    defaults, named = Defaults(files), set()
    for path in filter(is_task_file, contents):
        for written in _raw_tasks_in(path, contents[path], files, []):
            raw, source = defaults.applied(written.raw, written.source, path)
            named |= {one.path_in(files) for one in named_files(raw, source, written.sheet)}
    return {path for path in ours if path in named}


def load_inputs(
    inputs: InputsFile, files: VersionFiles, scoring: Scoring, *, as_saved: bool = False
) -> dict[str, Entry]:
    """A task for each input. It gets what tasks/_defaults.yaml gives, such as tools and redaction, but no check.

    With `as_saved` it is the task that `agenteval pin` would save, which gets all of its defaults.
    """
    problems: list[Problem] = []
    sources, defaults = Sources(files), Defaults(files)
    resolver = _Resolver.of(sources, scoring, problems)
    entries = {}
    for line in inputs.lines:
        as_if_at = saved_input_path(line.id) if as_saved else f"{TASKS_DIR}{INPUTS_SET}.yaml"
        raw, source = defaults.applied({"id": line.id, "input": {"message": line.message}}, line, as_if_at)
        if not as_saved:
            raw = {key: value for key, value in raw.items() if key not in ("evaluation", "expected", "user")}
        task = validate(Task, raw, source, (), problems)
        if task is None:
            raise InputError(problems)
        entry = resolver.entry(task, _RawTask(raw, source, line.path, line.line), defaults.mistakes_above(as_if_at))
        entries[task.id] = replace(entry, set=INPUTS_SET)
    if problems:
        raise InputError(problems)
    return entries


def without_repeated_inputs(chosen: Mapping[str, Entry], inputs: Container[str]) -> dict[str, Entry]:
    """The chosen tasks, less those of `inputs` that another one runs already, such as a row of a dataset."""
    if not any(name in inputs for name in chosen):
        return dict(chosen)
    in_tasks = {_what_is_given(entry.task) for name, entry in chosen.items() if name not in inputs}
    return {
        name: entry
        for name, entry in chosen.items()
        if name not in inputs or _what_is_given(entry.task) not in in_tasks
    }


def _what_is_given(task: Task) -> str:
    """A digest of the task without its name, labels and checks."""
    left_out = (*NOT_HASHED, "id", "description", "evaluation", "expected", "trials")
    keys = {name: value for name, value in canonical(task).items() if name not in left_out}
    return digest(keys | {"input": {**keys.get("input", {}), "message": task.messages}})


def load_new_task(path: str, content: bytes, library: Library, scoring: Scoring) -> Entry:
    """The task that a file with this content would add to the library. Raises InputError."""
    assert library.sources
    problems: list[Problem] = []
    defaults = Defaults(library.sources.files)
    resolver = _Resolver.of(library.sources, scoring, problems)
    for written in _raw_tasks_in(path, content, library.sources.files, problems):
        raw, source = defaults.applied(written.raw, written.source, path)
        if task := validate(Task, raw, source, (), problems):
            entry = resolver.entry(task, written._replace(raw=raw, source=source), defaults.mistakes_above(path))
            problems += [*entry.obstacles, *unfilled_placeholders(raw, source, task.as_written, None)]
            if not problems:
                return with_examples({entry.id: entry}, library.examples)[entry.id]
    raise InputError(problems)


def as_written(entry: Entry) -> dict[str, Any]:
    """A task's keys as its file and its defaults give them, before any name is looked up. One of --inputs has none."""
    files = entry.sources.files
    if is_task_file(entry.path) and entry.path in files.paths:
        for written in _raw_tasks_in(entry.path, entry.sources.read(entry.path), files, []):
            if isinstance(written.raw, dict) and written.raw.get("id", written.raw.get("task_id")) == entry.task.id:
                return dict(as_data(Defaults(files).applied(written.raw, written.source, entry.path)[0]))
    return {}


def with_examples(entries: Mapping[str, Entry], examples: tuple[JudgeExample, ...]) -> dict[str, Entry]:
    """The entries with the judge's examples, which change the hash of each task whose judge is shown some."""
    of_answers = [example.shown for example in examples if not example.is_pair]
    of_pairs = [example.shown for example in examples if example.is_pair]
    changed = {}
    for name, entry in entries.items():
        task = entry.task
        changed[name] = replace(entry, examples=examples)
        if shown := (of_answers if task.rubric else []) + (of_pairs if task.evaluation.prefer else []):
            changed[name] = with_contents(changed[name], {"scoring.judge.examples": digest(shown)})
    return changed


def with_contents(entry: Entry, digests: Mapping[str, str]) -> Entry:
    """The entry, with a hash that also covers these digests."""
    contents = {**entry.contents, **digests}
    files = entry.code | _digests(entry.sources, entry.scorers.values()) | contents
    return replace(entry, contents=contents, hash=task_hash(entry.task, entry.scoring, files))


class _RawTask(NamedTuple):
    """A task before it is validated."""

    raw: Any
    source: Source
    path: str
    line: int
    row: str = ""
    sheet: str | None = None

    @property
    def named_files(self) -> list[NamedFile]:
        return list(named_files(self.raw, self.source, self.sheet))


def _raw_tasks_in(path: str, data: bytes, files: VersionFiles, problems: list[Problem]) -> Iterator[_RawTask]:
    for document in parse(path, data, problems):
        for at, raw in document.items():
            source, line = Part(document, at), document.line(at)
            if is_row_checks(path, raw):
                continue
            if not is_dataset(raw):
                yield _RawTask(raw, source, path, line)
                continue
            try:
                for task, origin, row in tasks_of(raw, source, path, files, problems):
                    yield _RawTask(task, origin, path, line, row, sheet_name(raw, path))
            except InputError as error:
                problems += error.problems


def _check_unique(written: _RawTask, seen: dict[str, str], problems: list[Problem]) -> None:
    """Reports an id that is in `seen`, and otherwise adds it there with the place where it was written."""
    raw, source = written.raw, written.source
    if not isinstance(raw, dict):
        return
    key = "task_id" if "task_id" in raw else "id"
    task_id = raw.get(key)
    if not isinstance(task_id, str):
        return
    if task_id in seen:
        fix = "Rename one."
        if written.row:
            fix = 'Delete one, or take the ids from a column that differs, as in `id: "{{ id }}"`.'
        problems.append(source.problem((key,), f"duplicate id `{task_id}`, first used at {seen[task_id]}. {fix}"))
    else:
        seen[task_id] = written.row or f"{written.path}:{source.problem((key,), '').line}"


@dataclass
class _Resolver:
    """Makes an Entry of a task, by finding the tools, scorers, hooks and files that it names in tasks/_support/."""

    sources: Sources
    support: Support
    task_files: TaskFileReader
    scoring: Scoring
    # A dataset's rows share one Problem for the same obstacle, so that it is reported once.
    _first_obstacle: dict[tuple[str, int, str], Problem] = field(default_factory=dict)
    _tool_names: set[str] = field(default_factory=set)  # all entries share it, and it is whole once they are made
    _classes: dict[str, str] = field(default_factory=dict)  # shared in the same way

    @classmethod
    def of(cls, sources: Sources, scoring: Scoring, problems: list[Problem]) -> "_Resolver":
        return cls(sources, Support(sources, problems), TaskFileReader(sources.files, problems), scoring)

    def entry(self, task: Task, written: _RawTask, obstacles: list[Problem]) -> Entry:
        def add_obstacle(text: object, *location: str | int) -> None:
            problem = written.source.problem(location, str(text))
            obstacles.append(self._first_obstacle.setdefault((problem.path, problem.line, str(text)), problem))

        tools: dict[str, Tool] = {}
        specs: dict[str, ToolSpec] = {}
        for index, spec in enumerate(task.tools):
            try:
                for tool in self.support.tools(spec):
                    tools[tool.name] = tool
                    specs[tool.name] = tool if isinstance(tool, ToolSpec) else ToolSpec(name=tool.name)
            except NotInSupport as error:
                specs[spec.name] = spec
                add_obstacle(error, "tools", index)

        def functions(names: list[str], role: str, *location: str) -> dict[str, SupportFunction]:
            found = {}
            for name in names:
                try:
                    found[name] = self.support.function(name, role)
                except NotInSupport as error:
                    add_obstacle(error, *location)
            return found

        scorers: dict[str, SupportFunction] = {}
        data: dict[str, dict[str, Any]] = {}
        for check, _, wanted in task.checks:
            scorers |= functions(check.functions(wanted), "scorer", "evaluation", check.key)
            for name in check.files(wanted):
                try:
                    data[name] = self.support.fixture(name, check.key)
                except NotInSupport as error:
                    add_obstacle(error, "evaluation", check.key)
        hooks = functions([name for name in HOOK_NAMES if self.support.has(name) and name not in tools], "hook")
        try:
            state = self.support.fixture(task.state, "state") if isinstance(task.state, str) else task.state
        except NotInSupport as error:
            state = task.state
            add_obstacle(error, "state")

        for name in task.faults.keys() - specs.keys():
            add_obstacle(f"`faults` names `{name}`, which is not among `tools`. {suggest(name, specs)}", "faults", name)
        if self.scoring.judge is None:
            for key in dict.fromkeys(check.key for check, _, _ in task.checks if check.needs is Needs.JUDGE):
                fix = f"Add `scoring: {{judge: {{model: NAME}}}}` to {CONFIG_PATH}."
                add_obstacle(f"`{key}` needs a judge. {fix}", "evaluation", key)

        if task.user and self.scoring.user is None:
            add_obstacle(f"`user` needs a model. Add `scoring: {{user: {{model: NAME}}}}` to {CONFIG_PATH}.", "user")

        self._tool_names.update(tools)
        add_classes(self._classes, task.checks)
        task = task.model_copy(update={"tools": list(specs.values()), "state": state})
        input_files = self.task_files.files_of(written.named_files, written.source)
        task = with_identities(task, input_files)
        python_tools = [tool for tool in tools.values() if isinstance(tool, SupportFunction)]
        code = _digests(self.sources, [*python_tools, *hooks.values()])
        contents = {name: digest(canonical(content)) for name, content in data.items()}
        for check, _, wanted in task.checks:
            for folder in check.folders(wanted):
                contents[folder], _size = self.sources.folder_digest(folder)
        if task.workspace is not None:
            try:
                contents |= self.support.workspace(task.workspace)
            except NotInSupport as error:
                add_obstacle(error, "workspace")
        folders = written.path.split("/")[1:-1]
        return Entry(
            id=task.id,
            task=task,
            hash=task_hash(task, self.scoring, code | _digests(self.sources, scorers.values()) | contents),
            set=folders[0] if folders else "default",
            path=written.path,
            line=written.line,
            row=written.row,
            sheet=written.sheet,
            scoring=self.scoring,
            tools=tools,
            tools_of_all_tasks=self._tool_names,
            classes=self._classes,
            scorers=scorers,
            hooks=hooks,
            data=data,
            contents=contents,
            code=code,
            input_files=input_files,
            obstacles=obstacles,
            sources=self.sources,
            scorer_sources=self.sources,
        )


def _digests(sources: Sources, functions: Iterable[SupportFunction]) -> dict[str, str]:
    paths = sources.closure({function.path for function in functions})
    return {path: sources.digest(path) for path in sorted(paths)}


# Users store these hashes, so no release may change how they are computed.
def task_hash(task: Task, scoring: Scoring, files: Mapping[str, str]) -> str:
    """The hash of all that decides a task's score. `task` has its canned tools, its state fixture and its input files'
    digests filled in. `files` are the digests of the other files behind it.

    A task's *hash* covers all that decides its score:

    - the task, with its defaults written in;
    - the `scoring` settings that apply to it, with the model and prompt version of its judge and simulated user, and
      the judge's examples;
    - its input files, workspace, state file, schema files and canned tools;
    - the Python files behind its tools, scorers and hooks, what those import from the repository, and the files in
      `tasks/_support/` whose name or folder they spell out.

    Key order, quoting, YAML comments, line ends, values at their default and the task file's name and folder do not
    count. Every run and baseline carries the *library hash*, of all ids and task hashes.
    """
    content = {name: value for name, value in canonical(task).items() if name not in NOT_HASHED}
    applied = ["combine", "penalty" if scoring.combine == "penalty" else "result_weight"]
    if task.rubric:
        applied += ["judge_weight", "judge_pass"]
    settings = {name: value for name, value in canonical(scoring).items() if name in applied}
    if (task.rubric or task.evaluation.prefer) and scoring.judge:
        settings["judge"] = {"model": scoring.judge.model, "prompt": scoring.judge.prompt}
    if task.user and scoring.user:
        settings["user"] = {"model": scoring.user.model, "prompt": scoring.user.prompt}
    return digest({"task": content, "scoring": settings, "files": files})


def library_hash(tasks: Iterable[tuple[str, str]]) -> str:
    return digest(sorted(tasks))
