"""A version's task files into a library, with a hash for each task and for the whole."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from agenteval.checks.check import Needs
from agenteval.config import CONFIG_PATH, Scoring
from agenteval.documents.parse import Part, Source, parse
from agenteval.documents.schema import canonical, validate
from agenteval.errors import InputError, Problem, suggest
from agenteval.jsondata import digest
from agenteval.library.datasets import is_dataset, tasks_of
from agenteval.library.defaults import Defaults
from agenteval.library.sources import Files, Sources, is_task_file
from agenteval.library.support import HOOK_NAMES, Function, NotInSupport, Support, Tool
from agenteval.library.task import Task, ToolSpec

LABEL_FIELDS = ("title", "tags", "difficulty", "capability", "strata", "known_failure")


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A task, with everything else that decides its score."""

    id: str
    task: Task
    hash: str
    set: str
    path: str
    line: int
    row: str = ""  # of a dataset, in words
    scoring: Scoring
    tools: dict[str, Tool]
    scorers: dict[str, Function]
    hooks: dict[str, Function]
    data: dict[str, dict[str, Any]]  # the files that its checks read
    contents: dict[str, str]  # digests of those, and of its workspace
    code: dict[str, str]  # digests of the files behind its tools and hooks
    obstacles: list[Problem]  # why it cannot run yet
    sources: Sources = field(repr=False)  # where its tools and hooks run
    scorer_sources: Sources = field(repr=False)
    # Where a version runs another's tools: its own tools of those names, and what to run if the code does not fit.
    described_by: tuple[Sources, dict[str, Function]] | None = field(default=None, repr=False)
    fallbacks: tuple["Entry", ...] = field(default=(), repr=False)

    @property
    def files(self) -> Files:
        """The version whose scorers apply."""
        return self.scorer_sources.files

    @property
    def tags(self) -> list[str]:
        return self.task.tags

    @property
    def difficulty(self) -> str:
        return self.task.difficulty


@dataclass(frozen=True)
class Library:
    entries: dict[str, Entry]
    empty_files: tuple[str, ...] = ()
    tools: dict[str, tuple[Tool, str]] = field(default_factory=dict)  # those in tasks/_support/, each with its file
    sources: Sources | None = None
    unread_defaults: tuple[str, ...] = ()

    @cached_property
    def hash(self) -> str:
        return library_hash((entry.id, entry.hash) for entry in self.entries.values())


def load_library(files: Files, scoring: Scoring) -> Library:
    problems: list[Problem] = []
    sources = Sources(files)
    resolver = _Resolver(sources, Support(sources, problems), scoring)
    entries: dict[str, Entry] = {}
    first_seen: dict[str, str] = {}
    contents = files.read(sorted(filter(is_task_file, files.paths)))
    defaults = Defaults(files)
    for path, data in contents.items():
        unusable, before = defaults.mistakes_above(path), len(problems)
        for written in _written_in(path, data, files, problems):
            _check_unique(written, first_seen, problems)
            raw, source = defaults.applied(written.raw, written.source, path)
            if task := validate(Task, raw, source, (), problems):
                entries[task.id] = resolver.entry(task, written._replace(source=source), list(unusable))
        if len(problems) > before:  # those defaults may be what the tasks lack
            problems += unusable
    if problems:
        raise InputError(problems)
    empty_files = tuple(sorted(contents.keys() - {entry.path for entry in entries.values()}))
    offered = resolver.support.offered
    return Library(dict(sorted(entries.items())), empty_files, offered, sources, tuple(defaults.unused))


class _Written(NamedTuple):
    """A task before it is validated."""

    raw: Any
    source: Source
    path: str
    line: int
    row: str = ""


def _written_in(path: str, data: bytes, files: Files, problems: list[Problem]) -> Iterator[_Written]:
    for document in parse(path, data, problems):
        for at, raw in document.items():
            source, line = Part(document, at), document.line(at)
            if not is_dataset(raw):
                yield _Written(raw, source, path, line)
                continue
            try:
                for task, origin, row in tasks_of(raw, source, path, files, problems):
                    yield _Written(task, origin, path, line, row)
            except InputError as error:
                problems += error.problems


def _check_unique(written: _Written, seen: dict[str, str], problems: list[Problem]) -> None:
    raw, source = written.raw, written.source
    key = "task_id" if isinstance(raw, dict) and "task_id" in raw else "id"
    if isinstance(raw, dict) and isinstance(task_id := raw.get(key), str):
        if task_id in seen:
            fix = "Rename one."
            if written.row:
                fix = 'Delete one, or take the ids from a column that differs, as in `id: "{{ id }}"`.'
            problems.append(source.problem((key,), f"duplicate id `{task_id}`, first used at {seen[task_id]}. {fix}"))
        seen.setdefault(task_id, written.row or f"{written.path}:{source.problem((key,), '').line}")


