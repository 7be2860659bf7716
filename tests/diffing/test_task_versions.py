"""Scores from different versions of a task are never compared."""

import pytest


@pytest.fixture
def reworked(project):
    """The branch breaks the agent, weakens one task, deletes another and adds a third."""
    project.configure(gate={"method": "delta"})
    project.task("weakened", "good")
    project.task("deleted", "good")
    project.task("same", "same")
    project.branch()
    project.write("prompt.txt", "bad")
    project.task("weakened", "weakened")
    project.task("added", "added")
    (project.path / "tasks/core/deleted.yaml").unlink()
    project.commit()
    return project


def test_refuses_before_any_model_call(reworked, upstream):
    done = reworked.json("diff", "main..HEAD")
    assert (done.code, done.json["verdict"], done.json["tasks"], upstream.requests) == (3, "refused", [], [])
    assert done.json["library_changes"] == {"added": ["added"], "removed": ["deleted"], "edited": ["weakened"]}
    table = reworked.cli("diff", "main..HEAD").out
    assert "tasks edited: weakened" in table and "agenteval diff main..HEAD --tasks-from head" in table
    assert table.index("--tasks-from both") < table.index("--tasks-from head")


@pytest.mark.parametrize(
    ("flags", "regressed", "unchanged"),
    [
        (["--tasks-from", "head"], [], ["added", "same", "weakened"]),
        (["--tasks-from", "base"], ["deleted", "weakened"], ["same"]),
        (["--tasks-from", "main"], ["deleted", "weakened"], ["same"]),
        (["--tasks-from", "both"], ["deleted@base", "weakened@base"], ["added", "same", "weakened"]),
        (["--common"], [], ["same"]),
        (["--task", "same"], [], ["same"]),
    ],
)
def test_ways_on(reworked, flags, regressed, unchanged):
    done = reworked.json("diff", "main..HEAD", *flags)
    assert done.statuses == dict.fromkeys(regressed, "regressed") | dict.fromkeys(unchanged, "unchanged")
    assert done.code == bool(regressed)


def test_accepting_a_task_accepts_its_base_version(reworked):
    reworked.commit("Meant\n\nAgenteval-Accept: weakened\nAgenteval-Accept: deleted")
    assert reworked.cli("diff", "--tasks-from", "both").code == 0


def test_the_merge_base_comes_first_where_main_moved(project):
    project.task("kind", "good")
    project.branch()
    project.git("switch", "-q", "main")
    project.task("newer", "good")
    project.commit()
    assert project.json("diff", "main..feature").json["reasons"][0].startswith("agenteval diff main...feature")


def test_dropping_a_tag_does_not_hide_a_task(project):
    project.task("kind", "good", tags=["ci"])
    project.task("plain", "plain", tags=["ci"])
    project.branch()
    project.task("kind", "good")
    project.write("prompt.txt", "bad")
    assert project.json("diff", "--tags", "ci").statuses["kind"] == "regressed"


def test_nothing_in_common_is_not_ok(reworked):
    done = reworked.cli("diff", "--common", "--task", "weakened")
    assert done.code == 2 and "No selected task is left" in done.err
