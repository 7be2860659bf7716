"""Rows that trade places, and `--require`, through the command."""

import pytest

import agenteval
from agenteval.core.errors import AgentevalError

TEMPLATE = """\
dataset: q.csv
id: "{{ id }}"
description: "{{ id }}"
critical: "{{ must_hold }}"
evaluation: {must_contain: ["{{ word }}"], never_says: ["{{ ban | optional }}"]}
"""


def sheet(must_hold="", ban=""):
    return f"id,word,must_hold,ban\nbreaks,good,{must_hold},{ban}\nmends,bad,no,\nwrong,nowhere,,\n"


def branch(repo, on_base, on_head=None):
    (repo.path / "tasks/core/kind.yaml").unlink()
    repo.configure()
    repo.write("tasks/core/q.yaml", TEMPLATE)
    repo.write("tasks/core/q.csv", on_base)
    repo.branch()
    repo.write("prompt.txt", "bad")
    repo.write("tasks/core/q.csv", on_head or on_base)


def test_rows_trade_places_and_too_few_decide_no_claim(published):
    branch(published, sheet())
    result = agenteval.diff("main", repo=published.path)
    assert result.verdict == "ok" and result.statuses == ["traded", "higher", "unchanged"]
    assert {task.sheet for task in result.tasks} == {"tasks/core/q.csv"}
    assert (result.suite.claim, result.suite.fixed, result.suite.broken) == ("undecided", 1, 1)
    codes = {finding.code for finding in result.findings}
    assert "sheet-undecided" in codes and "never-passes" not in codes

    done = published.json("diff", "main", "--require", "no-worse", "--margin", "0.02")
    assert done.code == 4 and "claim-undecided" in done.codes and done.json["suite"]["tasks_needed"] > 3
    assert published.cli("diff", "main", "--require", "no-worse", "--margin", "0.9").code == 0
    with pytest.raises(AgentevalError, match=r"write 0\.02"):
        agenteval.diff("main", repo=published.path, margin=2)


@pytest.mark.parametrize(("on_base", "on_head"), [(sheet(must_hold="X"), sheet()), (sheet(ban="bad"), None)])
def test_a_row_that_base_calls_critical_or_that_broke_a_ban_blocks(published, on_base, on_head):
    branch(published, on_base, on_head)
    result = agenteval.diff("main", repo=published.path, margin=0.9)
    assert result.verdict == "regressed" and result.statuses[0] == "regressed"
    assert result.suite.claim not in ("better", "no_worse")


@pytest.mark.parametrize("source", ["both", "head"])
@pytest.mark.parametrize("row", ["fact", "added"])
def test_a_row_that_head_edits_or_adds_excuses_no_break(published, source, row):
    rows = "id,word,must_hold,ban\nbreaks,good,,\n"
    branch(published, f"{rows}fact,nowhere,,\n", f"{rows}{row},bad,,\n")
    done = published.json("diff", "main", "--tasks-from", source)
    assert (done.code, done.tasks["breaks"]["status"]) == (1, "regressed")


def test_an_agent_that_replays_base_is_no_worse_and_misses_better(published):
    assert published.cli("diff", "HEAD", "--require", "no-worse").code == 0
    done = published.json("diff", "HEAD", "--require", "better")
    assert done.code == 1 and "claim-missed" in done.codes


def test_an_unclear_mark_is_refused(published):
    branch(published, sheet(), sheet(must_hold="maybe"))
    done = published.cli("tasks")
    assert done.code == 2 and "row 2" in done.err and "neither yes nor no" in done.err
