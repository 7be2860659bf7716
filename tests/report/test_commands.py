import json

from agenteval.commands.run import side_by_side
from agenteval.ui.report.renderers import render
from tests.report.built import run, trial


def test_files_by_extension_and_the_same_again_from_report(project, upstream, tmp_path):
    project.configure(redact=[{"pattern": r"\d{4}-\d{4}"}])
    upstream.reply = lambda body: "card 1234-5678"
    project.task("kind", "good")
    files = [tmp_path / f"out.{extension}" for extension in ("md", "html", "xml", "json")]
    assert project.cli("run", "--threshold", 1, *(part for file in files for part in ("-o", file))).code == 1
    for file, name in zip(files, ("markdown", "html", "junit", "json"), strict=True):
        again = project.cli("report", "--format", name, cwd="tasks")
        assert (again.code, again.out) == (0, file.read_text())
    assert "<p>card " in files[1].read_text() and "1234-5678" not in files[1].read_text()
    assert "REGRESSED" in project.cli("report", files[3], cwd="..").out
    assert len(upstream.requests) == 1


def test_coverage_is_drawn_again_until_the_next_run_and_then_from_its_file(project, upstream, tmp_path):
    project.write("prompt.txt", "Always say apple first.\nBe <b>polite</b> | to @everyone.\n")
    project.task("apple", "first")
    files = [tmp_path / f"out.{extension}" for extension in ("md", "html", "json")]
    assert project.cli("coverage", *(part for file in files for part in ("-o", file))).code == 0
    calls, markdown = len(upstream.requests), files[0].read_text()
    assert "guarded | 1 | `Always say apple first.` | `apple` |" in markdown
    assert "unguarded | 2 | `Be <b>polite</b> \\| to @everyone.` |" in markdown
    assert "`agenteval coverage --draft`" in markdown and "agenteval coverage --draft</code>" in files[1].read_text()
    for file, name in zip(files, ("markdown", "html", "json"), strict=True):
        assert project.cli("report", "--format", name).out == file.read_text()
    assert len(upstream.requests) == calls
    refused = project.cli("report", "--format", "junit")
    assert refused.code == 2 and "Use table, json, markdown, html." in refused.err

    project.cli("run")
    assert project.json("report").json["kind"] == "run"
    assert project.cli("report", files[2], "--format", "markdown").out == markdown
    files[2].write_text('{"format": 1, "kind": "coverage"}')
    assert "is damaged" in project.cli("report", files[2]).err


def test_report_after_a_refusal_is_the_refusal(project):
    project.task("kind", "good")
    project.branch()
    project.cli("run")
    project.task("kind", "other")
    assert project.cli("diff").code == 3
    assert project.json("report").json["verdict"] == "refused"


def test_bad_input_names_the_next_step(project, upstream):
    project.task("kind", "good")
    assert "Start with `agenteval run`" in project.cli("report").err
    assert "End it in .json, .txt, .md, .html, .xml" in project.cli("run", "-o", "out.pdf").err
    assert "--base-model A --model B" in project.cli("diff", "--model", "a", "--model", "b").err
    planned = project.cli("run", "--dry-run", "--model", "a", "--model", "b", "-o", "plan.xml", "-o", "plan.json")
    assert "b at working tree" in planned.out and not (project.path / "plan.xml").exists()
    assert "has no verdict" in project.cli("report", "plan.json").err
    assert not upstream.requests


def test_models_side_by_side(project, upstream):
    project.configure(models=[{"name": "big", "model": "big", "price": {"input": 0, "output": 100_000}}])
    upstream.reply = lambda body: "good" if body["model"] == "big" else "no"
    project.task("kind", "good", strata={"steps": "single"})
    done = project.cli("run", "--model", "big", "--model", "tiny", "--threshold", 0.5, "-o", "both.json")
    rows = {" ".join(line.split()) for line in done.out.splitlines()}
    assert {"big tiny", "score 1.00 0.00", "steps: single 1.00 0.00", "cost per trial $0.50 unknown"} <= rows
    assert "tasks with ANSWER_ERROR 0 1" in rows
    assert done.code == 1 and "tiny: The mean score" in done.out
    saved = json.loads((project.path / "both.json").read_text())
    assert ([one["model"] for one in saved["runs"]], saved["usage"]["model_calls"]) == (["big", "tiny"], 2)
    assert project.cli("report").out == done.out
    assert "| score | 1.00 | 0.00 |" in project.cli("report", "both.json", "--format", "markdown").out
    assert project.json("run", "--model", "tiny").json["kind"] == project.json("report").json["kind"] == "run"


def test_a_cap_covers_all_models_together(project, upstream):
    for name in "ab":
        project.task(name, "good")
    done = project.cli("run", "--model", "big", "--model", "tiny", "--max-calls", 3)
    assert (done.code, len(upstream.requests)) == (4, 3)


def test_no_model_is_paid_for_if_a_later_one_has_no_price(project, upstream):
    project.task("kind", "good")
    done = project.cli("run", "--model", "gpt-4o", "--model", "tiny", "--max-cost", 1)
    assert (done.code, upstream.requests) == (2, []) and "`price` for `tiny`" in done.err


def test_an_outage_flatters_no_model():
    runs = [run({"easy": trial(1), "hard": trial(score)}, model=name) for name, score in (("a", 0), ("b", None))]
    result = side_by_side(runs)
    assert "| score | 1.00 | 1.00 |" in render(result, "markdown") and "leave out 1 task" in result.notices[0]
    assert [finding.code for finding in result.findings] == ["tasks-left-out"]
