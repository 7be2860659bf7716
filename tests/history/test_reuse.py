import random

import pytest

from agenteval.repo.notes import NOTES_REF
from tests.harness.upstream import echo
from tests.history.noting import lines_on, put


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


def test_a_branch_takes_its_base_from_the_note(branch, upstream):
    other = branch(gate={"method": "delta"})
    done = other.cli("diff")
    assert done.code == 0 and "For 1 of 1 tasks" in done.err
    assert list(map(echo, upstream.requests)) == ["good, reworded kind"]
    assert not lines_on(other, "main")  # it is not recorded again as this machine's own


def test_a_regression_is_confirmed_on_new_pairs(branch):
    other = branch("bad")
    assert other.json("diff").statuses == {"kind": "regressed"}
    assert "answer: good kind" in other.cli("show", "kind").out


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


@pytest.mark.parametrize(
    "config",
    [{"gate": {"max_increase": {"tokens": 1}}}, {"agent": {"python": "agent:answer", "env": ["REGION"]}}],
)
def test_not_where_a_note_cannot_tell_enough(branch, config):
    assert noted(branch(**config)) == 0


def test_not_where_head_uses_another_model(branch):
    other = branch(gate={"method": "delta"})
    other.write("llm.py", (other.path / "llm.py").read_text().replace("small", "tiny"))
    assert "noted earlier" not in other.cli("diff").err


@pytest.mark.parametrize("method", ["evidence", "delta"])
def test_a_provider_that_got_worse_since_does_not_block(branch, upstream, method):
    other = branch(gate={"method": method})
    upstream.reply = lambda body: "no"
    assert other.cli("diff").code == 0


@pytest.mark.parametrize("method", ["evidence", "delta"])
def test_an_unlucky_note_hides_no_breakage(branch, upstream, method):
    upstream.reply = lambda body: "no"
    other = branch("bad", gate={"method": method})
    upstream.reply = echo
    assert other.cli("diff").code == 1


@pytest.mark.parametrize("fetched_first", [True, False])
def test_a_repeat_is_free_and_the_same_whatever_came_between(branch, upstream, fetched_first):
    dice = random.Random(2)
    upstream.reply = lambda body: "good" if dice.random() < 0.7 else "no"
    other = branch(tasks="ab")
    from_ci = other.git("rev-parse", NOTES_REF)
    if not fetched_first:
        other.git("update-ref", "-d", NOTES_REF)
    first = other.json("diff")
    other.cli("run", "main")
    other.git("update-ref", NOTES_REF, from_ci)
    second = other.json("diff")
    assert ("noted earlier" in second.err) == fetched_first
    assert (second.statuses, second.json["suite"]) == (first.statuses, first.json["suite"])
    assert second.json["usage"]["model_calls"] == 0


def test_not_where_this_machine_has_changed_since(project, monkeypatch):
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
