"""Tasks that crash, never pass or are flaky cannot catch a regression, and every report says so."""

import pytest

from agenteval.commands.guards.scores import tasks_that_show_nothing
from agenteval.core.results.reports import DiffResult, DiffSide, Scores, TaskDiff
from agenteval.ui.report.renderers import render

AGENT = "def answer(message): return {'kind': open('prompt.txt').read(), 'wrong': 'poor'}[message]"


@pytest.fixture
def suite(project):
    project.write("agent.py", AGENT)
    project.configure(gate={"method": "delta"}, run={"retries": 0})
    for name in ("dead", "kind", "wrong"):
        project.task(name, "good")
    project.branch()
    return project


def named(done):
    return {finding["task"]: finding["code"] for finding in done.json["findings"] if finding["task"]}


def test_a_task_that_never_finishes_is_untested_until_it_is_labelled(suite):
    done = suite.json("diff")
    assert (done.code, named(done)) == (4, {"dead": "both-sides-crash", "wrong": "never-passes"})
    assert suite.cli("check", "--task", "dead").code == 4
    suite.task("dead", "good", known_failure="No data yet.")
    suite.task("kind", "good", known_failure="It was slow.")
    labelled = suite.json("diff")
    assert labelled.code == 0 and labelled.tasks["dead"]["known_failure"] == "No data yet."
    assert labelled.tasks["dead"]["hash"] == done.tasks["dead"]["hash"]
    assert named(labelled) == {"dead": "known-failure", "kind": "known-failure-passes", "wrong": "never-passes"}
    table = suite.cli("diff")
    assert "wrong fails on both sides" in table.out and "wrong" not in table.err
    assert suite.cli("check").code == 0
    assert named(suite.json("run")) == {"dead": "known-failure", "kind": "known-failure-passes"}


def test_labels_hide_neither_a_regression_nor_a_suite_that_does_not_run(suite):
    for name in ("dead", "kind", "wrong"):
        suite.task(name, "good", known_failure="Trust me.")
    suite.write("prompt.txt", "poor")
    assert suite.json("diff").code == 1
    assert suite.json("diff", "--task", "dead").code == 4


def test_a_baseline_does_not_hide_a_task_that_never_finishes(suite):
    assert suite.cli("baseline", "save", "main").code == 0
    done = suite.json("diff", "--baseline", "main")
    assert (done.code, named(done)["dead"]) == (4, "both-sides-crash")


def test_a_task_that_crashes_now_and_then_is_not_untested(suite, tmp_path):
    crashes_four_times = f"""
        def answer(message):
            with open({str(tmp_path / "tries")!r}, "a") as tries:
                if message == "dead" and tries.write("x") and tries.tell() <= 4:
                    raise KeyError
            return "good"
    """
    suite.write("agent.py", crashes_four_times)
    suite.commit()
    suite.write("README.md", "Harmless.")
    done = suite.json("diff", "HEAD")
    assert [done.tasks["dead"][side]["runs"][0]["outcome"] for side in ("base", "head")] == ["crashed"] * 2
    assert done.code == 0


@pytest.mark.parametrize("format", ["table", "markdown", "html"])
def test_thousands_of_weak_tasks_take_a_line_for_each_kind(format):
    never, seldom = Scores(score=0, trials=3), Scores(score=0.2, trials=5, passed=1)
    tasks = [TaskDiff(id=f"t{n}", hash="h", status="unchanged", base=never, head=never) for n in range(1200)]
    tasks.append(TaskDiff(id="moody", hash="h", status="flaky", base=seldom, head=seldom))
    side = DiffSide(commit="c", library_hash="h")
    result = DiffResult(verdict="ok", base=side, head=side, tasks=tasks, findings=list(tasks_that_show_nothing(tasks)))
    assert [finding.task for finding in result.findings] == [task.id for task in tasks] and len(result.notices) == 2
    report = render(result, format).replace("`", "")
    assert report.count("1,200 tasks fail on both sides, so they are unlikely to catch a regression: t0, t1") == 1
    assert "1 too flaky to catch a regression" in report
