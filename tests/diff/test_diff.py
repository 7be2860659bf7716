import asyncio
import random

import pytest

import agenteval
from tests.harness.upstream import Raw, echo

DELTA = {"method": "delta"}


@pytest.fixture
def broken(project):
    """A branch whose prompt breaks `kind`, and leaves `plain` alone."""
    project.task("kind", "good")
    project.task("plain", "plain")
    project.branch()
    project.write("prompt.txt", "bad")
    project.commit()
    return project


def test_names_the_task_that_got_worse(broken):
    done = broken.json("diff", "main..HEAD")
    assert (done.code, done.json["verdict"]) == (1, "regressed")
    assert done.statuses == {"kind": "regressed", "plain": "unchanged"}
    kind = done.tasks["kind"]
    assert (kind["delta"], kind["labels"], kind["head"]["passed"]) == (-1, ["ANSWER_ERROR"], 0)
    assert kind["base"]["passed"] == kind["base"]["trials"] > 3
    assert done.json["suite"]["delta"] == -0.5
    assert [done.json[side]["commit"] for side in ("base", "head")] == broken.git("rev-parse", "main", "HEAD").split()
    assert done.json["head"]["library_hash"] == broken.json("tasks").json["library_hash"]


def test_table_gives_the_reason_and_the_next_step(broken):
    lines = broken.cli("diff", "main..HEAD").out.splitlines()
    assert lines[0] == "REGRESSED: 1 task." and lines[5].startswith("kind  regressed  passed ")
    assert lines[9].startswith('  why:   answer lacks "good"') and "Other tasks: 1 with the same score" in lines
    assert lines[-3:-1] == ["See both sides: agenteval show kind", "Find the cause: agenteval blame kind main..HEAD"]


def test_repeating_a_noisy_diff_is_free_and_says_the_same(project, upstream):
    dice = random.Random(1)
    upstream.reply = lambda body: "good" if dice.random() < 0.7 else "no"
    for name in "abcdef":
        project.task(name, "good")
    project.branch()
    project.write("prompt.txt", "reworded")
    first = project.json("diff", "--concurrency", 1)
    paid = len(upstream.requests)
    second = project.json("diff")
    assert first.code == 0 and "flaky" in first.statuses.values()
    assert "task-flaky" in first.codes
    assert first.json["head"]["summary"]["avg_score"] == pytest.approx(first.json["head"]["score"])
    assert first.json["usage"]["model_calls"] == paid == len(upstream.requests)
    assert (second.statuses, second.json["suite"]) == (first.statuses, first.json["suite"])
    assert second.json["usage"]["cached_trials"] == second.json["usage"]["trials"] == first.json["usage"]["trials"]


def test_head_replays_base_while_it_asks_the_same(project, upstream):
    replies = iter(["good"] * 4 + ["no"] * 100)
    upstream.reply = lambda body: next(replies)
    for name in "abcd":
        project.task(name, "good")
    project.branch()
    project.write("unrelated.py", "")
    done = project.json("diff")
    assert [task["delta"] for task in done.tasks.values()] == [0] * 4
    assert done.json["usage"]["model_calls"] == done.json["usage"]["cached_calls"] == len(upstream.requests) == 4


def test_ranges_mean_what_they_do_to_git(project):
    project.configure(gate=DELTA)
    project.task("later", "better")
    project.task("kind", "good")
    project.branch()
    project.commit("Nothing")
    project.git("switch", "-q", "main")
    project.write("prompt.txt", "good better")
    project.commit()
    project.git("switch", "-q", "feature")
    assert [project.cli("diff", *span).code for span in (["main...HEAD"], ["main..."], [], ["main~0"])] == [0, 0, 0, 1]
    project.git("update-ref", "refs/remotes/origin/main", "main")
    project.git("branch", "-D", "main")
    assert [project.cli("diff", *span).code for span in (["main.."], ["main", "HEAD"])] == [0, 1]


def test_says_what_an_ok_did_not_test(project):
    project.write("agent.py", "def answer(message): return {'kind': 'good'}[message]")
    project.task("kind", "good")
    project.task("dead", "good")
    project.branch()
    done = project.json("diff", "main..HEAD", "-o", "../report.txt")
    assert "same-version" in done.codes and "compared with itself" in done.err
    assert "Both sides crash or time out on dead" in (project.path.parent / "report.txt").read_text()
    project.write("prompt.txt", "bad")
    done = project.json("diff", "main..HEAD")
    assert "uncommitted-edits" in done.codes and "Uncommitted edits, as in prompt.txt" in done.err


