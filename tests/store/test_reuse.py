import random

import pytest

from tests.harness.upstream import echo
from tests.store.noting import lines_on, put


@pytest.fixture
def branch(project, upstream, monkeypatch, tmp_path):
    """A branch, after a machine with another cache has scored main."""

    def make(prompt="good, reworded", tasks=("kind",), **config):
        project.configure(**config)
        for name in tasks:
            project.task(name, "good")
        project.commit()
        project.cli("run")
        monkeypatch.setenv("AGENTEVAL_CACHE_DIR", str(tmp_path / "laptop"))
        project.branch()
        project.write("prompt.txt", prompt)
        upstream.requests.clear()
        return project

    return make


def noted(project, *flags):
    return project.json("diff", "--dry-run", *flags).json["sides"][0]["cached"]


@pytest.mark.parametrize("method", ["evidence", "delta"])
def test_a_note_neither_hides_a_breakage_nor_blames_the_branch_for_drift(branch, upstream, method):
    upstream.reply = lambda body: "no" if "unlucky" in echo(body) else "good"
    other = branch("new", tasks=("broken", "drifted", "fine", "unlucky"), gate={"method": method})
    failing = ("new broken", "new unlucky", "new drifted", "good drifted")
    upstream.reply = lambda body: "no" if echo(body) in failing else "good"
    done = other.json("diff")
    assert [name for name, status in done.statuses.items() if status == "regressed"] == ["broken", "unlucky"]
    assert done.json["base"]["summary"]["avg_tokens"] is None
    assert "answer: good" in other.cli("show", "broken").out
    assert "note-0" in [run["key"] for run in done.tasks["fine"]["base"]["runs"]]
    assert not any(task["id"] == "fine" for note in lines_on(other, "main") for task in note["tasks"])


def test_base_is_not_run_unless_head_uses_another_model(branch, upstream):
    other = branch(gate={"method": "delta"})
    assert "For 1 of 1 tasks" in other.cli("diff").err
    assert list(map(echo, upstream.requests)) == ["good, reworded kind"]
    other.write("llm.py", (other.path / "llm.py").read_text().replace("small", "tiny"))
    assert "noted earlier" not in other.cli("diff").err


def test_only_an_equal_and_recent_note_is_offered(branch, monkeypatch, upstream):
    other = branch()
    [note] = lines_on(other, "main~")
    [task] = note["tasks"]
    changes = ({"hash": "0"}, {"at": task["at"] - 8 * 86400}, {"at": task["at"] + 86400}, {"reusable": False})
    unfit = [note | {"tasks": [task | change]} for change in changes]
    put(other, *unfit, note | {"fingerprint": "0"}, note | {"format": 2}, note | {"project": "other/"}, ref="main~")
    assert noted(other) == 0
    put(other, note, ref="main~")
    assert [noted(other, *flags) for flags in ([], ["--no-cache"], ["--model", "large"])] == [1, 0, 0]
    monkeypatch.setenv("OPENAI_BASE_URL", upstream.url + "/elsewhere")
    assert noted(other) == 0


def test_not_where_a_limit_needs_bases_usage(branch):
    assert noted(branch(gate={"max_increase": {"tokens": 1}})) == 0


def test_a_repeat_is_free_and_the_same_whatever_came_between(branch, upstream):
    dice = random.Random(2)
    upstream.reply = lambda body: "good" if dice.random() < 0.7 else "no"
    other = branch(tasks="ab")
    first = other.json("diff")
    other.cli("run", "main")
    second = other.json("diff")
    assert "noted earlier" in second.err and second.json["usage"]["model_calls"] == 0
    assert (second.statuses, second.json["suite"]) == (first.statuses, first.json["suite"])
    other.write("prompt.txt", "good, reworded again")
    assert "noted earlier" not in other.cli("diff", "--offline").err  # a new comparison prefers the cache


def test_not_where_private_values_may_differ(project, monkeypatch, tmp_path):
    project.configure(agent={"python": "agent:answer", "env": ["REGION"]})
    project.task("kind", "good")
    project.branch()
    project.cli("run")
    project.cli("cache", "clear")
    project.write("prompt.txt", "good, reworded")
    monkeypatch.setenv("REGION", "north")
    assert noted(project) == 0
    monkeypatch.delenv("REGION")
    assert noted(project) == 1
    monkeypatch.setenv("AGENTEVAL_CACHE_DIR", str(tmp_path / "laptop"))
    assert noted(project) == 0
