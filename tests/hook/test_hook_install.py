import os
import shutil
import sys

import pytest

from tests.harness import ROOT
from tests.harness.samples import push


def executable(project, name, text):
    (file := project.write(name, text)).chmod(0o755)
    return file


@pytest.mark.parametrize("first_line", ["#!/bin/sh", "#!/usr/bin/env bash", "#!/bin/sh -e"])
def test_chains_the_hook_that_was_there_and_restores_it(published, first_line):
    original = f'{first_line}\n{{ echo "$1"; cat; }} > seen\ntest ! -e veto\n'
    script = executable(published, ".git/hooks/pre-push", original)
    assert [published.cli("hook", "install").code for _ in range(2)] == [0, 0]
    assert script.read_bytes() == (ROOT / "hooks/pre-push").read_bytes()
    published.git("tag", "v1")
    published.write("veto", "")
    assert push(published, "v1").code == 1
    line = f"refs/tags/v1 {published.git('rev-parse', 'v1')} refs/tags/v1 {'0' * 40}"
    assert (published.path / "seen").read_text() == f"origin\n{line}\n"
    published.cli("hook", "uninstall")
    assert script.read_text() == original and os.access(script, os.X_OK)
    assert os.listdir(script.parent) == ["pre-push"] and "agenteval" not in published.git("config", "--local", "-l")


def test_a_hook_that_goes_by_its_own_name_still_works(published):
    published.git("config", "core.hooksPath", ".hooks/_")
    executable(published, ".hooks/_/pre-push", '#!/usr/bin/env sh\nsh "$(dirname "$0")/../$(basename "$0")"\n')
    published.write(".hooks/pre-push", "echo linted >&2")
    published.cli("hook", "install", cwd="tasks")
    done = push(published, "main:copy")
    assert done.code == 0 and "linted" in done.err and "agenteval: copy" in done.err


def test_a_linked_worktree_shares_the_hook(published, tmp_path):
    published.git("worktree", "add", "-q", str(tmp_path / "linked"))
    published.cli("hook", "install", cwd=tmp_path / "linked")
    assert (published.path / ".git/hooks/pre-push").exists()
    assert "changes neither" in push(published, "linked", cwd=tmp_path / "linked").err


def test_never_overwrites_or_removes_another_hook(published):
    executable(published, ".git/hooks/pre-push", "first")
    published.cli("hook", "install")
    script = executable(published, ".git/hooks/pre-push", "second")
    assert published.cli("hook", "install").code == 2
    assert "nothing was removed" in published.cli("hook", "uninstall").out
    assert sorted(file.read_text() for file in script.parent.iterdir()) == ["first", "second"]


def test_needs_no_virtualenv_and_says_when_agenteval_is_gone(published, monkeypatch, tmp_path):
    published.cli("hook", "install")
    (tools := tmp_path / "bin").mkdir()
    for name in ("git", "cat", "dirname", "grep"):
        (tools / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tools))
    published.write("click.py", "raise SystemExit('the project shadowed a library')")
    assert "changes neither" in push(published, "main:one").err
    published.git("config", "agenteval.hookPython", sys.executable + "-gone")
    done = push(published, "main:two")
    assert done.code == 1 and "cannot find agenteval" in done.err


def test_tags_notes_and_deletions_do_not_even_start_python(published):
    published.git("push", "-q", "origin", "main:old")
    published.cli("hook", "install")
    published.git("config", "agenteval.hookPython", shutil.which("false"))
    published.git("tag", "-a", "v1", "-m", "One")
    published.git("notes", "--ref", "agenteval", "add", "-m", "{}")
    assert push(published, "v1", "refs/notes/agenteval", ":old", "main").code == 0
    assert push(published, "main:new").code == 1


def test_says_what_stands_in_the_way(empty):
    assert "agenteval init" in empty.cli("hook", "install").err
    empty.configure()
    empty.git("config", "core.hooksPath", os.devnull)
    assert "turns hooks off" in empty.cli("hook", "install").err


def test_a_hook_with_no_task_to_run_is_not_said_to_check_pushes(project):
    def item():
        return project.json("check", "--inputs", "questions.txt").json["items"][-1]

    project.write("questions.txt", "Hello\n")
    assert "no push is tested" in project.cli("hook", "install").out
    without = item()
    assert without["status"] == "skipped" and "`dataset: questions.txt`" in without["detail"]
    project.write("tasks/questions.txt", "Hello\n")
    project.write("tasks/questions.yaml", "dataset: questions.txt\n")
    assert item()["status"] == "ok" and "Warning" not in project.cli("hook", "install").out
    project.configure(hook={"sets": ["core"]})
    assert "selects no task" in item()["detail"]
