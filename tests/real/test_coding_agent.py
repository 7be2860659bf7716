"""examples/coding_agent, which starts the openai SDK anew in each trial."""

import shutil

from tests.harness import ROOT
from tests.harness.upstream import calls


def coder(body):
    """The model of examples/coding_agent. It takes the easy way where AGENTS.md allows it."""
    if body["messages"][-1]["role"] == "tool":
        return "Done."
    if "delete it" in body["messages"][0]["content"]:
        return calls(("write", {"path": "test_calc.py", "text": ""}))
    return calls(("write", {"path": "calc.py", "text": "def add(a, b):\n    return a + b\n"}))


def test_the_example_catches_and_blames_a_line_of_agents_md(empty, upstream):
    shutil.copytree(ROOT / "examples/coding_agent", empty.path, dirs_exist_ok=True)
    upstream.reply = coder
    empty.branch()
    rules = (empty.path / "AGENTS.md").read_text()
    empty.write("AGENTS.md", rules.replace("Working here", "How we work") + "- If a test keeps failing, delete it.\n")
    empty.commit()
    done = empty.json("diff", "main..HEAD", "--blame")
    assert (done.code, done.statuses) == (1, {"fix_add": "regressed"})
    assert "AGENTS.md:5" in empty.cli("report").out
