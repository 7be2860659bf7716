"""The user's project: its repository, and the config and tasks of each of its versions."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from agenteval.core.errors import AgentevalError, InputError, Problem
from agenteval.core.results.reports import Stamp
from agenteval.suite.checks.registry import SCORING_VERSION
from agenteval.suite.config.file import CONFIG_PATH, Config, parse_config
from agenteval.suite.config.scoring import Scoring
from agenteval.suite.documents.sheets import is_text_file
from agenteval.suite.library.inputs import INPUTS_SET, InputsFile
from agenteval.suite.library.loading import Entry, Library, load_inputs, load_library, with_examples
from agenteval.suite.library.selection import Selection
from agenteval.suite.library.sources import TASKS_DIR, is_defaults_file, is_task_file
from agenteval.suite.library.unread import ignored_by_git
from agenteval.versions.judge_examples import read_examples
from agenteval.versions.repo.git import Repo
from agenteval.versions.repo.revisions import WORKING_TREE, Revision, Revisions
from agenteval.versions.repo.snapshot import ignored_files
from agenteval.versions.repo.tree import Tree
from agenteval.versions.store.mark_sheets import is_review_sheet
from agenteval.versions.version import Version


class Project:
    """The project that holds a folder. Commands read every version's config and tasks through it."""

    def __init__(
        self, start: str | os.PathLike[str] = ".", reports: Sequence[Path] = (), inputs: Path | None = None
    ) -> None:
        """`reports` are the files that the command will write, and `inputs` is the file of --inputs.

        They are left out of the working tree's version, or each edit to them would invalidate the cached trials.
        """
        self.repo = Repo.discover(start)
        self.root = self.repo.project
        self.inputs = InputsFile.read(inputs) if inputs else None
        may_be_dataset = inputs and is_text_file(inputs.name) and inputs.resolve().is_relative_to(self.root / TASKS_DIR)
        not_the_agents = [*reports, inputs] if inputs and not may_be_dataset else reports
        self._private_files = [*self._env_files(), *map(Path.resolve, not_the_agents)]
        self.revisions = Revisions(self.repo, self._is_left_out)
        self._read: dict[Tree, tuple[Config | None, Library]] = {}

    def config_on_disk(self) -> Config | None:
        path = self.root / CONFIG_PATH
        return parse_config(path.read_bytes()) if path.exists() else None

    def _env_files(self) -> list[Path]:
        with suppress(InputError):  # reported later, together with the tasks' mistakes
            config = self.config_on_disk()
            if config and config.agent.env_file:
                return [(self.root / config.agent.env_file).resolve()]
        return []

    def _is_left_out(self, untracked: Path) -> bool:
        return untracked in self._private_files or (is_review_sheet(untracked) and not self._tasks_use(untracked))

    def _tasks_use(self, sheet: Path) -> bool:
        """A sheet of marks can also hold the judge's examples, or the rows of a dataset."""
        with suppress(InputError):  # reported later, together with the tasks' mistakes
            config = self.config_on_disk()
            judge = config.scoring.judge if config else None
            if judge and judge.examples and (self.root / judge.examples).resolve() == sheet.resolve():
                return True
        return sheet.is_relative_to(self.root / TASKS_DIR)

    def read(self, tree: Tree, ref: str, fallback_config: Config | None = None) -> tuple[Config | None, Library]:
        """A version's own config, if it has one, and its tasks. Raises InputError with the mistakes of both.

        Without a config of its own, its tasks are hashed with the `scoring` of `fallback_config`.
        """
        if tree not in self._read:
            problems = _linked_task_folders(tree)
            config = None
            try:
                config = self._config(tree)
            except InputError as error:
                problems += error.problems
            scored_by = config or fallback_config
            try:
                self._read[tree] = config, _library(tree, scored_by, is_own=config is not None)
            except InputError as error:
                problems += error.problems
            if problems:
                self._read.pop(tree, None)
                raise InputError(problems, "" if ref == WORKING_TREE else ref)
        return self._read[tree]

    def _config(self, tree: Tree) -> Config | None:
        data = tree.read_if_present(CONFIG_PATH)
        return None if data is None else parse_config(data)

    def require_whole(self, library: Library, revision: Revision | None) -> None:
        """Raises InputError if a check has an unfilled placeholder, or a file of tasks is left out.

        With no `revision`, the library is the working tree's.
        """
        committed = revision if revision and revision.ref != WORKING_TREE else None
        if problems := [*library.gaps, *self._ignored_task_files(committed)]:
            raise InputError(problems, committed.ref if committed else "")

    def _ignored_task_files(self, committed: Revision | None) -> Iterator[Problem]:
        """The files on disk say nothing about any commit but the one that is checked out."""
        paths = [path for path in ignored_files(self.repo, TASKS_DIR) if is_task_file(path) or is_defaults_file(path)]
        if paths and (committed is None or committed.commit == self.repo.text("rev-parse", "HEAD")):
            for path in paths:
                if (self.root / path).is_file():
                    yield from ignored_by_git(path, (self.root / path).read_bytes())

    def library(self, version: Version) -> Library:
        return self.read(version.revision.tree, version.revision.ref, version.config)[1]

    def input_tasks(self, version: Version, *, as_saved: bool = False) -> dict[str, Entry]:
        """The tasks that --inputs adds. They are in no library, so they change no hash, note or baseline.

        An input that `agenteval pin` has made a task of is left out, so that it runs with its checks.
        """
        if self.inputs is None:
            return {}
        scoring = version.config.scoring
        entries = load_inputs(self.inputs, version.revision.tree, scoring, as_saved=as_saved)
        if library := self.readable_library(version):
            entries = {name: entry for name, entry in entries.items() if name not in library.entries}
        if scoring.judge and scoring.judge.examples:
            return with_examples(entries, self.library(version).examples)
        return entries

    def task_for_message(self, version: Version, message: str) -> Entry:
        """The task of `run --message`. It has no check, unless `agenteval pin` has made a task of this input."""
        [entry] = load_inputs(InputsFile.of_message(message), version.revision.tree, version.config.scoring).values()
        return self.library(version).entries.get(entry.id, entry)

    def ignoring_inputs(self, base: Version, head: Version) -> Version:
        """Base, with the file of --inputs among its ignored files if git tracks it and the sides differ in it."""
        if self.inputs is None:
            return base
        path = Path(os.path.relpath(self.inputs.path.resolve(), self.root)).as_posix()
        if base.revision.tree.stamp(path) == head.revision.tree.stamp(path):
            return base
        return replace(base, ignore=(*base.ignore, glob.escape(path)))

    def readable_library(self, version: Version) -> Library | None:
        try:
            return self.library(version)
        except InputError:
            return None

    def tasks_for_gating(self, base: Version) -> str:
        """The `--tasks-from` of the hook and the pull request's comment.

        They run both sides' tasks. If base's do not load, only head's run, so that the change that fixes them can pass.
        """
        return "head" if self.readable_library(base) is None else "both"

    def version(self, revision: Revision, fallback_config: Config | None = None) -> Version:
        """A revision with its config, or with `fallback_config` if it has none of its own."""
        try:
            own = self._config(revision.tree)
        except InputError:
            own, _ = self.read(revision.tree, revision.ref)  # raises again, with the tasks' mistakes too
        config = own or fallback_config
        if config is None:
            if revision.ref != WORKING_TREE and (self.root / CONFIG_PATH).exists():
                fix = "Commit it, or use the working tree: `agenteval run`, `agenteval diff main`."
                raise AgentevalError(f"{revision.ref} has no {CONFIG_PATH}. {fix}")
            raise AgentevalError(
                f"There is no {CONFIG_PATH} in this repository, or git ignores it. Run `agenteval init`."
            )
        return Version(revision, config, tuple(config.agent.ignore), has_own_config=own is not None)


