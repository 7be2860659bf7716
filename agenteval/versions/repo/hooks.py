"""Where git looks for hooks, and the settings that the pre-push hook keeps in the clone's git config."""

from pathlib import Path

from agenteval.suite.config.file import CONFIG_PATH
from agenteval.versions.repo.git import Repo, split_paths

_PYTHON, _PROJECT = "agenteval.hookPython", "agenteval.hookProject"  # as in hook/pre-push


def hooks_dir(repo: Repo) -> Path:
    # The last value is the one with which our own git commands turn hooks off.
    *configured, _ = split_paths(repo.run("config", "--type=path", "-z", "--get-all", "core.hooksPath"))
    return repo.top / configured[-1] if configured else repo.common_dir / "hooks"


def hooked_projects(repo: Repo) -> list[str]:
    """The folders in which the hook was installed, from the top of the working tree. A monorepo may have several."""
    return (repo.ask("config", "--local", "--get-all", _PROJECT) or "").splitlines()


def projects_to_check(repo: Repo) -> list[Path]:
    """The projects that a push must check.

    A clone that got the hook from a hook manager has none registered. If it has no project here either, every project
    below the top is checked.
    """
    folders = hooked_projects(repo)
    if not folders and not (repo.project / CONFIG_PATH).exists():
        configs = split_paths(repo.run("ls-files", "-z", "--full-name", "--", f":(top)*/{CONFIG_PATH}"))
        folders = [path.removesuffix(CONFIG_PATH) for path in configs]
    return [repo.top / name for name in folders] or [repo.project]


def register(repo: Repo, python: str) -> None:
    repo.run("config", "--local", _PYTHON, python)
    if (folder := f"./{repo.prefix}") not in hooked_projects(repo):
        repo.run("config", "--local", "--add", _PROJECT, folder)


def unregister(repo: Repo) -> None:
    for key in (_PYTHON, _PROJECT):
        repo.ask("config", "--local", "--unset-all", key)
