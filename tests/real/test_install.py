"""`agenteval demo` as a newcomer gets it: installed, away from the checkout."""

import re
import subprocess
import sys

from tests.harness import ROOT


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, *what):
    """The bin folder of a fresh virtualenv."""
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    run(sys.executable, "-m", "pip", "--python", folder / "venv/bin/python", "install", "-q", *what, cwd=folder)
    return folder / "venv/bin"


def test_the_demo_runs_from_a_wheel(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", ROOT, cwd=tmp_path)
    [wheel] = tmp_path.glob("agenteval-*.whl")
    out = run(install(tmp_path, wheel) / "agenteval", "demo", "demo", cwd=tmp_path)
    finding = re.search(r"^order_refund_001 .* regressed .*\n((?:  .*\n)+)", out, re.MULTILINE)
    assert finding, out
    for words in ("initiate_refund called twice", "PLANNING_ERROR", "STATE_TRACKING_ERROR"):
        assert words in finding[1]
    assert "model is simulated" in out


def test_an_install_from_git_carries_the_files_of_the_demo(tmp_path):
    install(tmp_path, "--no-deps", f"git+{ROOT.as_uri()}")
    [packaged] = tmp_path.glob("venv/lib/*/site-packages/agenteval/demo/project")
    example = ["examples/refund_agent/agent.py", "examples/refund_agent/prompt.md"]
    tasks = run("git", "ls-tree", "-r", "-z", "--name-only", "HEAD", "tasks", cwd=ROOT).split("\0")[:-1]
    assert tasks and [name for name in [*example, *tasks] if not (packaged / name).is_file()] == []
    assert (tmp_path / "venv/bin/agenteval").exists()
