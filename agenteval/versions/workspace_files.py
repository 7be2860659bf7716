"""Works out which of a version's files `agent.workspace_files` copies into a workspace, and where each one goes."""

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from agenteval.versions.repo.tree import Tree

# The agent must not find the expected answers in its workspace. The last stands for .gitignore, .github/ and so on.
_NOT_PART_OF_THE_TOP = ("tasks/", "baselines/", ".agenteval/", ".git")
_MOST_LINKS_IN_A_ROW = 40  # as Linux allows
_MOST_FILES = 50_000


@dataclass
class WorkspaceFiles:
    """The files that one version puts into each workspace."""

    sources: dict[str, str] = field(default_factory=dict)  # the project's file, by its path in the workspace
    absent: list[str] = field(default_factory=list)  # the entries for which git has no file
    refusal: str | None = None  # why they cannot be copied


class _Refused(Exception):
    """A link or a destination that cannot be used."""


def find_workspace_files(tree: Tree, entries: Iterable[tuple[str, str]]) -> WorkspaceFiles:
    """Each entry is a file or folder, and its destination. A destination that ends in a slash is a folder."""
    found, walker = WorkspaceFiles(), _Walker(tree)
    try:
        for named, destination in entries:
            files = list(walker.files_at(named))
            if not files:
                found.absent.append(named)
            for inner, source in files:
                is_file_into_folder = not inner and destination.endswith("/")
                name = posixpath.basename(named) if is_file_into_folder else inner
                path = posixpath.normpath(posixpath.join(destination, name))
                other = found.sources.setdefault(path, source)
                if tree.stamp(other) != tree.stamp(source):
                    raise _Refused(f"both {other} and {source} would be copied to {path}. Leave one out.")
        _require_no_file_as_folder(found.sources)
    except _Refused as error:
        return WorkspaceFiles(refusal=f"agent.workspace_files: {error}")
    return found


def _folders_above(path: str) -> Iterator[str]:
    while path := posixpath.dirname(path):
        yield path


def _require_no_file_as_folder(sources: dict[str, str]) -> None:
    for path in sources:
        for folder in _folders_above(path):
            if folder in sources:
                raise _Refused(f"{sources[folder]} would be copied to {folder}, which is a folder. Write {folder}/.")


class _Walker:
    """Follows links within one git tree. Its own paths start at the repository's top, which is the empty path."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._count = 0

    @cached_property
    def _files(self) -> dict[str, str]:
        """Each file's path from the project's folder."""
        return {self._tree.repo.from_top(path): path for path in self._tree.paths}

    @cached_property
    def _folders(self) -> set[str]:
        return {""} | {folder for path in self._files for folder in _folders_above(path)}

    @cached_property
    def _targets(self) -> dict[str, str]:
        links = self._tree.read_with_modes(self._tree.links)
        return {self._tree.repo.from_top(path): data.decode(errors="replace") for path, (_, data) in links.items()}

    def files_at(self, named: str) -> Iterator[tuple[str, str]]:
        """The path below `named` of each file there, with the project's file that has its content."""
        start = self._resolve(self._tree.repo.prefix.rstrip("/"), named, ())
        if start is not None:
            yield from self._walk(start, (), _NOT_PART_OF_THE_TOP if named == "." else ())

    def _walk(self, path: str, links: tuple[str, ...], left_out: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
        """`links` are those that were followed to get to this file or folder."""
        if path in self._files:
            self._count += 1
            if self._count > _MOST_FILES:
                raise _Refused(f"it names over {_MOST_FILES:,} files. Name fewer folders.")
            yield "", self._files[path]
            return
        prefix = f"{path}/" if path else ""
        for file in self._files:
            inner = file.removeprefix(prefix)
            if not file.startswith(prefix) or inner.startswith(left_out):
                continue
            target = self._follow(file, ()) if file in self._targets else file
            if file in links:
                raise self._broken(file, "loops")
            for below, source in self._walk(target, (*links, file)):
                yield posixpath.normpath(posixpath.join(inner, below)), source

    def _resolve(self, folder: str, path: str, links: tuple[str, ...]) -> str | None:
        """Where the path leads from the folder, or None if git has nothing there. `links` are being followed."""
        for part in path.split("/"):
            if part == "..":
                if not folder:
                    raise self._broken(links[-1], "leaves the repository")
                folder = posixpath.dirname(folder)
            elif part not in ("", "."):
                folder = posixpath.join(folder, part)
                if folder in self._targets:
                    folder = self._follow(folder, links)
                elif folder not in self._files and folder not in self._folders:
                    return None
        return folder

    def _follow(self, link: str, links: tuple[str, ...]) -> str:
        if link in links or len(links) > _MOST_LINKS_IN_A_ROW:
            raise self._broken(link, "loops")
        if posixpath.isabs(self._targets[link]):
            raise self._broken(link, "leaves the repository")
        target = self._resolve(posixpath.dirname(link), self._targets[link], (*links, link))
        if target is None:
            raise self._broken(link, "leads to nothing that git has")
        return target

    def _broken(self, link: str, how: str) -> _Refused:
        fix = "Make it a relative link to a file or folder in git, or commit a copy in its place."
        return _Refused(f"the link {self._files[link]} -> {self._targets[link]} {how}. {fix}")
