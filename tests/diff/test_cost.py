"""What a diff spends: history, quick diffs, stopping early, and budgets."""

import shlex
import subprocess
import threading

import pytest

NAMES = [f"t{number}" for number in range(8)]


def asked(upstream, prompt):
    """The tasks whose trials reached the model with this prompt."""
    return [body["messages"][1]["content"] for body in upstream.requests if body["messages"][0]["content"] == prompt]


def finding(done, code):
    [found] = [one for one in done.json["findings"] if one["code"] == code]
    return found


@pytest.fixture
def known(project, upstream):
    """On a branch of main, whose tasks were scored one prompt edit earlier."""
    project.configure(models=[{"name": "small", "price": {"input": 1000, "output": 1000}}])
    for name in NAMES:
        project.task(name, "good")
    project.task("hard", "impossible")
    project.commit()
    project.cli("run", "--trials", 4)
    project.write("prompt.txt", "good base")
    project.branch()
    upstream.requests.clear()
    return project


@pytest.mark.parametrize("forget", ["cache", "notes"])
def test_a_quick_diff_of_a_harmless_edit_costs_under_one_run(known, upstream, forget):
    if forget == "cache":
        known.cli("cache", "clear")
    else:
        known.git("update-ref", "-d", "refs/notes/agenteval")
    known.write("prompt.txt", "good head")
    done = known.json("diff", "--quick")
    assert (done.code, sorted(asked(upstream, "good head")), asked(upstream, "good base")) == (0, NAMES, ["hard"])
    assert done.tasks["t0"]["base"]["score"] is None
    assert done.tasks["t0"]["history"] == {"score": 1, "trials": 4, "passed": 4}
    assert done.statuses["hard"] == "skipped" and "scores 0: hard." in finding(done, "quick-diff")["message"]
    assert "Mean score 1.00 in earlier runs → 1.00" in known.cli("report").out


def test_history_that_is_no_longer_true_blocks_nothing(known):
    known.write("prompt.txt", "bad base")
    known.git("switch", "-q", "main")
    known.task("any", "any")
    known.branch("later")
    known.write("prompt.txt", "bad head")
    for flags in (["--quick"], ["--strict"]):
        assert known.json("diff", *flags).code == 0


def test_a_branch_that_broke_a_task_does_not_teach_the_next_diff_to_skip_it(known):
    known.write("prompt.txt", "bad")
    known.commit()
    known.cli("run", "--trials", 6)
    known.write("prompt.txt", "bad still")
    assert known.json("diff", "main", "--quick").code == 1


def test_once_it_blocks_the_rest_are_left_for_the_command_that_it_prints(known):
    known.write("prompt.txt", "bad")
    done = known.json("diff")
    assert [done.statuses[name] for name in NAMES] == ["regressed"] * 3 + ["lower"] * 5
    again = known.json("diff", "--concurrency", 1)
    assert (again.statuses, again.json["usage"]["model_calls"]) == (done.statuses, 0)
    _, *command = shlex.split(finding(done, "not-confirmed")["fix"].partition(": ")[2])
    assert known.json(*command).statuses == dict.fromkeys(NAMES[3:], "regressed")


def test_a_regression_that_is_confirmed_within_max_calls_blocks(known):
    known.write("prompt.txt", "bad")
    assert known.json("diff", "--max-calls", 5, "--concurrency", 1).code == 4
    done = known.json("diff", "--max-calls", 25, "--concurrency", 1)
    assert (done.code, done.statuses["t0"], done.statuses["t7"]) == (1, "regressed", "error")


def test_a_regression_that_is_confirmed_within_max_seconds_blocks(known, upstream):
    known.write("prompt.txt", "bad")
    assert known.json("diff", "--task", "t0").code == 1
    over, reply = threading.Event(), upstream.reply
    upstream.reply = lambda body: over.wait() and reply(body)
    done = known.json("diff", "--max-seconds", 2)
    over.set()
    assert (done.code, done.statuses["t0"], done.statuses["t7"]) == (1, "regressed", "error")
    assert "max_seconds" in done.reasons


def test_a_dry_run_estimates_from_history_and_calls_nothing(known, upstream):
    known.write("prompt.txt", "good head")
    base, head = known.json("diff", "--dry-run").json["sides"]
    assert (base["to_run"], head["estimate"]["calls"], head["estimate"]["cost"]) == (0, 9, pytest.approx(9 * 0.015))
    assert head["estimate"]["minutes"] > 0 and not upstream.requests


def test_the_hook_can_be_quick(known, upstream, tmp_path):
    known.git("switch", "-q", "main")
    known.configure(models=[{"name": "small"}], hook={"quick": True})
    known.branch("later")
    known.git("init", "-q", "--bare", "-b", "main", str(tmp_path / "remote.git"))
    known.git("remote", "add", "origin", str(tmp_path / "remote.git"))
    known.git("push", "-q", "origin", "main")
    known.write("prompt.txt", "good head")
    known.commit()
    hook = known.spawn("hook", "run", stdin=subprocess.DEVNULL)
    _, said = hook.communicate()
    assert (hook.returncode, asked(upstream, "good base")) == (0, ["hard"]), (
        said
    )  # base itself must fail what is skipped
    assert set(asked(upstream, "good head")) == set(NAMES)
