"""Builds the demo's repository: the example agent on main, a branch that changes its manner, and one with a mistake."""

import json
import shutil
import sys
from pathlib import Path

from agenteval.core.errors import AgentevalError
from agenteval.suite.config.file import CONFIG_PATH
from agenteval.ui.demo.model import REGRESSING_EDIT
from agenteval.versions.repo.git import identity, run_git

BRANCH = "goodwill"
PROMPT = "examples/refund_agent/prompt.md"
# The edits to the prompt, by commit message. Only the second does harm.
_EDITS = {
    "Greet customers warmly": ("Amounts are in yuan.", "Amounts are in yuan. Be warm."),
    "Be more generous when an item leaks": REGRESSING_EDIT,
    "Ask for plain words": ("the customer's language.", "the customer's language, in plain words."),
}
POLITE_BRANCH = "polite"  # Its one edit changes how the agent answers, and no check sees that.
_POLITE_EDIT = ("## Replies\n", "## Replies\n- Always thank the customer.\n")
QUESTIONS = "questions.txt"
_QUESTIONS = """\
Where is my parcel?
Can I cancel my order?
I want my money back.
I need an invoice.
Please change my address.
Hello!
How many points do I have?
Can it come faster?
What about my subscription?
Can you repair my lamp?
"""
_CONFIG = """\
format: 1

agent:
  python: examples.refund_agent.agent:answer
  interpreter: {python}  # the Python that has agenteval, and so the openai package

models:
  - name: simulated  # a small program, not a language model; `agenteval demo --serve` starts it
    model: simulated
    base_url: {url}
  - name: real       # with --model real: OPENAI_BASE_URL and OPENAI_API_KEY, and the model that the agent asks for

scoring:
  writer:  # proposes tasks for --draft. This one is a script that knows the shop, not a language model.
    model: scripted
    base_url: {url}
"""


def _example_project() -> Path:
    """The folder with the example agent and its tasks: a copy inside the wheel, or the top of a source checkout."""
    packaged = Path(__file__).with_name("project")
    return packaged if packaged.is_dir() else Path(__file__).parents[3]


def build(folder: Path, model_url: str) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise AgentevalError(f"{folder} is not an empty folder. Name a new one.")
    for name in ("examples/refund_agent", "tasks"):
        shutil.copytree(_example_project() / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / CONFIG_PATH).parent.mkdir()
    (folder / CONFIG_PATH).write_text(_CONFIG.format(python=json.dumps(sys.executable), url=model_url))
    (folder / ".gitignore").write_text("__pycache__/\n.env\n")
    (folder / QUESTIONS).write_text(_QUESTIONS)

    def commit(message: str) -> None:
        run_git(folder, "add", "--all", "--force")
        run_git(
            folder,
            "commit",
            "--no-gpg-sign",
            "--message",
            message,
            env=identity("agenteval demo", "demo@example.invalid"),
        )

    run_git(folder, "init", "--initial-branch", "main")
    commit("Add the refund agent and its tasks")
    prompt = folder / PROMPT
    for branch, edits in ((POLITE_BRANCH, {"Thank the customer": _POLITE_EDIT}), (BRANCH, _EDITS)):
        run_git(folder, "switch", "--create", branch, "main")
        for message, edit in edits.items():
            prompt.write_text(prompt.read_text("utf-8").replace(*edit), "utf-8")
            commit(message)
