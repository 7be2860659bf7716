"""Under the first rules, `45.00` was found in "145.00". Such a score must not count against today's."""

import json

import pytest

from agenteval.suite.checks.registry import SCORING_VERSION


@pytest.fixture(params=[{}, {"scoring_version": 2}], ids=["first", "second"])
def old(project, upstream, request):
    """A project whose committed baseline says that its failing task passed."""
    upstream.reply = lambda _: "I refunded 145.00."
    project.task("a", "45.00")
    project.task("b", "refunded")
    project.commit()
    assert project.cli("baseline", "save", "--trials", 4).code == 0
    stored = json.loads((project.path / "baselines/default.json").read_text())
    assert stored.pop("scoring_version") == SCORING_VERSION
    stored |= request.param
    stored["tasks"][0] |= {"scores": [1.0] * 4, "passed": [True] * 4}
    project.write("baselines/default.json", json.dumps(stored))
    project.commit()
    return stored


def test_the_commit_of_an_old_baseline_runs_again_and_saving_refreshes_it(project, old):
    done = project.json("diff", "--baseline", "default")
    assert (done.code, done.tasks["a"]["base"]["score"]) == (0, 0) and "baseline-run-again" in done.codes
    project.cli("baseline", "save", "--trials", 4)
    project.commit()
    assert "baseline-run-again" not in project.json("diff", "--baseline", "default").codes


def test_old_scores_without_their_code_neither_block_nor_pass(project, old):
    project.write("baselines/default.json", json.dumps(old | {"commit": "0" * 40, "fingerprint": "gone"}))
    project.commit()
    project.cli("run", "-o", "../today.json")
    for command in (["diff", "--baseline", "default"], ["compare", "baselines/default.json", "../today.json"]):
        done = project.json(*command)
        assert done.code == 4 and "scoring-rules-differ" in done.codes
        assert "regressed" not in done.statuses.values()


def test_the_log_gives_no_delta_across_scoring_rules(project, upstream):
    project.task("a", "a")
    project.commit()
    project.cli("run")
    note = json.loads(project.git("notes", "--ref", "agenteval", "show"))
    del note["scoring_version"]
    project.git("notes", "--ref", "agenteval", "add", "-f", "-m", json.dumps(note))
    project.commit()
    project.cli("run")
    new, first = project.json("log").json["commits"]
    assert (first["score"], new["delta"], new["scoring_changed"]) == (1, None, True)
    assert "scoring rules changed" in project.cli("log").out
    assert "Scoring rules changed" in project.cli("log", "--format", "html").out
