"""Follows a page of the manual as a reader would.

A code block after "Write `PATH`:" or "Replace `PATH`:" is saved there. In a `console` block each `$ ` line is run, and
must print the lines below it. It must exit 0, unless `$ echo $?` follows with another code. Other blocks are only read.
"""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.harness import ROOT

BLOCK = re.compile(r"(?:(?:Write|Replace)\s`(\S+)`:\n\n)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)(?:\$ echo \$\?\n(\d+)\n)?", re.MULTILINE)


def read(page):
    return (ROOT / "docs" / page).read_text("utf-8")


def assert_shows(output, shown):
    """The page's lines come in this order. There, `…` stands for any text, and spacing does not count."""
    lines = (" ".join(line.split()) for line in output.splitlines())
    for line in filter(str.strip, shown.splitlines()):
        pattern = ".*".join(re.escape(part.strip()) for part in " ".join(line.split()).split("…"))
        assert any(re.fullmatch(pattern, printed) for printed in lines), f"{line!r} is not in:\n{output}"


def follow(text, folder):
    """Does what the text says, starting in the folder. Returns the exit code of each `agenteval diff`."""
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "COLUMNS": "110"}
    env["OPENAI_API_KEY"] = "placeholder"
    options = {"shell": True, "env": env, "text": True, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    diffs = []
    with ExitStack() as running:
        for path, language, block in BLOCK.findall(text):
            if path:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_text(block, "utf-8")
            for command, shown, code in COMMAND.findall(block) if language == "console" else []:
                if command.startswith("cd "):
                    folder /= command.removeprefix("cd ")
                elif "--serve" in command:
                    server = running.enter_context(subprocess.Popen(f"exec {command}", cwd=folder, **options))
                    running.callback(server.kill)
                    assert_shows(server.stdout.readline(), shown)
                else:
                    done = subprocess.run(command, cwd=folder, timeout=300, **options)
                    assert done.returncode == int(code or 0), f"$ {command}\n{done.stdout}"
                    assert_shows(done.stdout, shown)
                    if command.startswith("agenteval diff"):
                        diffs.append(done.returncode)
    return diffs