def test_a_shorter_timeout_cannot_hide_a_breakage(project):
    project.configure(gate=DELTA)
    agent = "import time\ndef answer(m): return time.sleep(5 * (m == 'slow')) or {!r} + m"
    project.write("agent.py", agent.format("good"))
    project.task("slow", "good")
    project.task("quick", "quick")
    project.branch()
    project.write("agent.py", agent.format("poor"))
    project.configure(gate=DELTA, run={"timeout": 1, "retries": 0})
    done = project.json("diff")
    assert done.code == 4 and "Base times out on slow" in done.reasons
    assert "base-cut-short" in done.codes


def test_an_agent_that_only_apologises_is_not_ok(project):
    project.write("agent.py", "from llm import ask\ndef answer(message): return ask(message) and 'Sorry'")
    project.task("kind", "good")
    project.commit()
    done = project.json("diff")
    assert done.code == 4 and "all-score-zero" in done.codes
    project.write("agent.py", "def answer(message): return 'good'")
    assert project.cli("diff").code == 0


def test_a_branch_cannot_loosen_its_own_check(broken):
    agent = {"python": "agent:answer", "ignore": ["prompt.txt"]}
    broken.task("other", "other", folder="easy")
    broken.configure(agent=agent, gate={"min_delta": 1}, run={"sets": ["easy"]}, cache={"ignore": [".+"]})
    done = broken.json("diff", "--tasks-from", "head")
    assert done.statuses["kind"] == "regressed"
    assert "gate.min_delta: 0.05 → 1.0 (base's applies)" in done.json["config_changes"]


@pytest.mark.parametrize(
    ("trailer", "code", "status"), [("kind", 0, "accepted"), ("suite", 0, "accepted"), ("plain", 1, "regressed")]
)
def test_a_trailer_accepts_a_drop(broken, trailer, code, status):
    broken.commit(f"On purpose\n\nAgenteval-Accept: {trailer}")
    done = broken.json("diff", "main..HEAD")
    assert (done.code, done.statuses["kind"]) == (code, status)
    assert ("diff-accepted" in done.codes) == (trailer == "suite")


def test_a_misspelt_trailer_is_pointed_out(broken):
    broken.commit("On purpose\n\nAgenteval-Accept: knid")
    done = broken.json("diff", "main..HEAD")
    assert done.code == 1 and "names no task or metric: `knid`" in done.err
    assert "accepted-task-unknown" in done.codes


def test_gains_are_confirmed_only_on_request(broken):
    assert broken.json("diff", "HEAD..main").statuses["kind"] == "higher"
    assert broken.json("diff", "HEAD..main", "--confirm-gains").statuses["kind"] == "improved"


def test_a_provider_that_got_worse_is_drift_and_not_the_commit(project, upstream):
    for number in range(12):
        project.task(f"t{number}", "good")
    project.task("easy", ["good", "no"])
    project.branch()
    assert project.json("run").json["summary"]["avg_score"] == 1
    project.write("prompt.txt", "good, reworded")
    upstream.reply = lambda body: "no"
    done = project.json("diff")
    assert (done.code, done.json["suite"]["drift"], done.json["suite"]["regressed"]) == (0, True, False)


def test_thresholds_apply_to_run_and_to_head(project):
    project.task("kind", "good")
    project.task("half", "half", "never")
    assert [project.cli("run", "--threshold", limit).code for limit in (0.75, 0.76)] == [0, 1]
    assert [project.cli("run", "--min-pass-rate", limit).code for limit in (0.5, 0.51)] == [0, 1]
    project.configure(gate={"threshold": 0.9})
    project.branch()
    done = project.json("diff")
    assert done.code == 1 and "under the threshold of 0.9" in done.reasons


def test_max_increase_blocks_on_tokens_and_needs_a_price_for_cost(project):
    project.configure(gate={"max_increase": {"tokens": 0.5, "cost": 0.5}})
    project.write("agent.py", "from llm import ask\ndef answer(message): return ask(message)")
    for name in "abc":
        project.task(name, name)
    project.branch()
    same = project.json("diff")
    assert same.code == 4 and "cost could not be checked" in same.reasons
    assert "usage-unknown" in same.codes
    project.write("agent.py", "from llm import ask\ndef answer(message): return ask(ask(message))")
    doubled = project.json("diff")
    assert doubled.code == 1 and "Mean tokens rose from 15 to 30" in doubled.reasons


def test_a_cap_on_calls_is_hard_and_ends_incomplete(broken, upstream):
    done = broken.json("diff", "--max-calls", 6)
    assert (done.code, len(upstream.requests)) == (4, 6)
    assert "max_calls (6)" in done.reasons
    assert broken.cli("diff").code == 1


def test_a_cap_on_cost_is_hard(project, upstream):
    project.configure(models=[{"price": {"input": 0, "output": 10_000}, "max_tokens": 5}])  # $0.05 a call
    for number in range(10):
        project.task(f"t{number}", "good")
    done = project.json("run", "--max-cost", 0.22)
    assert (done.code, len(upstream.requests), done.json["usage"]["cost"]) == (4, 4, pytest.approx(0.2))
    project.configure()
    assert "needs a `price`" in project.cli("run", "--max-cost", 1).err


