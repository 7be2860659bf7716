"""The commits along a branch."""

from dataclasses import dataclass

from agenteval.repo.git import Repo


@dataclass(frozen=True)
class Commit:
    id: str
    date: str  # ISO 8601
    subject: str


def first_parents(repo: Repo, tip: str, *, stop: str | None = None, limit: int = -1) -> list[Commit]:
    """Newest first, without what `stop` already has. A merge stands for the branch that it brought in."""
    flags = ("--first-parent", "--no-show-signature", "--encoding=UTF-8", "-z", "--format=%H %cI %s")
    output = repo.run("log", *flags, f"--max-count={limit}", f"{stop}..{tip}" if stop else tip, "--")
    return [Commit(*row.split(" ", 2)) for row in output.decode(errors="replace").split("\0")[:-1]]