@dataclass
class _Resolver:
    sources: Sources
    support: Support
    scoring: Scoring
    # A dataset's rows share an obstacle, so that it is told once.
    _first_obstacle: dict[tuple[str, int, str], Problem] = field(default_factory=dict)

    def entry(self, task: Task, written: _Written, obstacles: list[Problem]) -> Entry:
        def blocked(text: object, *location: str | int) -> None:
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
                blocked(error, "tools", index)

        def functions(names: list[str], role: str, *location: str) -> dict[str, Function]:
            found = {}
            for name in names:
                try:
                    found[name] = self.support.function(name, role)
                except NotInSupport as error:
                    blocked(error, *location)
            return found

        scorers: dict[str, Function] = {}
        data: dict[str, dict[str, Any]] = {}
        for check, _, wanted in task.checks:
            scorers |= functions(check.functions(wanted), "scorer", "evaluation", check.key)
            for name in check.files(wanted):
                try:
                    data[name] = self.support.fixture(name, check.key)
                except NotInSupport as error:
                    blocked(error, "evaluation", check.key)
        hooks = functions([name for name in HOOK_NAMES if self.support.has(name) and name not in tools], "hook")
        try:
            state = self.support.fixture(task.state, "state") if isinstance(task.state, str) else task.state
        except NotInSupport as error:
            state = task.state
            blocked(error, "state")

        for name in task.faults.keys() - specs.keys():
            blocked(f"`faults` names `{name}`, which is not among `tools`. {suggest(name, specs)}", "faults", name)
        if self.scoring.judge is None:
            for key in dict.fromkeys(check.key for check, _, _ in task.checks if check.needs is Needs.JUDGE):
                fix = f"Add `scoring: {{judge: {{model: NAME}}}}` to {CONFIG_PATH}."
                blocked(f"`{key}` needs a judge. {fix}", "evaluation", key)

        if task.user and self.scoring.user is None:
            blocked(f"`user` needs a model. Add `scoring: {{user: {{model: NAME}}}}` to {CONFIG_PATH}.", "user")

        task = task.model_copy(update={"tools": list(specs.values()), "state": state})
        code = self._digests([*(tool for tool in tools.values() if isinstance(tool, Function)), *hooks.values()])
        contents = {name: digest(canonical(content)) for name, content in data.items()}
        for folder in (folder for check, _, wanted in task.checks for folder in check.folders(wanted)):
            contents[folder], _ = self.sources.folder_digest(folder)
        if task.workspace is not None:
            try:
                contents |= self.support.workspace(task.workspace)
            except NotInSupport as error:
                blocked(error, "workspace")
        folders = written.path.split("/")[1:-1]
        return Entry(
            id=task.id,
            task=task,
            hash=task_hash(task, self.scoring, code | self._digests(list(scorers.values())) | contents),
            set=folders[0] if folders else "default",
            path=written.path,
            line=written.line,
            row=written.row,
            scoring=self.scoring,
            tools=tools,
            scorers=scorers,
            hooks=hooks,
            data=data,
            contents=contents,
            code=code,
            obstacles=obstacles,
            sources=self.sources,
            scorer_sources=self.sources,
        )

    def _digests(self, functions: list[Function]) -> dict[str, str]:
        paths = self.sources.closure({function.path for function in functions})
        return {path: self.sources.digest(path) for path in sorted(paths)}


# Users store these hashes, so no release may change how they are computed.
def task_hash(task: Task, scoring: Scoring, files: Mapping[str, str]) -> str:
    """`task` has its canned tools and state fixture filled in; `files` are the digests of the code behind it."""
    content = {name: value for name, value in canonical(task).items() if name not in LABEL_FIELDS}
    applied = ["combine", "penalty" if scoring.combine == "penalty" else "result_weight"]
    if task.rubric:
        applied += ["judge_weight", "judge_pass"]
    settings = {name: value for name, value in canonical(scoring).items() if name in applied}
    if task.rubric and scoring.judge:
        settings["judge"] = {"model": scoring.judge.model, "prompt": scoring.judge.prompt}
    if task.user and scoring.user:
        settings["user"] = {"model": scoring.user.model, "prompt": scoring.user.prompt}
    return digest({"task": content, "scoring": settings, "files": files})


def library_hash(tasks: Iterable[tuple[str, str]]) -> str:
    return digest(sorted(tasks))
