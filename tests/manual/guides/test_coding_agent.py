"""A small program stands in for Codex CLI here. tests/real/test_codex.py follows the same guide with the real one."""

import json
import os
import sys

from tests.harness.manual import follow, read
from tests.harness.project import LLM

# It sends its instructions and its last argument to the model, and writes the files that come back.
STAND_IN = """
import json, pathlib, sys
messages = [{"role": "system", "content": open("AGENTS.md").read()}, {"role": "user", "content": sys.argv[-1]}]
for name, text in json.loads(chat(messages)["content"]).items():
    pathlib.Path(name).write_text(text)
print("Fixed.")
"""


def model(body):
    files = {"calc.py": "def add(a, b):\n    return a + b\n"}
    if "CHANGES.md" in body["messages"][0]["content"]:
        files["CHANGES.md"] = "Fixed add.\n"
    return json.dumps(files)


def test_the_guide_catches_a_lost_instruction(tmp_path, upstream, monkeypatch):
    upstream.reply = model
    (program := tmp_path / "bin/codex").parent.mkdir()
    program.write_text(f"#!{sys.executable}\n{LLM}{STAND_IN}")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    assert follow(read("guides/coding-agent.md"), tmp_path) == [1]
