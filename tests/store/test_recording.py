import time

from tests.harness.upstream import Raw, echo
from tests.store.noting import FIXTURE, lines_on


def test_a_clean_commit_is_recorded_once_without_text_or_identity(project, upstream, monkeypatch):
    upstream.reply = lambda body: "good, and confidential"
    project.task("kind", "good", "unspoken")
    project.commit()
    project.git("config", "user.useConfigOnly", "true")
    for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
        monkeypatch.delenv(f"GIT_{name}")
    result = project.json("run").json
    [note] = lines_on(project)
    [task] = note["tasks"]
    assert (note["fingerprint"], note["library_hash"]) == (result["fingerprint"], result["library_hash"])
    assert (task["hash"], task["scores"], task["passed"]) == (result["tasks"][0]["hash"], [0.5], [False])
    assert note.keys() == {*FIXTURE, "scoring_version"} and task.keys() == {*FIXTURE["tasks"][0], "set", "samples"}
    assert not any(word in str(note) for word in ("confidential", "unspoken", "127.0.0.1"))
    tip = project.git("rev-parse", "refs/notes/agenteval")
    time.sleep(1)  # a replayed score is no younger
    project.cli("run")
    project.write("prompt.txt", "dirty")
    project.cli("run")
    assert project.git("rev-parse", "refs/notes/agenteval") == tip


def test_a_diff_records_the_least_rounds_of_each_sides_own_tasks(project):
    project.task("kind", "good")
    project.branch()
    project.write("prompt.txt", "bad")
    project.task("added", "added")
    project.commit()
    assert project.json("diff", "--tasks-from", "both").tasks["kind"]["head"]["trials"] > 3
    scores = [{task["id"]: task["scores"] for task in lines_on(project, ref)[0]["tasks"]} for ref in ("main", "HEAD")]
    assert scores == [{"kind": [1]}, {"added": [1], "kind": [0]}]


def test_outages_crashes_and_a_ref_that_cannot_be_written(project, upstream):
    project.configure(models=[{"retry": {"max_attempts": 1}}], run={"retries": 0})
    project.write(
        "agent.py", "from llm import ask\ndef answer(message): return 1/0 if message == 'b' else ask(message)"
    )
    upstream.reply = lambda body: Raw(status=500) if echo(body) == "c" else echo(body)
    for name in "abc":
        project.task(name, name)
    project.commit()
    project.cli("run", "--task", "b")
    assert not lines_on(project)
    obstacle = project.write(".git/refs/notes", "not a folder")
    unwritable = project.json("run", "--task", "a")
    assert unwritable.code == 0 and "are not recorded" in unwritable.err
    assert "scores-not-recorded" in unwritable.codes
    obstacle.unlink()
    project.cli("run")
    assert {task["id"]: task.get("reusable", True) for task in lines_on(project)[0]["tasks"]} == {"a": True, "b": False}


def test_a_git_note_does_not_stand_in_for_bases_trials(project, upstream, monkeypatch, tmp_path):
    project.configure(gate={"method": "delta"})
    project.task("kind", "good")
    project.branch()
    project.cli("run")
    monkeypatch.setenv("AGENTEVAL_CACHE_DIR", str(tmp_path / "laptop"))
    project.write("prompt.txt", "good, reworded")
    upstream.requests.clear()
    assert lines_on(project, "main") and project.json("diff", "--dry-run").json["sides"][0]["cached"] == 0
    assert project.cli("diff").code == 0 and len(upstream.requests) == 2
