"""agenteval as a newcomer gets it: installed, away from the checkout."""

import json
import re
import subprocess
import sys
import tomllib
from xml.etree import ElementTree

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
    agenteval = install(tmp_path, wheel) / "agenteval"
    out = run(agenteval, "demo", "demo", cwd=tmp_path)
    finding = re.search(r"^order_refund_001 .* regressed .*\n((?:  .*\n)+)", out, re.MULTILINE)
    assert finding, out
    assert "initiate_refund called twice" in finding[1]
    assert "model is simulated" in out
    assert "PLANNING_ERROR, STATE_TRACKING_ERROR" in run(agenteval, "show", "order_refund_001", cwd=tmp_path / "demo")


def test_an_install_from_git_carries_the_files_of_the_demo(tmp_path):
    install(tmp_path, "--no-deps", f"git+{ROOT.as_uri()}")
    [packaged] = tmp_path.glob("venv/lib/*/site-packages/agenteval/ui/demo/project")
    example = ["examples/refund_agent/agent.py", "examples/refund_agent/prompt.md"]
    tasks = run("git", "ls-tree", "-r", "-z", "--name-only", "HEAD", "tasks", cwd=ROOT).split("\0")[:-1]
    assert tasks and [name for name in [*example, *tasks] if not (packaged / name).is_file()] == []
    assert (tmp_path / "venv/bin/agenteval").exists()


def test_the_lowest_declared_versions_work(tmp_path):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert all(re.fullmatch(r"[\w-]+>=[\d.]+", requirement) for requirement in declared)
    lowest = [requirement.replace(">=", "==") for requirement in declared]
    programs = install(tmp_path, ROOT, *lowest, "pytest", "hypothesis")

    assert "order_refund_001" in run(programs / "agenteval", "demo", "demo", cwd=tmp_path)
    reports = [f"report.{extension}" for extension in ("txt", "json", "md", "html", "xml")]
    run(programs / "agenteval", "report", *(f"--output={name}" for name in reports), cwd=tmp_path / "demo")
    table, data, markdown, page, junit = ((tmp_path / "demo" / name).read_text() for name in reports)
    assert json.loads(data)["verdict"] == "regressed"
    assert all("order_refund_001" in report for report in (table, markdown, page))
    assert ElementTree.fromstring(junit).find(".//testcase[@name='order_refund_001']/failure") is not None

    # What the demo leaves out: a judge, patterns and their time limit, schemas of tools, and the edges of git.
    tests = ["tests/checks", "tests/tools", "tests/faults/test_patterns.py", "tests/repo"]
    run(programs / "python", "-m", "pytest", "-q", *tests, cwd=ROOT)
