"""The branches in a push, and the range to diff for each.

A branch is compared with its merge base with the remote's default branch, as last fetched. The default branch is
compared with the remote's tip, and so is any branch where no default is known (`git remote set-head`). Deletions,
and refs outside `refs/heads/` such as tags, are skipped.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from agenteval.core.errors import AgentevalError
from agenteval.versions.repo import remotes
from agenteval.versions.repo.git import GitError, Repo

_BRANCHES = "refs/heads/"


class NoBase(Exception):
    """The commit that a pushed branch should be compared with cannot be found."""


@dataclass(frozen=True)
class Push:
    """One branch that is being pushed."""

    remote: str  # a name, or an address that may hold a token
    branch: str  # as the remote calls it
    local_name: str
    commit: str
    remote_tip: str | None  # None: the branch is new on the remote


def read_pushes(repo: Repo, remote: str | None, lines: str, env: Mapping[str, str]) -> list[Push]:
    """The pushed branches, from git's input or else the pre-commit framework's variables or else the current branch.

    Tags and deletions are left out.
    """
    if lines.strip():
        updates = [line.rsplit(" ", 3) for line in lines.splitlines() if line.strip()]
    elif target := env.get("PRE_COMMIT_REMOTE_BRANCH"):
        remote, source = env.get("PRE_COMMIT_REMOTE_NAME"), env.get("PRE_COMMIT_LOCAL_BRANCH", "HEAD")
        updates = [[source, env.get("PRE_COMMIT_TO_REF", source), target, env.get("PRE_COMMIT_FROM_REF", "")]]
    else:
        target = remotes.current_branch(repo)
        updates = [[target, "HEAD", target, remotes.commit_of(repo, f"origin/{target.removeprefix(_BRANCHES)}") or ""]]
    if any(len(update) != 4 for update in updates):
        raise AgentevalError("Expected git's pre-push lines on stdin: LOCAL_REF LOCAL_ID REMOTE_REF REMOTE_ID.")
    pushes = []
    for source, new, target, old in updates:
        is_deletion = not new.strip("0")  # Git gives an id of zeros for a ref that does not exist.
        if is_deletion or not target.startswith(_BRANCHES):
            continue
        commit = remotes.commit_of(repo, new)
        if not commit:
            raise AgentevalError(f"`{new}` is not a commit in this repository. Commit first.")
        name = _name_for(repo, source.removeprefix(_BRANCHES), commit)
        tip = old if old.strip("0") else None
        pushes.append(Push(remote or "origin", target.removeprefix(_BRANCHES), name, commit, tip))
    return pushes


def _name_for(repo: Repo, name: str, commit: str) -> str:
    """`name`, which is easier to read, if it is safe in a range and points at `commit`. Otherwise the commit's id."""
    usable = ".." not in name and not name.startswith("-")
    return name if usable and remotes.commit_of(repo, name) == commit else commit


def range_of(repo: Repo, push: Push) -> str | None:
    """The range for `agenteval diff`, or None if the push creates the default branch."""
    default = remotes.default_branch(repo, push.remote)
    if default is None and not push.remote_tip:
        raise NoBase("the default branch is unknown. To name it, run: git remote set-head origin BRANCH")
    if default is None or push.branch == default:
        return push.remote_tip and f"{_remote_tip(repo, push, push.remote_tip)}..{push.local_name}"
    # The local default branch is no base: a regression that only it has would be pushed unnoticed with this branch.
    copies = remotes.published_copies(repo, push.remote, default)
    fork = repo.merge_base(push.commit, *copies) if copies else None
    if not fork:
        raise NoBase(f"it shares no commit with {default} here. In a shallow clone, run: git fetch --unshallow")
    nearest = next((name for name in copies if repo.merge_base(push.commit, name) == fork), fork)
    return f"{nearest}...{push.local_name}"


def _remote_tip(repo: Repo, push: Push, tip: str) -> str:
    if not remotes.commit_of(repo, tip):  # a forced push over commits that were never fetched
        with suppress(GitError):
            remotes.fetch_commits(repo, push.remote, tip)
        if not remotes.commit_of(repo, tip):
            raise NoBase(f"the remote's tip, {tip[:7]}, is not in this clone. Run `git fetch`.")
    if repo.merge_base(tip, push.commit) != tip:
        return tip[:12]  # a forced push answers for what it removes, and a range from the branch's name leaves that out
    return _name_for(repo, f"{push.remote}/{push.branch}", tip)
