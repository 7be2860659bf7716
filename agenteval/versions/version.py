"""A version of the project, and what it takes from the machine rather than from git."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

from agenteval.core.errors import AgentevalError
from agenteval.suite.config.agent import AgentConfig
from agenteval.suite.config.file import CONFIG_PATH, Config
from agenteval.suite.documents.parse import decode, parse
from agenteval.suite.library.task import Task
from agenteval.versions.repo.git import Repo, clean_environment
from agenteval.versions.repo.revisions import Revision
from agenteval.versions.repo.tree import Tree
from agenteval.versions.workspace_files import WorkspaceFiles, find_workspace_files

WORKER_DIR = Path(str(files("agenteval"))) / "worker"

_ONLY_INSTALLS = re.compile(
    r"\s*((\S*python[\d.]* -m |uv )?(\S*pip[\d.]* install|venv)|uv sync|(poetry|pdm|pipenv) (install|sync))\b.*|\s*"
)


@dataclass(frozen=True, eq=False)
class Version:
    """One revision of the project, with the config that it runs under."""

    revision: Revision
    config: Config
    ignore: tuple[str, ...]  # in a diff, base's
    has_own_config: bool = True
    copied_files: frozenset[str] = frozenset()  # files that its commit lacks, copied into its tree from the other side

    @cached_property
    def fingerprint(self) -> str:
        return self.revision.tree.fingerprint(self.ignore)

    @cached_property
    def workspace_files(self) -> WorkspaceFiles:
        return find_workspace_files(self.revision.tree, self.config.agent.workspace_destinations)

    def gives_a_workspace(self, task: Task) -> bool:
        """Whether its trials of this task have a workspace. That of a task which names none starts empty.

        An agent that runs in its checkout finds listed files in place there, but not those that a mapping places.
        """
        has_mapping = any(isinstance(entry, dict) for entry in self.config.agent.workspace_files)
        return task.workspace is not None or task.checks_a_workspace or has_mapping

    def where(self, key: str) -> str:
        """The place of a key under `agent`, for a message. A config copied from another version has no line number."""
        documents = parse(CONFIG_PATH, self.revision.tree.read_if_present(CONFIG_PATH) or b"", [])
        return f"{CONFIG_PATH}:{documents[0].line(('agent', key))}" if documents else CONFIG_PATH


def read_env_file(tree: Tree, agent: AgentConfig) -> dict[str, str]:
    """Empty where the file is absent, as it is in CI, whose variables are set another way."""
    if agent.env_file is None:
        return {}
    name = os.path.normpath(agent.env_file)
    path = tree.repo.project / name
    if name in tree.paths and name not in tree.links:
        content = tree.read([name])[name]  # committed, so a change to it is under test
    elif path.is_file():
        content = path.read_bytes()
    else:
        return {}
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(decode(agent.env_file, content), newline=None))
    return {name: value for name, value in values.items() if value is not None}


def agent_environment(tree: Tree, agent: AgentConfig) -> dict[str, str]:
    env = read_env_file(tree, agent) | clean_environment()
    if "PYTHONPATH" in env:  # relative entries mean the caller's folder
        env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, filter(None, env["PYTHONPATH"].split(os.pathsep))))
    return env


def find_interpreter(repo: Repo, agent: AgentConfig, checkout: Path | None) -> str:
    """`checkout` is the project's folder in a checkout where `setup` has run."""
    if agent.interpreter:
        name = os.path.expanduser(agent.interpreter)
        places = [str(folder / name) for folder in (checkout, repo.project) if folder] if "/" in name else [name]
        if found := next(filter(None, map(shutil.which, places)), None):
            return found
        raise AgentevalError(f"agent.interpreter: `{agent.interpreter}` was not found. Create it, or remove the key.")
    virtualenvs = [
        checkout and checkout / ".venv",
        os.environ.get("VIRTUAL_ENV"),
        os.environ.get("CONDA_DEFAULT_ENV") != "base" and os.environ.get("CONDA_PREFIX"),
        *(folder / name for folder in (repo.project, repo.top) for name in (".venv", "venv")),
    ]
    pythons = (Path(folder, "bin", "python") for folder in virtualenvs if folder)
    return str(next((python for python in pythons if python.exists()), sys.executable))


def probe_interpreter(interpreter: str, env: Mapping[str, str], working_trees: Iterable[Path | str]) -> dict[str, Any]:
    command = [interpreter, "-c", (WORKER_DIR / "probe.py").read_text(), *map(str, working_trees)]
    done = subprocess.run(command, cwd=WORKER_DIR / "site", env=env, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()[-300:]
        raise AgentevalError(f"{interpreter} does not work: {cause}\nSet agent.interpreter to Python 3.9 or later.")
    return dict(json.loads(done.stdout.splitlines()[-1]))


def file_stamp(path: str | Path) -> list[int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def folder_stamp(path: Path) -> list[Any]:
    inside = sorted(file for file in path.rglob("*") if "__pycache__" not in file.parts and not file.is_dir())
    return [[str(file.relative_to(path)), file_stamp(file)] for file in (inside if path.is_dir() else [path])]


def may_build(setup: str | None) -> bool:
    """Whether `agent.setup` does more than install Python packages, and so may use the project's files unwatched."""
    commands = re.split(r"&&|[;|\n]", setup or "")
    return not all(map(_ONLY_INSTALLS.fullmatch, commands))


def hook_variables(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that make Python and Node load the request hook, in a program that no worker starts."""
    preload = json.dumps(str(WORKER_DIR / "record.cjs"), ensure_ascii=False)
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(WORKER_DIR / "site"), env.get("PYTHONPATH")])),
        "NODE_OPTIONS": f"--require {preload} {env.get('NODE_OPTIONS', '')}".strip(),
    }
