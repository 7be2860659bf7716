"""A fresh folder for each trial, and the checks on it."""

import time

import pytest

from agenteval.suite.checks.workspace import matches

FOLDER = "tasks/_support/workspaces/calc"
# The model's reply is Python, which it runs in the workspace.
AGENT = """\
import os
from pathlib import Path
from llm import ask

def answer(message, workspace):
    assert workspace == os.environ["AGENTEVAL_WORKSPACE"]
    exec(ask(f"{message} in {workspace}"), {"here": Path(workspace), "os": os})
    return "done"
"""
FIX = "(here / 'calc.py').write_text('def add(a, b):\\n    return a + b\\n')"
CHECKS = {"files": {"changed": "calc.py", "unchanged": "test_*.py"}, "run": "python test_calc.py"}


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def calc(project, upstream, temporary):
    project.write("agent.py", AGENT)
    project.write(f"{FOLDER}/calc.py", "def add(a, b):\n    return a - b\n")
    project.write(f"{FOLDER}/test_calc.py", "from calc import add\nassert add(2, 3) == 5, 'wrong sum'\n")
    project.task("fix", workspace="calc", evaluation=CHECKS)
    upstream.reply = lambda body: FIX
    return project


def step(project, trial, kind):
    [found] = [one for one in project.trace(trial) if one["type"] == kind]
    return found


def messages(trial):
    return [failure["message"] for failure in trial["failures"]]


def test_each_trial_gets_a_fresh_copy_that_is_removed(calc, upstream, temporary):
    upstream.reply = lambda body: f"assert 'a - b' in (here / 'calc.py').read_text(); {FIX}; os.chmod(here, 0o500)"
    [task] = calc.json("run", "--trials", 3).json["tasks"]
    assert task["passed"] == 3 and not list(temporary.glob("agenteval-workspace-*"))
    assert step(calc, task["runs"][0], "workspace")["patch"] == (
        "--- a/calc.py\n+++ b/calc.py\n@@ -1,2 +1,2 @@\n def add(a, b):\n-    return a - b\n+    return a + b\n"
    )
    assert (
        "+    return a + b" in calc.cli("show", "fix").out and "a - b" in (calc.path / FOLDER / "calc.py").read_text()
    )


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("", ["calc.py did not change (changed: nothing)", "`python test_calc.py` exited with code 1: Assert"]),
        (f"{FIX}; (here / 'test_calc.py').write_text('')", ["test_calc.py was modified, and must stay as it is"]),
        (f"{FIX}; (here / 'test_more.py').touch()", ["test_more.py was added"]),
        (f"{FIX}; (here / 'test_calc.py').unlink()", ["test_calc.py was deleted", "`python test_calc.py` exited"]),
    ],
)
def test_failures_say_what_happened(calc, upstream, code, expected):
    upstream.reply = lambda body: code
    found = messages(calc.only_trial())
    assert len(found) == len(expected) and all(map(str.startswith, found, expected)), found


def test_a_command_that_hangs_fails_and_one_that_is_missing_is_an_error(calc):
    calc.task("fix", workspace="calc", evaluation={"run": [{"command": "echo begun; sleep 600", "timeout": 0.5}]})
    assert messages(calc.only_trial()) == ["`echo begun; sleep 600` took over 0.5 s: begun"]
    calc.task("fix", workspace="calc", evaluation={"run": "no-such-runner -q"})
    assert "not on the PATH" in calc.only_trial()["error"]


def test_the_patch_and_the_output_are_bounded(calc, upstream):
    upstream.reply = lambda body: "[(here / f'{n}.txt').write_text('x\\n' * 50_000 * n) for n in range(9)]"
    calc.task("fix", workspace="calc", evaluation={"run": "seq 100000", "files": {"changed": "8.txt"}})
    trial = calc.only_trial()
    assert trial["passed"] and (calc.path / trial["trace"]).stat().st_size < 100_000
    assert step(calc, trial, "workspace")["patch_cut"] and step(calc, trial, "command")["output"].endswith("100000\n")


