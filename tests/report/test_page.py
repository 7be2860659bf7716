import re
import webbrowser
from html.parser import HTMLParser
from itertools import groupby
from pathlib import Path

import pytest

from agenteval.commands.diff.result import task_diff
from agenteval.commands.run import side_by_side
from agenteval.core.findings import Finding
from agenteval.core.results.reports import LibraryChanges, SentChange, SuiteChange, TaskLabels
from agenteval.core.results.summary import scores_of, task_result
from agenteval.core.trace.records import Trace
from agenteval.core.trace.steps import ModelCallStep
from agenteval.ui.report.html import files as page_files
from agenteval.ui.report.html import page as html_page
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.renderers import render
from agenteval.versions.prompts.request_diff import request_changes
from tests.report.built import HOSTILE, compared, diff, hostile, large, run, traced, trial


class Page(HTMLParser):
    def __init__(self, result, project=None):
        super().__init__()
        self.tags, self.text = [], ""
        self.source = render(result, "html", RenderOptions(project=project))
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def test_a_row_holds_checks_reasons_and_aligned_traces(tmp_path):
    base, head = traced(tmp_path, "a", 1, ["look"]), traced(tmp_path, "b", 0, ["look", "refund"])
    page = Page(diff([compared("kind", "regressed", base, head)], "regressed"), tmp_path)
    assert "tone: 2 of 5. curt: done" in page.text
    assert re.search(r"look \{\}.*First difference.*refund \{\}", page.text, re.S)
    steps = [attrs["class"] for _, attrs in page.tags if "data-step" in attrs]
    assert steps[:4] == ["step tool_call faulty", "step user shared", "step tool_call shared", "step tool_call faulty"]


@pytest.mark.parametrize("kind", ["diff", "run"])
def test_the_card_and_the_row_show_a_trial_with_the_stated_failure(tmp_path, kind):
    slip = traced(tmp_path, "slip", 0, [], "never refunded")
    usual = traced(tmp_path, "usual", 0.5, ["refund", "refund"], "refunded twice")
    labels, runs = TaskLabels(id="leak", hash="", input="My kettle leaks."), [slip, *[usual] * 10]
    base = scores_of([traced(tmp_path, "good", 1, ["refund"], "refunded once")])
    result = diff([task_diff(labels, "regressed", base, scores_of(runs))], "regressed")
    if kind == "run":
        result = run({"leak": usual}).amended(tasks=[task_result(labels, runs)])
    text = " ".join(Page(result, tmp_path).text.split())
    assert re.search(r"Input ?My kettle leaks\..*refunded twice refunded twice in 10 of 11 trials", text)
    assert "never refunded" not in text[: text.index("Typical failures")]
    assert "Trial 2: score 0.50" in text[: text.index("Every trial")]


def test_a_card_has_the_whole_answers_and_opens_where_they_part(tmp_path):
    base, head = (traced(tmp_path, end, score, [], "word " * 300 + end) for end, score in (("yes", 1), ("no", 0)))
    source = Page(diff([compared("long", "regressed", base, head)], "regressed"), tmp_path).source
    card = source[source.index('id="@broke"') : source.index('id="@next"')]
    assert "word no</summary>" in card and f"<p>{'word ' * 300}yes</p>" in card


def test_a_diff_that_passes_shows_what_changed_and_only_counts_luck():
    tasks = [compared("lucky", "higher", trial(0), trial(1)), compared("same", "unchanged", trial(1), trial(1))]
    change = SentChange(part="system prompt", patch="+Be warm.", tasks=["same"])
    story = Page(diff(tasks, sent_changes=[change])).text.partition("Slices, ")[0]
    assert "Be warm." in story and "1 higher" in story and "lucky" not in story


def test_a_long_trace_keeps_the_place_where_the_sides_part(tmp_path):
    tools = [f"tool{number}" for number in range(300)]
    base, head = traced(tmp_path, "a", 1, tools), traced(tmp_path, "b", 0, [*tools[:150], "odd", *tools[150:]])
    text = Page(diff([compared("kind", "regressed", base, head)]), tmp_path).text
    assert "odd {}" in text and "tool299" in text and "tool100" not in text and "steps left out" in text


def test_text_never_becomes_markup(tmp_path):
    page = Page(hostile(tmp_path), tmp_path)
    names = [tag for tag, _ in page.tags]
    assert (names.count("script"), names.count("img")) == (1, 0)
    assert not [name for _, attrs in page.tags for name in attrs if name.startswith(("on", "src"))]
    assert all(attrs["href"].startswith("#") for _, attrs in page.tags if "href" in attrs)
    assert "<script>window.hit=1</script>]]> {{ 7*7 }}" in page.text and "退款" in page.text


@pytest.mark.parametrize("name", ["table", "markdown", "html", "junit"])
def test_no_format_commands_a_terminal_or_a_runner(tmp_path, name):
    models = side_by_side([run({HOSTILE: trial(0, HOSTILE)}, model=HOSTILE, reasons=[HOSTILE])] * 2)
    for result in (hostile(tmp_path), models):
        rendered = render(result, name, RenderOptions(full=True, project=tmp_path))
        assert not re.search(r"\x1b\[2J|\x00|\u202e|##\[|^\s*::", rendered, re.M)


