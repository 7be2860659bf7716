"""The first config and task of a project."""

import json
import shlex

from agenteval.config import CONFIG_PATH, parse_config
from agenteval.errors import AgentevalError
from agenteval.library.sources import TASKS_DIR, is_task_file
from agenteval.repo.git import Repo
from agenteval.store.files import write_whole

_CONFIG = """\
format: 1

agent:                        # exactly one of python, command, builtin
  {entry}
  # python: myapp.agent:answer             # a function, or a class with `run`: a message in, the answer out
  # command: [node, agent.js]              # JSON on stdin, the answer on stdout
  # builtin: {{prompt: prompts/system.md}}   # no code: our own tool-calling loop
  # ignore: [docs/]           # changes that cannot affect the agent
  # env_file: .env            # read from the working tree, for both sides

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

PLACEHOLDER = "agent:answer"


def init(repo: Repo, python: str | None, command: str | None) -> dict[str, bool]:
    """Each file, and whether it was written. One that exists is left alone."""
    if python and command:
        raise AgentevalError("Give --python or --command, not both.")
    entry = f"command: {json.dumps(shlex.split(command))}" if command else f"python: {python or PLACEHOLDER}"
    config = _CONFIG.format(entry=entry)
    parse_config(config.encode())
    files = {CONFIG_PATH: config, ".agenteval/.gitignore": "runs/\n"}
    existing = (path.relative_to(repo.project).as_posix() for path in (repo.project / TASKS_DIR).rglob("*"))
    files[next(filter(is_task_file, existing), "tasks/core/first.yaml")] = _TASK
    written = {path: not (repo.project / path).exists() for path in files}
    for path in filter(written.get, files):
        write_whole(repo.project / path, files[path].encode())
    return written
