"""A project's first config, task and CI job."""

import json
import shlex
from dataclasses import replace
from importlib import resources
from itertools import pairwise
from pathlib import Path

from agenteval.commands.candidates import find_candidates
from agenteval.config import CONFIG_PATH, parse_config
from agenteval.environments.installers import runs_node, setup_for
from agenteval.errors import AgentevalError
from agenteval.library.sources import TASKS_DIR, is_task_file
from agenteval.repo.git import Repo
from agenteval.repo.remotes import default_branch
from agenteval.repo.revisions import Revisions
from agenteval.store.files import write_whole

_CONFIG = """\
format: 1

agent:                        # exactly one of python, command, url, builtin
{agent}
  # ignore: [docs/]           # changes that cannot affect the agent

# Without `models`, calls go where they do today: OPENAI_BASE_URL, with OPENAI_API_KEY.
# models:
#   - name: main
#     base_url: https://api.example.com/v1
#     model: model-a-large
#     api_key_env: MODEL_A_KEY            # the variable's name, never the key
#     price: {{input: 2.5, output: 10}}     # dollars per million tokens

# run: {{trials: 1, concurrency: 10, timeout: 120}}
# gate: {{method: evidence}}    # `delta` suits an agent that always answers the same
"""
_TASK = """\
# Replace this with something that your users really ask. `agenteval tasks` checks the file.
id: first
input:
  message: What is the capital of France?
evaluation:
  must_contain: [Paris]
solution:
  answer: Paris.
"""
_KINDS = [
    "# python: myapp.agent:answer             # a function, or a class with `run`: a message in, the answer out",
    "# command: [node, agent.js]              # JSON on stdin, the answer on stdout",
    "# url: http://127.0.0.1:${PORT}/chat     # a server, which `serve: COMMAND` starts",
    "# builtin: {prompt: prompts/system.md}   # no code: our own tool-calling loop",
]
PLACEHOLDER = "agent:answer"
_NOT_FOUND = "no agent was found, so name yours"
_OTHERS_LISTED = 5
_MANIFESTS = ("pyproject.toml", "requirements.txt", "package.json")
_GITLAB_JOB = ".gitlab/agenteval.yml"
_PATHS = {"github": ".github/workflows/agenteval.yml", "gitlab": _GITLAB_JOB}
NEXT_STEPS = {
    "github": [
        f"In {_PATHS['github']}, replace YOUR_ORG/agenteval with the repository that holds agenteval.",
        "Add the model's key as the repository secret OPENAI_API_KEY.",
    ],
    "gitlab": [
        f"See that .gitlab-ci.yml has `include: [{{local: {_GITLAB_JOB}}}]`.",
        f"Set the CI/CD variables listed at the top of {_GITLAB_JOB}.",
    ],
}


def _agent_lines(repo: Repo, python: str | None, command: str | None) -> list[str]:
    files = Revisions(repo).working_files()
    try:
        words = shlex.split(command or "")
    except ValueError as error:
        raise AgentevalError(f"--command: {str(error).lower()}. Quote it as you would in a shell.") from None
    node = runs_node(words)
    if python or command:
        lines = [f"command: {json.dumps(words)}" if command else f"python: {python}", *_KINDS]
    elif found := find_candidates(files):
        node = found[0].is_node
        lines = list(found[0].lines)
        if others := found[1 : _OTHERS_LISTED + 1]:
            lines += ["# Also found:", *(f"# {line}" for other in others for line in other.lines)]
    else:
        lines = [f"python: {PLACEHOLDER}   # {_NOT_FOUND}", *_KINDS]
    if setup := setup_for(files.paths, python=not node):
        # Without a lock file, a new install could differ from the packages that the agent is known to work with.
        locked = setup_for(files.paths, python=not node, locked_only=True)
        lines.append(f"{'' if locked else '# '}setup: {setup}   # gives each version its own packages")
    comment = "" if (repo.project / ".env").is_file() else "# "
    return [*lines, f"{comment}env_file: .env            # read from the working tree, for both sides"]


def project_to_start(repo: Repo, here: Path) -> Repo:
    """In a monorepo, a folder with a manifest of its own is a project. Any other folder means the one above it."""
    if (repo.project / CONFIG_PATH).exists():
        return repo
    inside = (folder for folder in (here, *here.parents) if folder.is_relative_to(repo.top))
    return replace(repo, project=next((f for f in inside if any((f / name).exists() for name in _MANIFESTS)), repo.top))


def agent_entry(repo: Repo) -> str:
    """What the user must do about the entry that `init` chose."""
    lines = (repo.project / CONFIG_PATH).read_text("utf-8").splitlines()
    entry = next(after for line, after in pairwise(lines) if line.startswith("agent:"))
    if _NOT_FOUND in entry:
        return f"No agent was found. Name yours in {CONFIG_PATH}."
    return f"See that `{entry.partition('  #')[0].strip()}` in {CONFIG_PATH} is your agent."


def init(repo: Repo, python: str | None, command: str | None) -> dict[str, bool]:
    """Each file, and whether it was written. One that exists is left alone."""
    if python and command:
        raise AgentevalError("Give --python or --command, not both.")
    config = _CONFIG.format(agent="\n".join(f"  {line}" for line in _agent_lines(repo, python, command)))
    parse_config(config.encode())
    files = {CONFIG_PATH: config, ".agenteval/.gitignore": "runs/\n"}
    existing = (path.relative_to(repo.project).as_posix() for path in (repo.project / TASKS_DIR).rglob("*"))
    files[next(filter(is_task_file, existing), "tasks/core/first.yaml")] = _TASK
    return _write_new(repo.project, files)


def _write_new(folder: Path, contents: dict[str, str]) -> dict[str, bool]:
    written = {path: not (folder / path).exists() for path in contents}
    for path in filter(written.get, contents):
        write_whole(folder / path, contents[path].encode())
    return written


def write_workflow(repo: Repo, forge: str) -> dict[str, bool]:
    """Each file, from the top of the repository, and whether it was written. One that exists is left alone."""
    template = (resources.files("agenteval.forges") / f"templates/{forge}.yml").read_text(encoding="utf-8")
    values = {"BRANCH": default_branch(repo, "origin") or "main", "PROJECT": repo.prefix.rstrip("/") or "."}
    for name, value in values.items():
        template = template.replace(f"__{name}__", json.dumps(value, ensure_ascii=False))
    contents = {_PATHS[forge]: template}
    if forge == "gitlab":
        contents[".gitlab-ci.yml"] = f"include:\n  - local: {_GITLAB_JOB}\n"
    return _write_new(repo.top, contents)