def test_the_worst_tasks_keep_their_details_when_space_runs_out(tmp_path, monkeypatch):
    monkeypatch.setattr(html_page, "TRACES_UNTIL", 150_000)
    monkeypatch.setattr(html_page, "CHECKS_UNTIL", 300_000)
    rows = render(large(tmp_path, 200), "html", RenderOptions(project=tmp_path)).split('<details class="task"')[1:]
    kinds = [next(kind for kind in ("First difference", "For its trace", "Left out") if kind in row) for row in rows]
    assert [kind for kind, _ in groupby(kinds)] == ["First difference", "For its trace", "Left out"]
    assert len(rows) == 200 and 'data-status="regressed"' in rows[0]


def test_a_system_prompt_is_held_once_and_only_while_there_is_room(tmp_path, monkeypatch):
    monkeypatch.setattr(page_files, "PROMPTS_UNTIL", 20)
    prompts = {"a": "Be kind.", "b": "Be kind.", "c": "Be kind and brief."}
    text = Page(run({id: traced(tmp_path, id, 1, [], system=one) for id, one in prompts.items()}), tmp_path).text
    assert text.count("Be kind") == 1 and text.count("System prompt 1 (8 characters)") == 3
    assert "System prompt (18 characters): left out" in text


def test_a_saved_result_cannot_pull_in_another_file(tmp_path):
    (tmp_path / "raw.jsonl").write_text('{"type": "answer", "text": "private"}')
    for path in ("raw.jsonl", ".agenteval/runs/../../raw.jsonl", str(tmp_path / "raw.jsonl"), "\0"):
        text = Page(run({"a": trial(1, trace=path)}), tmp_path).text
        assert "private" not in text and "Its trace is not on this machine" in text


def test_the_suites_figures_add_up():
    result = diff([compared("a", "flaky", trial(0.994), trial(0.987))], suite=SuiteChange(delta=-0.007))
    figures = "0.994 → 0.987 (-0.7 points)"
    assert figures in Page(result).text and figures in render(result, "table")


def test_models_are_told_apart_with_their_difference():
    names = [f"acme-large-2026-instruct-{end}" for end in ("v1", "v2")]
    runs = [
        run({f"t{n}": trial(int(n < good)) for n in range(40)}, model=name)
        for name, good in zip(names, (20, 38), strict=True)
    ]
    text = " ".join(Page(side_by_side(runs)).text.split())
    assert "…v1" in text and "…v2" in text and f"{names[1]} has the highest score" in text
    assert re.search(rf"{names[0]}: -45 points \(95% interval -6\d to -2\d\), so it is behind", text)


def test_a_prompt_edit_and_its_blame_are_in_every_report(project, monkeypatch, tmp_path):
    project.configure(redact=[{"pattern": "ann@\\S+"}])
    project.write("prompt.txt", "Write to ann@example.invalid\nBe good.\n")
    project.task("kind", "good")
    project.branch()
    project.write("prompt.txt", "Write to ann@example.invalid\nBe curt.\n")
    [change] = project.json("diff").json["sent_changes"]
    assert change == {"part": "system prompt", "patch": " Write to [redacted]\n-Be good.\n+Be curt.", "tasks": ["kind"]}
    assert "changed in the system prompt:\n  -Be good.\n  +Be curt." in project.cli("show", "kind").out
    assert "```diff\n-Be good.\n+Be curt.\n```" in project.cli("report", "--format", "markdown").out
    assert project.cli("blame", "kind").code == 0
    monkeypatch.setattr(webbrowser, "open", lambda address: opened.append(address) or True)
    opened = []
    project.cli("report", "--open")
    page = Path(opened[0].removeprefix("file://")).read_text()
    assert "Be <mark>curt</mark>." in page and "prompt.txt:2" in page and not project.git("status", "-s", ".agenteval")


def test_tools_model_and_settings_are_compared_until_the_replies_differ():
    def call(model, tool, output, **settings):
        return ModelCallStep(model=model, parameters={"tools": [tool], **settings}, output=output)

    base = Trace([call("big", "pay: Pays.", 1, temperature=0), call("big", "pay: Pays.", 2, seed=1)])
    head = Trace([call("big", "pay: Moves money.", 3, temperature=1), call("small", "pay: Pays.", 4)])
    assert request_changes(base, head) == {
        "tools": "-pay: Pays.\n+pay: Moves money.",
        "settings": "-temperature: 0\n+temperature: 1",
    }


def test_the_history_names_the_tasks_that_moved_although_the_mean_did_not(project):
    project.task("kind", "good")
    project.task("curt", "curt")
    for prompt in ("good", "curt!"):
        project.write("prompt.txt", prompt)
        project.task("other", "curt!")
        project.commit()
        project.cli("run", "--trials", 3)
    assert project.json("log").json["commits"][0]["moved"] == {"kind": -1, "other": 1}
    assert all("kind -100, other +100" in project.cli("log", "--format", name).out for name in ("table", "html"))


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (diff([], "refused", library_changes=LibraryChanges(added=["kind"])), "Tasks added: kind"),
        (diff([compared("a", "error", trial(None), trial(None, "bad key"))], "incomplete"), "evaluated: bad key"),
        (run({"a": trial(None)}, verdict="incomplete", findings=[Finding("", "incomplete", "no model")]), "no model"),
    ],
)
def test_a_result_without_scores_says_why(result, words):
    page = Page(result)
    assert ("header", {"class": result.verdict}) in page.tags and words in page.text
