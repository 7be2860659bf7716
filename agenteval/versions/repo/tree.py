"""The files of one version, read from git's objects."""

import fnmatch
import io
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

from agenteval.core.errors import AgentevalError
from agenteval.core.jsondata import digest
from agenteval.suite.library.datasets import sheets_in
from agenteval.suite.library.loading import input_files_in
from agenteval.suite.library.sources import SUPPORT_DIR, WORKSPACES_DIR, is_defaults_file, is_task_file
from agenteval.versions.repo.git import GitError, Repo, split_paths

_LINK, _SUBMODULE = "120000", "160000"
_OUR_FILES = (
    "baselines/*.json",
    ".agenteval/reviews.jsonl",
    ".agenteval/.gitattributes",
    ".agenteval/runs",
    SUPPORT_DIR,
)
_LOCKS_OF_OPEN_SHEETS = ("tasks/*~$*.xlsx", "tasks/*.~lock.*#")  # Excel's and LibreOffice's
_DEPENDENCY_FILE = re.compile(
    r"(^|/)(.*\.lock|.*-lock\.(json|yaml)|pyproject\.toml|setup\.(py|cfg)|package\.json|go\.(mod|sum)"
    r"|npm-shrinkwrap\.json|bun\.lockb|Pipfile|\.python-version|environment\.ya?ml|pylock[^/]*\.toml"
    r"|([^/]*[-_.])?(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]*\.(txt|in))$"
)
_INCLUDED_FILE = re.compile(r"^[\s\ufeff]*(?:-r|-c|--requirement|--constraint)[ =]*(\S+)", re.MULTILINE)