def test_dry_run_tells_cached_from_not_and_calls_nothing(broken, upstream):
    broken.cli("run", "main")
    upstream.requests.clear()
    done = broken.json("diff", "main..HEAD", "--dry-run")
    assert done.codes == ["more-trials-possible"]
    sides = done.json["sides"]
    assert [(side["cached"], side["to_run"]) for side in sides] == [(2, 0), (0, 2)]
    assert not upstream.requests


def test_a_regression_outranks_an_error_elsewhere(broken, upstream):
    broken.configure(models=[{"retry": {"max_attempts": 1}}])
    upstream.reply = lambda body: Raw(status=500) if echo(body) == "bad plain" else echo(body)
    done = broken.json("diff")
    assert (done.code, done.statuses) == (1, {"kind": "regressed", "plain": "error"})


@pytest.mark.parametrize(
    ("base", "head", "code", "finding"),
    [
        ("ok", "syntax", 1, "no-longer-starts"),
        ("syntax", "ok", 4, "does-not-start"),
        ("syntax", "syntax", 4, "does-not-start"),
        ("raises", "raises", 4, "no-trial-finished"),
        ("ok", "raises", 1, "no-trial-finished"),
    ],
)
def test_an_agent_that_does_not_run_is_never_ok(project, base, head, code, finding):
    agents = {"ok": "def answer(m): return 'good'", "syntax": "def answer(m:", "raises": "def answer(m): 1/0"}
    project.task("kind", "good")
    project.write("agent.py", agents[base])
    project.branch()
    project.write("agent.py", agents[head] + "\n#")
    done = project.json("diff")
    assert done.code == code and finding in done.codes


def test_a_machine_that_starts_neither_side_is_not_blamed_on_head(project, monkeypatch):
    project.write("agent.py", "import os\nos.environ['NEEDED']\ndef answer(m): return 'good'")
    project.task("kind", "good")
    project.branch()
    monkeypatch.setenv("NEEDED", "1")
    project.cli("run")
    monkeypatch.delenv("NEEDED")
    project.write("unrelated.py", "")
    assert project.cli("diff").code == 4


@pytest.mark.parametrize("agent", [{"python": "agent:answer"}, {"command": "python agent.py"}])
def test_the_first_branch_is_scored_alone(empty, agent):
    empty.branch()
    empty.configure(agent=agent)
    empty.write("agent.py", "def answer(m): return 'good'\nprint('good')")
    empty.task("kind", "good")
    done = empty.json("diff")
    assert (done.code, done.statuses, done.json["head"]["score"]) == (0, {"kind": "new"}, 1)
    assert {"base-not-set-up", "no-base"} <= set(done.codes)


def test_a_model_swap_needs_no_commit(project, upstream):
    upstream.reply = lambda body: "good" if body["model"] == "large" else "no"
    project.task("kind", "good")
    project.commit()
    assert project.cli("diff", "--base-model", "large", "--model", "tiny").code == 1


def test_python_api_also_inside_an_event_loop(broken):
    async def in_a_notebook():
        return agenteval.diff("main..HEAD", repo=broken.path, tasks=["kind"])

    result = asyncio.run(in_a_notebook())
    assert (result.verdict, result.exit_code, [task.id for task in result.tasks]) == ("regressed", 1, ["kind"])
    assert agenteval.run("main", repo=broken.path).summary.avg_score == 1
    with pytest.raises(agenteval.AgentevalError, match="Unknown ref"):
        agenteval.run("nowhere", repo=broken.path)


def test_an_ok_says_how_little_one_task_can_show_and_what_was_accepted(project):
    project.task("kind", "good")
    project.branch()
    project.write("prompt.txt", "good still")
    assert "Any drop short of a task breaking outright may have gone unnoticed." in project.cli("diff").out
    project.write("prompt.txt", "bad")
    project.commit("Change\n\nAgenteval-Accept: kind")
    assert "OK: no other regression confirmed; 1 task accepted." in project.cli("diff").out


def test_a_diff_that_hit_its_cap_shows_the_failures_so_far(broken):
    done = broken.cli("diff", "main..HEAD", "--max-calls", 6)
    assert done.code == 4 and 'answer lacks "good"' in done.out


def test_a_branch_may_mend_tasks_that_do_not_load(project):
    project.write("tasks/core/kind.yaml", "id: [")
    project.branch()
    project.task("kind", "good")
    done = project.json("diff", "--tasks-from", "head")
    assert done.code == 0 and "base-tasks-unreadable" in done.codes
