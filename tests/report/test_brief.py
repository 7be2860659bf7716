import json
import shlex

import pytest

import agenteval
from agenteval.core.findings import Finding
from agenteval.ui.report import brief
from tests.report.built import HOSTILE, compared, diff, run, trial


@pytest.fixture
def shop(project):
    project.configure(gate={"method": "delta"})
    project.task("kind", "good")
    project.task("steady", "steady")
    project.branch()
    return project


def paste(project, step):
    return project.cli(*shlex.split(step["command"])[1:])


def test_a_blocked_diff_gives_what_broke_and_commands_that_work(shop):
    shop.write("prompt.txt", "bad")
    shop.commit()
    done = shop.cli("diff", "--brief", "-o", shop.path.with_name("full.json"))
    [broken] = done.json["broken"]
    assert (done.code, done.json["verdict"], done.json["broken_count"]) == (1, "regressed", 1)
    assert [broken[key] for key in ("id", "input", "base_answer", "answer")] == [
        "kind",
        "kind",
        "good kind",
        "bad kind",
    ]
    assert "good" in broken["reason"] and f"kind regressed: {broken['reason']}" in done.json["reasons"]
    assert len(json.loads(shop.path.with_name("full.json").read_text())["tasks"]) == 2
    assert shop.cli("report", "--brief").json == done.json
    assert "bad kind" in paste(shop, done.json["next"][0]).out


def test_a_refused_diff_says_why_and_how_to_go_on(shop):
    shop.task("kind", "good", "kind")
    done = shop.cli("diff", "--brief")
    assert done.code == 3 and "different tasks" in done.json["reasons"][0]
    assert paste(shop, done.json["next"][0]).code == 0


def test_an_incomplete_diff_has_its_reason(shop):
    shop.write("prompt.txt", "very good")
    done = shop.cli("diff", "--brief", "--offline")
    assert (done.code, done.json["verdict"]) == (4, "incomplete") and "cache" in done.reasons


def test_a_run_lists_what_fails_although_it_is_ok(shop, capsys):
    shop.write("prompt.txt", "bad")
    agenteval.run(repo=shop.path, brief=True)
    shown = json.loads(capsys.readouterr().out)
    assert shown["summary"].startswith("1 of 2 tasks passed.")
    assert [(task["id"], task["answer"]) for task in shown["broken"]] == [("kind", "bad kind")]
    assert "· 1 task" in paste(shop, shown["next"][1]).out
    assert shop.cli("run", "--brief", "--message", "Hi").json["answer"] == "bad Hi"


def test_several_models_and_a_dry_run(shop, upstream):
    upstream.reply = lambda body: "good steady" if body["model"] == "large" else "steady"
    shown = shop.cli("run", "--brief", "--model", "large", "--model", "tiny").json
    assert "tiny: 1 of 2 tasks passed" in shown["summary"] and [task["id"] for task in shown["broken"]] == ["kind"]
    plan = shop.cli("run", "--brief", "--dry-run").out
    assert json.loads(plan)["sides"][0]["to_run"] == 2 and "steady" not in plan


@pytest.mark.parametrize("text", ["word " * 2000, HOSTILE * 50, "\x00" * 9000], ids=["plain", "hostile", "escapes"])
def test_it_stays_small_for_thousands_of_failures_with_long_texts(text):
    base, head = trial(1, answer=text), trial(0, text, answer=text)
    names = [f"task_{number}" for number in range(2000)]
    findings = [Finding("", effect, f"{name} {text}") for name in names[:20] for effect in ("blocks", "note")]
    tasks = [compared(name, "regressed", base, head, input=text) for name in names]
    for result in (diff(tasks, "regressed", findings=findings), run(dict.fromkeys(names, head), findings=findings)):
        shown = brief.render(result)
        assert len(shown.encode()) < 8000 and json.loads(shown)["broken_count"] == 2000
