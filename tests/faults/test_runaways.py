"""A trial that uses far more than its task ever did is stopped, with default settings."""

import pytest

from tests.harness.upstream import completion, echo

# It makes as many calls as the prompt's last word says, and goes on after an error.
AGENT = """\
from llm import ask

def answer(message):
    prompt = open("prompt.txt").read()
    for step in range(int(prompt.split()[-1])):
        try:
            reply = ask(f"{prompt} {message} {step}")
        except KeyError:
            pass
    return reply
"""
FOR_EVER = "good 1000000"


def start(project, tasks, calls):
    project.write("agent.py", AGENT)
    project.write("prompt.txt", f"good {calls}")
    for number in range(tasks):
        project.task(f"t{number}", "good")
    project.branch()


@pytest.mark.parametrize("tokens", [20_000, 10])
def test_a_loop_is_blocked_in_under_300_calls(project, upstream, tokens):
    def reply(body):
        answer = completion(body, {"role": "assistant", "content": echo(body)})
        answer.body["usage"] = {"prompt_tokens": tokens if FOR_EVER in echo(body) else 10, "completion_tokens": 5}
        return answer

    upstream.reply = reply
    start(project, tasks=10, calls=1)
    project.write("prompt.txt", FOR_EVER)
    done = project.json("diff")
    assert done.code == 1 and len(upstream.requests) < 300
    for task in done.tasks.values():
        trial = task["head"]["runs"][0]
        assert trial["score"] == 0 and "runaway" in trial["error"]
        assert project.trace(trial)[-1]["retries"] == 0


@pytest.mark.parametrize(("has_history", "calls"), [(False, 100), (True, 15)])
def test_a_run_stops_a_loop_too(project, upstream, has_history, calls):
    start(project, tasks=1, calls=1)
    if has_history:
        project.cli("run")
    upstream.requests.clear()
    project.write("prompt.txt", FOR_EVER)
    assert "runaway" in project.only_trial()["error"] and len(upstream.requests) == calls


def test_a_change_that_needs_many_more_calls_is_told_how_to_go_on(project):
    start(project, tasks=1, calls=1)
    project.write("prompt.txt", "good 16")
    done = project.cli("diff")
    assert done.code == 1 and "run: {max_trial_calls: 150}" in done.out
    project.configure(run={"max_trial_calls": 150})
    assert project.cli("diff").code == 0


def test_an_agent_that_always_made_many_calls_is_not_stopped(project):
    start(project, tasks=2, calls=17)
    project.configure(run={"concurrency": 1})  # so that head goes first on one task
    project.write("prompt.txt", "good and kind 18")
    done = project.json("diff")
    assert done.code == 0 and [task["head"]["score"] for task in done.tasks.values()] == [1, 1]


def test_long_trials_do_not_each_read_the_history(project, monkeypatch, tmp_path):
    start(project, tasks=6, calls=16)
    log = tmp_path / "git.log"
    monkeypatch.setenv("GIT_TRACE", str(log))
    assert project.cli("run").code == 0
    assert log.read_text().count("--first-parent") == 1
