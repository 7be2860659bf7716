"""What a program or a log gets from a command that fails or takes long."""

import json
import signal
import threading

import pytest

from agenteval.ui.cli import progress


@pytest.mark.parametrize(
    ("args", "cause", "message"),
    [
        ("dif --format json", "usage", "No such command"),
        ("diff --quik --format=json", "usage", "--quick"),
        ("run --format json --trials many", "usage", "--trials"),
        ("run --brief --format csv", "input", "--brief prints JSON"),
        ("diff mian..HEAD --format json", "input", "Did you mean `main`?"),
        ("run --format json -o prompt.txt/out.json", "input", "prompt.txt"),
    ],
)
def test_an_error_is_one_json_document(project, args, cause, message):
    project.task("kind", "good")
    done = project.cli(*args.split())
    assert (done.code, done.json["exit_code"], done.json["kind"], done.json["cause"]) == (2, 2, "error", cause)
    assert message in done.json["message"] and message in done.err and "verdict" not in done.json


def test_mistakes_in_files_come_with_their_lines(project):
    project.write("tasks/a.yaml", "id: a\ninput: {message: hi}\ntitel: x")
    [problem] = project.json("run").json["problems"]
    assert (problem["path"], problem["line"]) == ("tasks/a.yaml", 3) and "title" in problem["text"]


def test_the_json_of_an_error_has_no_key(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "sk-0123456789abcdef")
    project.task("kind", "good")
    assert "Unknown task `[key hidden]`" in project.json("run", "--task", "sk-0123456789abcdef").json["message"]


def test_a_bug_is_json_too(project, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("agenteval.commands.listing.list_tasks", lambda *_: 1 / 0)
    done = project.json("tasks")
    [log] = tmp_path.glob("agenteval-*.log")
    assert (done.code, done.json["cause"]) == (2, "bug") and str(log) in done.json["message"]


def test_an_interruption_is_json_too(project, upstream):
    asked, interrupted = threading.Event(), threading.Event()
    upstream.reply = lambda body: asked.set() or str(interrupted.wait(30))
    project.task("kind", "good")
    process = project.spawn("run", "--format", "json")
    assert asked.wait(30)
    process.send_signal(signal.SIGINT)
    interrupted.set()
    assert (json.loads(process.communicate()[0])["cause"], process.returncode) == ("interrupted", 130)


def test_a_log_gets_a_line_while_a_trial_is_still_running(project, upstream, monkeypatch):
    logged = threading.Event()
    real_warn = progress.warn

    def warn(text):
        real_warn(text)
        if "of 1 trials" in text:
            logged.set()

    monkeypatch.setattr(progress, "_SECONDS_PER_LOG_LINE", 0.01)
    monkeypatch.setattr(progress, "warn", warn)
    upstream.reply = lambda body: "good" if logged.wait(30) else "nothing was logged"
    project.task("kind", "good")
    done = project.json("run")
    assert done.tasks["kind"]["passed"] == 1 and " 0 of 1 trials · " in done.err
