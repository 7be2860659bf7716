import re
from html.parser import HTMLParser
from itertools import groupby

import pytest

from agenteval.commands.run import side_by_side
from agenteval.report.formats import render
from agenteval.report.html import page as html_page
from agenteval.results.reports import LibraryChanges
from tests.report.built import HOSTILE, compared, diff, hostile, large, run, traced, trial


class Page(HTMLParser):
    def __init__(self, result, project=None):
        super().__init__()
        self.tags, self.text = [], ""
        self.source = render(result, "html", project=project)
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def test_a_row_holds_checks_reasons_and_aligned_traces(tmp_path):
    base, head = traced(tmp_path, "a", 1, ["look"]), traced(tmp_path, "b", 0, ["look", "refund"])
    page = Page(diff([compared("kind", "regressed", base, head)], "regressed"), tmp_path)
    assert "tone: 2 of 5. curt: done" in page.text
    assert re.search(r"look \{\}.*The first tool call that differs\s+refund \{\}", page.text, re.S)
    steps = [attrs["class"] for _, attrs in page.tags if "data-step" in attrs]
    assert steps[:3] == ["step message shared", "step tool_call shared", "step tool_call faulty"]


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
        assert not re.search(r"\x1b\[2J|\x00|\u202e|##\[|^\s*::", render(result, name, True, tmp_path), re.M)


def test_the_worst_tasks_keep_their_details_when_space_runs_out(tmp_path, monkeypatch):
    monkeypatch.setattr(html_page, "TRACES_UNTIL", 50_000)
    monkeypatch.setattr(html_page, "CHECKS_UNTIL", 70_000)
    rows = render(large(tmp_path, 40), "html", project=tmp_path).split("<details ")[1:]
    kinds = [next(kind for kind in ("The first tool call", "For its trace", "Left out") if kind in row) for row in rows]
    assert [kind for kind, _ in groupby(kinds)] == ["The first tool call", "For its trace", "Left out"]
    assert len(rows) == 40 and 'data-status="regressed"' in rows[0]


def test_a_saved_result_cannot_pull_in_another_file(tmp_path):
    (tmp_path / "raw.jsonl").write_text('{"type": "answer", "text": "private"}')
    for path in ("raw.jsonl", ".agenteval/runs/../../raw.jsonl", str(tmp_path / "raw.jsonl"), "\0"):
        text = Page(run({"a": trial(1, trace=path)}), tmp_path).text
        assert "private" not in text and "Its trace is not on this machine" in text


def test_stored_scores_do_not_read_as_no_failures():
    def label_columns(base):
        source = Page(diff([compared("a", "unchanged", base, trial(0))])).source
        return re.findall(r'class="side">(\w+)', source.partition('id="labels"')[2].partition("</table>")[0])

    assert label_columns(trial(0)) == ["main", "HEAD"]
    assert label_columns(trial(0, failures=[], steps=None)) == ["HEAD"]


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (diff([], "refused", library_changes=LibraryChanges(added=["kind"])), "tasks added: kind"),
        (diff([compared("a", "error", trial(None), trial(None, "bad key"))], "incomplete"), "evaluated: bad key"),
        (run({"a": trial(None)}, verdict="incomplete", reasons=["no model"]), "no model"),
    ],
)
def test_a_result_without_scores_says_why(result, words):
    page = Page(result)
    assert ("header", {"class": result.verdict}) in page.tags and words in page.text
