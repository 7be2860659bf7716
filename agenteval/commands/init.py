"""Writes a project's first config."""

from dataclasses import replace
from pathlib import Path

from agenteval.commands.candidates.proposal import propose
from agenteval.core.errors import AgentevalError
from agenteval.suite.config.file import CONFIG_PATH, parse_config
from agenteval.suite.library.sources import TASKS_DIR, is_task_file
from agenteval.versions.repo.git import Repo
from agenteval.versions.store.files import write_atomically

_CONFIG = """\
format: 1

agent:                        # exactly one of python, node, command, url, builtin
{agent}
  # ignore: [CHANGELOG.md]    # changes that cannot affect the agent

# Without `models`, calls go where they do today: OPENAI_BASE_URL, with OPENAI_API_KEY.
# models:
#   - name: main
#     base_url: https://api.example.com/v1
#     model: model-a-large
#     api_key_env: MODEL_A_KEY            # the variable's name, never the key
#     price: {{input: 2.5, output: 10}}     # dollars per million tokens

hook: {{quick: true}}           # before a push, run head once, and base only to confirm
{run}
# gate: {{method: evidence}}    # `delta` suits an agent that always answers the same
"""
_RUN = "# run: {trials: 1, concurrency: 10, timeout: 120}"
_RUN_FEW = "run: {concurrency: 2}         # each trial that runs needs a server of its own"
_MANIFESTS = ("pyproject.toml", "requirements.txt", "package.json")


def project_to_start(repo: Repo, here: Path) -> Repo:
    """The project to set up: the nearest folder with a package manifest, as in a monorepo, or else the top folder."""
    if (repo.project / CONFIG_PATH).exists():
        return repo
    for folder in (here, *here.parents):
        if folder.is_relative_to(repo.top) and any((folder / name).exists() for name in _MANIFESTS):
            return replace(repo, project=folder)
    return replace(repo, project=repo.top)


def init(repo: Repo, python: str | None, command: str | None) -> tuple[dict[str, bool], list[str]]:
    """Writes the files that are missing. Returns whether each was written, and the steps left to the user."""
    if python and command:
        raise AgentevalError("Give --python or --command, not both.")
    proposal = propose(repo, python, command)
    run = _RUN_FEW if proposal.heavy else _RUN
    config = _CONFIG.format(agent="\n".join(f"  {line}" for line in proposal.lines), run=run)
    parse_config(config.encode())
    files = {CONFIG_PATH: config, ".agenteval/.gitignore": "runs/\n"}
    if not (repo.project / CONFIG_PATH).exists() and not (repo.project / "tasks").exists():
        files |= proposal.starter_files
    written = write_new(repo.project, files)
    return written, proposal.steps if written[CONFIG_PATH] else []


def has_tasks(project: Path) -> bool:
    return any(is_task_file(path.relative_to(project).as_posix()) for path in (project / TASKS_DIR).rglob("*"))


def write_new(folder: Path, contents: dict[str, str]) -> dict[str, bool]:
    """Writes each file that does not exist yet, and returns whether each was written."""
    written = {path: not (folder / path).exists() for path in contents}
    for path in filter(written.get, contents):
        write_atomically(folder / path, contents[path].encode())
    return written
