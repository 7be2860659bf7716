"""Running git through GitPython, and finding the project."""

import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from subprocess import PIPE
from typing import TYPE_CHECKING

from agenteval.core.errors import AgentevalError
from agenteval.suite.config.file import CONFIG_PATH

if TYPE_CHECKING:
    from git import Git

# A hook inherits these, and they would send our commands, and the agent's, to the wrong repository or index.
_LOCAL_VARIABLES = frozenset(
    {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR", "GIT_IMPLICIT_WORK_TREE"}
    | {"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_SHALLOW_FILE", "GIT_GRAFT_FILE"}
)
# `core.hooksPath` turns off only the hooks that are files. Those that git's config defines are turned off by event.
_HOOK_EVENTS = (
    *("pre-push", "reference-transaction", "post-index-change", "post-checkout", "pre-auto-gc"),
    *("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "post-rewrite"),
)
_SETTINGS = (
    "core.hooksPath=/dev/null",
    *(f"hook.{event}.enabled=false" for event in _HOOK_EVENTS),
    *("core.fsmonitor=false", "core.splitIndex=false", "core.safecrlf=false"),
)


class GitError(AgentevalError):
    """A git command exited with an error."""


def clean_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _LOCAL_VARIABLES}


@cache
def _load_git(path: str | None) -> "type[Git]":
    """Checks the git that this PATH leads to, and returns GitPython's class for running it."""
    program = shutil.which("git", path=path)
    if not program:
        raise AgentevalError("Cannot find git. Install git 2.31 or later, and put it on PATH.")
    try:
        from git import Git  # imported only here, because the import runs git and fails without it
    except ImportError as error:
        raise AgentevalError(f"Cannot run {program} through GitPython. Try `git version`. {error}") from None

    banner = Git().execute(["git", "version"], with_exceptions=False)
    version = re.search(r"(\d+)\.(\d+)[.\d]*", str(banner))
    if version and (int(version[1]), int(version[2])) < (2, 31):  # the first with `rev-parse --path-format`
        raise AgentevalError(f"agenteval needs git 2.31 or later, and {program} is {version[0]}. Install a newer git.")
    return Git


def run_git(folder: Path, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    """Runs git in a folder and returns its output. Raises GitError if it fails.

    Only GitPython's `execute` is used: its objects are not thread-safe, and cannot read a SHA-256 repository.
    """
    git = _load_git(os.environ.get("PATH"))
    if not (folder.is_dir() and os.access(folder, os.X_OK)):  # GitPython would run git in the current folder
        raise AgentevalError(f"Cannot find the folder {folder}, or it may not be opened. Check the path.")
    env = {"GIT_OPTIONAL_LOCKS": "0", **(env or {})}
    command = ["git", *(part for setting in _SETTINGS for part in ("-c", setting)), *args]
    # GitPython cannot unset a variable, and os.environ belongs to the calling program. So /usr/bin/env unsets them.
    if inherited := [name for name in _LOCAL_VARIABLES if name in os.environ and name not in env]:
        command = ["/usr/bin/env", *(f"-u{name}" for name in inherited), *command]
    process = git(folder).execute(command, istream=PIPE, as_process=True, env=env)
    output, errors = process.communicate(stdin)
    if process.returncode:
        raise GitError(f"git {args[0]} failed: {errors.decode(errors='replace').strip()}")
    return bytes(output)


def identity(name: str = "agenteval", email: str = "agenteval@example.invalid", date: str = "") -> dict[str, str]:
    """The variables that name a commit's author and committer."""
    fields = {"NAME": name, "EMAIL": email, "DATE": date}
    return {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in fields.items() if value}


def split_paths(output: bytes) -> list[str]:
    """The items in the NUL-separated output of a git command that was given `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


@cache
def _scratch_objects(common_dir: Path, pid: int) -> tempfile.TemporaryDirectory[str]:
    """An object store that reads through to the repository's own, and is deleted when this process exits."""
    folder = tempfile.TemporaryDirectory(prefix="agenteval-objects-", ignore_cleanup_errors=True)
    Path(folder.name, "info").mkdir()
    Path(folder.name, "info/alternates").write_bytes(os.fsencode(common_dir / "objects") + b"\n")
    return folder


@dataclass(frozen=True)
class Repo:
    """The paths of a git repository and of the project in it, with helpers that run git there."""

    top: Path  # the working tree
    project: Path  # the folder that holds .agenteval/, which in a monorepo is below the top
    git_dir: Path
    common_dir: Path
    # A snapshot holds untracked files, which may be secret. So by default no new object goes into the repository.
    keeps_objects: bool = False

    @classmethod
    def discover(cls, start: str | os.PathLike[str] = ".") -> "Repo":
        here = Path(start).resolve()
        try:
            output = run_git(
                here, "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir"
            )
        except GitError as error:
            if "not a git repository" not in str(error):
                raise
            raise AgentevalError(f"{here} is not a git repository. Go to your project, or run `git init`.") from None
        top, git_dir, common_dir = (Path(line).resolve() for line in os.fsdecode(output).splitlines())
        inside = (folder for folder in (here, *here.parents) if folder.is_relative_to(top))
        project = next((folder for folder in inside if (folder / CONFIG_PATH).is_file()), top)
        return cls(top, project, git_dir, common_dir)

    @property
    def prefix(self) -> str:
        """The project's folder from the top of the repository, with a closing slash. It is empty at the top."""
        return "".join(f"{part}/" for part in self.project.relative_to(self.top).parts)

    def from_top(self, project_path: str) -> str:
        return posixpath.normpath(self.prefix + project_path)

    def from_project(self, top_path: str) -> str:
        """A path relative to the project's folder. It starts with `../` for a file outside that folder."""
        return posixpath.relpath(f"/{top_path}", f"/{self.prefix}")

    @property
    def private_dir(self) -> Path:
        """The folder of the private cache."""
        moved = os.environ.get("AGENTEVAL_CACHE_DIR")
        return Path(moved).expanduser().resolve() if moved else self.common_dir / "agenteval"

    @property
    def object_store(self) -> dict[str, str]:
        """The variable that tells git where new objects go, and where those of this process are."""
        if self.keeps_objects:
            return {}
        return {"GIT_OBJECT_DIRECTORY": _scratch_objects(self.common_dir, os.getpid()).name}

    def keeping_objects(self) -> "Repo":
        """This repository, for commands whose objects must last: those that fetch, or that move a ref."""
        return replace(self, keeps_objects=True)

    def run(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        return run_git(self.top, *args, stdin=stdin, env={**self.object_store, **(env or {})})

    def text(self, *args: str, env: Mapping[str, str] | None = None) -> str:
        return os.fsdecode(self.run(*args, env=env)).strip()

    def write_blob(self, content: bytes) -> str:
        return self.run("hash-object", "-w", "--no-filters", "--stdin", stdin=content).decode().strip()

    def write_tree(self, start: str, entries: Mapping[str, str]) -> str:
        """Writes the tree `start`, or an empty one, with these entries changed, and returns its id.

        Paths are from the top of the repository. No ref or index of the user's is touched.
        """
        lines = "".join(f"{entry}\t{path}\0" for path, entry in entries.items())
        with tempfile.TemporaryDirectory(prefix="agenteval-") as scratch:
            env = {"GIT_INDEX_FILE": os.path.join(scratch, "index")}
            if start:
                self.run("read-tree", start, env=env)
            self.run("update-index", "-z", "--index-info", stdin=os.fsencode(lines), env=env)
            return self.text("write-tree", env=env)

    def ask(self, *args: str) -> str | None:
        """The command's output, or None if it fails. It is for commands whose failure means that there is no answer."""
        try:
            return self.text(*args)
        except GitError:
            return None

    def merge_base(self, *commits: str) -> str | None:
        return self.ask("merge-base", *commits)

    def working_trees(self) -> list[Path]:
        lines = self.text("worktree", "list", "--porcelain").splitlines()
        others = (Path(line.removeprefix("worktree ")).resolve() for line in lines if line.startswith("worktree "))
        return sorted({self.top, *others}, reverse=True)  # a nested working tree comes before its parent
