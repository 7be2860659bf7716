"""The branches in a push, and the range on which each is judged."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from agenteval.errors import AgentevalError
from agenteval.repo import remotes
from agenteval.repo.git import GitError, Repo

_BRANCHES = "refs/heads/"


class NoBase(Exception):
    """There should be something to compare with, and it cannot be found."""


@dataclass(frozen=True)
class Push:
    remote: str  # a name, or an address that may hold a token
    branch: str  # as the remote calls it
    local_name: str
    commit: str
    remote_tip: str | None


def read_pushes(repo: Repo, remote: str | None, lines: str, env: Mapping[str, str]) -> list[Push]:
    """From git's lines, else the pre-commit framework's variables, else the current branch."""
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
        if target.startswith(_BRANCHES) and new.strip("0"):
            if not (commit := remotes.commit_of(repo, new)):
                raise AgentevalError(f"`{new}` is not a commit in this repository. Commit first.")
            name = _name_for(repo, source.removeprefix(_BRANCHES), commit)
            tip = old if old.strip("0") else None
            pushes.append(Push(remote or "origin", target.removeprefix(_BRANCHES), name, commit, tip))
    return pushes


def _name_for(repo: Repo, name: str, commit: str) -> str:
    """Names read better than ids, but only one that means this very commit will do."""
    usable = ".." not in name and not name.startswith("-")
    return name if usable and remotes.commit_of(repo, name) == commit else commit


def range_of(repo: Repo, push: Push) -> str | None:
    """As `agenteval diff` takes it. None where the push creates the default branch."""
    default = remotes.default_branch(repo, push.remote)
    if default is None and not push.remote_tip:
        raise NoBase("the default branch is unknown. To name it, run: git remote set-head origin BRANCH")
    if default is None or push.branch == default:
        return push.remote_tip and f"{_remote_tip(repo, push, push.remote_tip)}..{push.local_name}"
    # Not the local copy: a regression that it alone has would be published with this branch.
    copies = remotes.published_copies(repo, push.remote, default)
    if not copies or not (fork := repo.merge_base(push.commit, *copies)):
        raise NoBase(f"it shares no commit with {default} here. In a shallow clone, run: git fetch --unshallow")
    nearest = next((name for name in copies if repo.merge_base(push.commit, name) == fork), fork)
    return f"{nearest}...{push.local_name}"


def _remote_tip(repo: Repo, push: Push, tip: str) -> str:
    if not remotes.commit_of(repo, tip):  # a forced push over commits that were never fetched
        with suppress(GitError):
            remotes.fetch_commits(repo, push.remote, tip)
        if not remotes.commit_of(repo, tip):
            raise NoBase(f"the remote's tip, {tip[:7]}, is not in this clone. Run `git fetch`.")
    return _name_for(repo, f"{push.remote}/{push.branch}", tip)