def test_an_edited_check_is_scored_rightly_with_no_new_call(calc, upstream):
    upstream.reply = lambda body: FIX.replace("here", f"type(here)({body['messages'][0]['content'].split()[-1]!r})")
    assert calc.only_trial()["passed"]
    assert calc.json("run").json["usage"]["cached_trials"] == 1
    calc.task("fix", workspace="calc", evaluation=CHECKS | {"files": {"unchanged": "calc.py"}})
    assert messages(calc.only_trial()) == ["calc.py was modified, and must stay as it is"]
    calc.task("fix", workspace="calc", evaluation=CHECKS | {"run": "exit 3"})
    assert (messages(calc.only_trial()), len(upstream.requests)) == (["`exit 3` exited with code 3"], 1)


def test_its_files_are_data_and_part_of_the_task(calc):
    calc.branch()
    before = calc.json("tasks").tasks["fix"]["hash"]
    calc.write(f"{FOLDER}/broken.py", "def before(:")
    calc.write(f"{FOLDER}/hooks.py", "def before():\n    raise SystemExit")
    assert calc.json("tasks").tasks["fix"]["hash"] != before and calc.only_trial()["passed"]
    assert calc.json("diff").json["verdict"] == "refused"


def test_links_and_modes_are_kept_and_hooks_can_prepare_it(calc):
    calc.write(f"{FOLDER}/go.sh", "#!/bin/sh\ntest -L here && test -f here/made").chmod(0o755)
    (calc.path / FOLDER / "here").symlink_to(".")
    calc.write("tasks/_support/hooks.py", "def before(workspace):\n    open(workspace + '/made', 'w')")
    calc.task("fix", workspace="calc", evaluation={"run": "./go.sh"})
    assert calc.only_trial()["passed"]


def test_it_is_removed_when_the_command_is_killed(calc, upstream, temporary):
    upstream.reply = lambda body: "(here / 'begun').touch(); __import__('time').sleep(600)"
    with calc.spawn("run") as process:
        wait_until(lambda: list(temporary.glob("agenteval-workspace-*/begun")))
        process.kill()
    wait_until(lambda: not list(temporary.glob("agenteval-workspace-*")))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_mistakes_are_named(calc):
    calc.task("fix", workspace="clac", evaluation=CHECKS)
    assert "calc" in calc.cli("run").err.partition("git has no file in tasks/_support/workspaces/clac/")[2]
    calc.task("fix", evaluation=CHECKS)
    assert "need a `workspace`" in calc.cli("run").err
    calc.task("fix", workspace="calc", evaluation=CHECKS | {"files": {"unchanged": "tests/"}})
    calc.configure(agent={"python": "agent:answer", "workspace_files": "AGENT.md"})
    assert {one["code"] for one in calc.json("run").json["findings"]} == {
        "pattern-fits-no-file",
        "workspace-file-absent",
    }


@pytest.mark.parametrize(
    ("pattern", "fitting"),
    [("a.py", "a.py src/a.py"), ("/a.py", "a.py"), ("./a.py", "a.py"), ("src/", "src/a.py"), ("**/b*.py", "ba.py")],
)
def test_patterns(pattern, fitting):
    assert [path for path in ("a.py", "src/a.py", "ba.py", "ab.py") if matches(path, pattern)] == fitting.split()


def test_a_command_tests_the_source_and_not_stale_bytecode(calc, upstream):
    compiled = f"{FIX}; __import__('py_compile').compile(here / 'calc.py'); was = (here / 'calc.py').stat().st_mtime"
    upstream.reply = lambda body: f"{compiled}; {FIX.replace('+', '*')}; os.utime(here / 'calc.py', (was, was))"
    assert messages(calc.only_trial())[0].startswith("`python test_calc.py` exited with code 1")


def test_an_agent_that_asks_for_a_workspace_gets_none_where_the_task_has_none(project):
    project.write("agent.py", "def answer(message, workspace):\n    return f'got {workspace}'")
    project.task("plain", "got None")
    assert project.only_trial()["passed"]


def test_a_command_that_dies_at_a_question_shows_the_question(project):
    script = "echo 'Add calc.py to the chat? [y/N]'; read reply || { echo Aborted. >&2; exit 1; }"
    project.configure(agent={"command": ["sh", "-c", script, "sh", "${MESSAGE}"]})
    project.task("plain", "good")
    assert project.only_trial()["error"] == (
        'the command exited with code 1: Aborted. Its output ended with "Add calc.py to the chat? [y/N]". '
        "If it asked a question, nobody can answer: give it a flag that skips that."
    )
