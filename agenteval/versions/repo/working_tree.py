"""A checkout is filled from git's objects, with the whole repository, its submodules and its LFS files.

Each side gets its own commit of a submodule, from the objects on this machine. A missing commit, an uncommitted edit in
a submodule, or an LFS pointer that the filter leaves, is refused by name. A submodule under `agent.ignore` is left out,
and for one under `agent.include` both sides get the working tree's.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agenteval.core.errors import AgentevalError
from agenteval.core.jsondata import digest
from agenteval.core.wording import first_few
from agenteval.versions.repo.git import GitError, run_git, split_paths

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_SUBMODULE = "160000"


@dataclass(frozen=True)
class Folder:
    """A folder that git treats as a working tree, with an index of its own so that the user's is not touched."""

    path: Path
    git_dir: Path
    index: Path
    original: Path  # the same folder in the user's working tree
    name: str = ""  # its path from the top of the outermost repository, with a closing slash
    object_store: Mapping[str, str] = field(default_factory=dict)  # as `Repo` gives it

    def git(self, *args: str) -> bytes:
        places = {"GIT_DIR": self.git_dir, "GIT_WORK_TREE": self.path, "GIT_INDEX_FILE": self.index}
        return run_git(self.path, *args, env={name: str(path) for name, path in places.items()} | {**self.object_store})

    def reset(self, tree: str, keep: Sequence[str], needed: Callable[[str], bool]) -> list["Folder"]:
        """Makes the folder hold exactly this tree and the paths in `keep`. Returns it and all its nested submodules."""
        self.git("read-tree", "--reset", "-u", "--no-sparse-checkout", "--no-recurse-submodules", tree)
        kept = (path.removeprefix(self.name) for path in keep if path.startswith(self.name))
        self.git("clean", "-ffdxq", *("--exclude=/" + re.sub(r"([*?\[\\ ])", r"\\\1", path) for path in kept))
        self._require_lfs_files(needed)
        folders = [self]
        for line in split_paths(self.git("ls-files", "--stage", "-z")):
            entry, _, path = line.partition("\t")
            mode, commit, _ = entry.split()
            if mode != _SUBMODULE:
                continue
            if needed(self.name + path):
                folders += self._submodule(path, commit).reset(commit, keep, needed)
            else:  # git does not clean inside it, and another version may have filled it
                shutil.rmtree(self.path / path, ignore_errors=True)
        return folders

    def _require_lfs_files(self, needed: Callable[[str], bool]) -> None:
        listed = split_paths(self.git("ls-files", "-z", "--", ":(attr:filter=lfs)"))
        if pointers := [path for path in listed if needed(self.name + path) and _is_pointer(self.path / path)]:
            for path in pointers:
                (self.path / path).unlink()  # or git would think it up to date once LFS works
            names = first_few([self.name + path for path in pointers], 5)
            raise AgentevalError(
                f"Git LFS left a pointer in place of {names}. Run `git lfs install` and `git lfs fetch --all`, and "
                "unset GIT_LFS_SKIP_SMUDGE. List what the agent does not use under agent.ignore."
            )

    def _submodule(self, path: str, commit: str) -> "Folder":
        name = f"{self.name}{path}/"
        (self.path / path).mkdir(parents=True, exist_ok=True)
        for git_dir in self._module_dirs(path):
            index = self.index.with_name(f"index-{digest([name, str(git_dir)])[:16]}")
            folder = Folder(self.path / path, git_dir, index, self.original / path, name)
            with suppress(GitError):
                folder.git("cat-file", "-e", f"{commit}^{{tree}}")
                return folder
        raise AgentevalError(
            f"The submodule {self.name}{path} is needed at {commit[:7]}, which is not on this machine. Run "
            "`git submodule update --init --recursive`, then `git fetch` inside it. If the agent does not use it, "
            "list it under agent.ignore."
        )

    def _module_dirs(self, path: str) -> Iterator[Path]:
        """The git directories on this machine that may hold a submodule's objects."""
        if (self.original / path / ".git").exists():
            with suppress(GitError):
                yield Path(os.fsdecode(run_git(self.original / path, "rev-parse", "--absolute-git-dir")).strip())
        with suppress(GitError):  # git still stores a moved or removed submodule under its name
            common = Path(os.fsdecode(self.git("rev-parse", "--path-format=absolute", "--git-common-dir")).strip())
            for line in split_paths(self.git("config", "-z", "--file", ".gitmodules", "--get-regexp", r"\.path$")):
                key, _, value = line.partition("\n")
                name = key.removeprefix("submodule.").removesuffix(".path")
                if value == path and ".." not in Path(name).parts and not os.path.isabs(name):
                    yield from (self.git_dir / "modules" / name, common / "modules" / name)


def _is_pointer(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as content:
        return content.read(len(_LFS_POINTER)) == _LFS_POINTER
    return False


def has_uncommitted_edits(submodule: Path) -> bool:
    return (submodule / ".git").exists() and bool(run_git(submodule, "status", "--porcelain", "--untracked-files=no"))