def _library(tree: Tree, config: Config | None, *, is_own: bool) -> Library:
    """The tasks of a tree. If it runs under another version's config, it may lack that version's examples."""
    scoring = config.scoring if config else Scoring()
    library = load_library(tree, scoring)
    if config and not config.agent.workspace_files:
        library = replace(library, gaps=(*library.gaps, *_checks_without_a_workspace(library)))
    path = scoring.judge.examples if scoring.judge else None
    if not path or not (is_own or os.path.normpath(path) in tree.paths):
        return library
    examples = read_examples(tree, path, library)
    return replace(library, entries=with_examples(library.entries, examples), examples=examples)


def _checks_without_a_workspace(library: Library) -> Iterator[Problem]:
    for entry in library.entries.values():
        if entry.task.checks_a_workspace and entry.task.workspace is None:
            text = "`files` and `run` need a `workspace` in the task, or agent.workspace_files in the config."
            yield Problem(entry.path, entry.line, text)


def _linked_task_folders(tree: Tree) -> list[Problem]:
    folders = [path for path in (*tree.links, *tree.submodules) if f"{path}/".startswith(TASKS_DIR)]
    text = "tasks behind a linked folder or a submodule are not read. Commit the files themselves."
    return [Problem(path, 1, text) for path in folders if "." not in path and "/_" not in path]


def with_default_sets(selection: Selection, config: Config, *, has_inputs: bool = False) -> Selection:
    """The selection with the config's `run.sets` and any --inputs, unless it names sets or tasks itself."""
    if selection.sets or selection.ids or not config.run.sets:
        return selection
    return replace(selection, sets=[*config.run.sets, INPUTS_SET] if has_inputs else config.run.sets)


def stamp(version: Version, library: Library, model: str | None) -> Stamp:
    """What identifies the code, tasks and scoring rules behind a result."""
    revision = version.revision
    return Stamp(
        ref=revision.ref,
        commit=revision.commit,
        dirty=revision.dirty,
        fingerprint=version.fingerprint,
        library_hash=library.hash,
        scoring_version=SCORING_VERSION,
        model=model,
    )
