"""Running git, and finding the project."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from agenteval.config import CONFIG_PATH
from agenteval.errors import AgentevalError

# A hook inherits these, and they would send our commands, and the agent's, to the wrong repository or index.
_LOCAL_VARIABLES = frozenset(
    {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR", "GIT_IMPLICIT_WORK_TREE"}
    | {"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_SHALLOW_FILE", "GIT_GRAFT_FILE"}
)
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false", "core.safecrlf=false")


class GitError(AgentevalError):
    pass


def clean_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _LOCAL_VARIABLES}


def run_git(folder: Path, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    command = ["git", *(part for setting in _SETTINGS for part in ("-c", setting)), *args]
    environment = clean_environment() | {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C", **(env or {})}
    try:
        done = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, env=environment)
    except FileNotFoundError as error:
        raise AgentevalError(f"Cannot find {error.filename}. agenteval needs git on PATH and a real folder.") from None
    if done.returncode:
        raise GitError(f"git {args[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def split_paths(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


@dataclass(frozen=True)
class Repo:
    top: Path  # the working tree
    project: Path  # the folder that holds .agenteval/, which in a monorepo is below the top
    git_dir: Path
    common_dir: Path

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
        return "".join(f"{part}/" for part in self.project.relative_to(self.top).parts)

    @property
    def private_dir(self) -> Path:
        moved = os.environ.get("AGENTEVAL_CACHE_DIR")
        return Path(moved).expanduser().resolve() if moved else self.common_dir / "agenteval"

    def run(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        return run_git(self.top, *args, stdin=stdin, env=env)

    def text(self, *args: str, env: Mapping[str, str] | None = None) -> str:
        return os.fsdecode(self.run(*args, env=env)).strip()

    def ask(self, *args: str) -> str | None:
        """For commands whose failure means "there is none"."""
        try:
            return self.text(*args)
        except GitError:
            return None

    def working_trees(self) -> list[Path]:
        lines = self.text("worktree", "list", "--porcelain").splitlines()
        others = (Path(line.removeprefix("worktree ")).resolve() for line in lines if line.startswith("worktree "))
        return sorted({self.top, *others}, reverse=True)  # one inside another comes first