class Tree:
    """A git tree, whose files are read on demand. Paths are relative to the project's folder."""

    def __init__(self, repo: Repo, tree_id: str, blobs: dict[str, bytes] | None = None) -> None:
        self.repo = repo
        self.id = tree_id
        self._blobs = {} if blobs is None else blobs  # those read so far, by object name

    @cached_property
    def _entries(self) -> dict[str, str]:
        """`mode type id` by path from the project's folder; in a monorepo, other folders start with `../`."""
        lines = split_paths(self.repo.run("ls-tree", "-r", "-z", self.id))
        entries = {path: entry for entry, _, path in (line.partition("\t") for line in lines)}
        prefix = self.repo.prefix
        if not prefix:
            return entries
        return {posixpath.relpath(f"/{path}", f"/{prefix}"): entry for path, entry in entries.items()}

    @property
    def paths(self) -> Collection[str]:
        return self._entries.keys()

    @cached_property
    def submodules(self) -> list[str]:
        return [path for path, entry in self._entries.items() if entry.startswith(_SUBMODULE)]

    @property
    def links(self) -> list[str]:
        return [path for path, entry in self._entries.items() if entry.startswith(_LINK)]

    def mentions(self, word: str) -> bool:
        """Whether a file outside the project's tasks and results has this whole word."""
        ours = [
            f":(exclude){self.repo.prefix}{folder}" for folder in ("tasks", "baselines", ".agenteval/reviews.jsonl")
        ]
        try:
            self.repo.run("grep", "--quiet", "-I", "--word-regexp", "--fixed-strings", "-e", word, self.id, "--", *ours)
        except GitError:  # git grep fails where it finds nothing
            return False
        return True

    def read(self, paths: Sequence[str]) -> dict[str, bytes]:
        """The contents of these files. Links are followed."""
        names = {}
        for path in paths:
            entry = self._entries[path]
            # git follows a link only if it is named by its path in the tree.
            names[path] = f"{self.id}:{self.repo.prefix}{path}" if entry.startswith(_LINK) else entry.rpartition(" ")[2]
        return self._read(names)

    def read_with_modes(self, paths: Sequence[str]) -> dict[str, tuple[str, bytes]]:
        contents = self._read({path: self._entries[path].rpartition(" ")[2] for path in paths})
        return {path: (self._entries[path].partition(" ")[0], content) for path, content in contents.items()}

    def _read(self, names: Mapping[str, str]) -> dict[str, bytes]:
        if unread := {path: name for path, name in names.items() if name not in self._blobs}:
            request = os.fsencode("".join(f"{name}\n" for name in unread.values()))
            output = io.BytesIO(self.repo.run("cat-file", "--batch", "--buffer", "--follow-symlinks", stdin=request))
            for path, name in unread.items():
                header = output.readline().split()
                if header[1] != b"blob":
                    raise AgentevalError(f"{path} does not lead to a file in this repository. Commit the file itself.")
                self._blobs[name] = output.read(int(header[2]))
                output.read(1)
        return {path: self._blobs[name] for path, name in names.items()}

    def read_if_present(self, path: str) -> bytes | None:
        return self.read([path])[path] if path in self._entries else None

    def fingerprint(self, ignore: Sequence[str]) -> str:
        """A digest of the files that can affect the agent. It stays the same after an amend or a squash."""
        left_out = LeftOut(ignore, self)
        return digest([f"{entry} {path}" for path, entry in self._entries.items() if path not in left_out])

    def changed_paths(self, other: "Tree") -> set[str]:
        return {path for path, _ in self._entries.items() ^ other._entries.items()}

    def with_files_of(self, other: "Tree", paths: Iterable[str]) -> "Tree":
        """This tree with the other's version of these paths. A path that the other lacks is removed."""
        differing = (path for path in paths if self.stamp(path) != other.stamp(path))
        entries = {self.repo.from_top(path): other.stamp(path) for path in differing}
        return Tree(self.repo, self.edited(entries), self._blobs) if entries else self

    def edited(self, entries: Mapping[str, str | None]) -> str:
        """The id of this tree with other entries, by path from the top. None removes one."""
        absent = f"0 {'0' * len(self.id)}"
        return self.repo.write_tree(self.id, {path: entry or absent for path, entry in entries.items()})

    def is_file(self, path: str) -> bool:
        """Whether the path is a regular file, and not a link or a submodule."""
        return self._entries.get(path, "").startswith("100")

    def stamp(self, path: str) -> str | None:
        """The path's `mode type id`, which changes whenever the file does. It is None if there is no such path."""
        return self._entries.get(path)

    @cached_property
    def support_files(self) -> dict[str, str]:
        return {path: entry for path, entry in self._entries.items() if path.startswith(SUPPORT_DIR)}

    @cached_property
    def sheets(self) -> set[str]:
        return sheets_in(self)

    @cached_property
    def input_files(self) -> set[str]:
        return input_files_in(self)

    @cached_property
    def dependency_files(self) -> dict[str, str]:
        found = [path for path in filter(_DEPENDENCY_FILE.search, self._entries) if not path.startswith(WORKSPACES_DIR)]
        for path in found:  # the list grows during the loop, since a requirements file can include others
            if path.endswith((".txt", ".in")):
                named = _INCLUDED_FILE.findall(os.fsdecode(self.read([path])[path]))
                included = (posixpath.normpath(posixpath.join(posixpath.dirname(path), name)) for name in named)
                found += [other for other in included if other in self._entries and other not in found]
        return {path: self._entries[path] for path in found}


class LeftOut:
    """The paths that a fingerprint does not cover: tasks with their sheets and files, ours, and `agent.ignore`."""

    def __init__(self, ignore: Sequence[str], *trees: Tree) -> None:
        self._of_tasks = {path for tree in trees for path in tree.sheets | tree.input_files}
        patterns = [
            posixpath.normpath(pattern.lstrip("/")) for pattern in (*_OUR_FILES, *_LOCKS_OF_OPEN_SHEETS, *ignore)
        ]
        patterns += [f"{pattern}/*" for pattern in patterns]  # a folder stands for everything in it
        self._pattern = re.compile("|".join(map(fnmatch.translate, patterns)))

    def __contains__(self, path: str) -> bool:
        makes_tasks = is_task_file(path) or is_defaults_file(path) or path in self._of_tasks
        return makes_tasks or self._pattern.match(path) is not None
