import re
from dataclasses import replace
from typing import Literal, get_args, get_origin

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from pydantic import BaseModel

from agenteval.core.findings import Finding
from agenteval.core.results.reports import LibraryChanges, RunResult, SentChange, Slice, Summary, TaskResult
from agenteval.core.results.searches import CoverageResult, CoveredLine, FileLine
from agenteval.ui.report import renderers
from agenteval.ui.report.markdown_parts import prose
from agenteval.ui.report.options import RenderOptions
from tests.harness.samples import diff, scores, task
from tests.report.built import drafted

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *("`", "``", "`" * 90, "|", "\\", "\\|", "\n", "\r", "\n\n", " ", "\u2028", "\x1b[2J", "\x9b", "\ud800", "$"),
    *(
        "@team",
        "#26",
        "\n/merge",
        "\n::error::x",
        "##[error]",
        "</details>",
        "<!--",
        "![a](b)",
        "**",
        "www.evil.example",
        "GH-1",
        ":x:",
        "1.",
        "-",
        "+",
        "EVIL",
    ),
]


def poisoned(value, text):
    """With `text` in every string that the schema leaves free."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        free = [name for name, field in fields.items() if get_origin(field.annotation) is not Literal]
        return value.model_copy(update={name: poisoned(getattr(value, name), text) for name in free})
    if isinstance(value, Finding):
        return replace(value, message=text, fix=text)
    if isinstance(value, list):
        return [poisoned(child, text) for child in value]
    if isinstance(value, dict):
        return {poisoned(key, text): poisoned(child, text) for key, child in value.items()}
    if value in ("+line", "-key"):
        return f"{value}{text}"
    return text if isinstance(value, str) and value != "regressed" else value


def render(result, max_bytes=None):
    return renderers.render(result, "markdown", RenderOptions(max_bytes=max_bytes))


def samples():
    changes = LibraryChanges(added=["a"], removed=["b"], edited=["c"])
    texts = {"findings": [Finding("", "blocks", "reason"), Finding("", "note", "notice")]}
    texts |= {"sent_changes": [SentChange(part="prompt", patch="+line", tasks=[])], "task_patches": {"c": "-key"}}
    broken = task("broken", "why")
    broken.head.labels = ["LABEL"]
    whole = diff(broken, task("fine"), library_changes=changes, config_changes=["gate.alpha"], **texts)
    summary = Summary(avg_score=0.5, by_tag={"tag": Slice(tasks=1, avg_score=0, pass_rate=0)})
    tasks = [TaskResult(id="one", hash="h", **dict(scores(0, "why")))]
    run = RunResult(verdict="ok", commit="c", library_hash="l", model="m", summary=summary, tasks=tasks, **texts)
    lines = [
        CoveredLine(path="p", line=1, text="rule", status="guarded", tasks=["one"]),
        CoveredLine(path="p", line=2, text="rule", status="unguarded", twins=[FileLine(path="p", line=3)]),
        CoveredLine(path="p", line=3, text="rule", status="unknown", reason="why"),
    ]
    coverage = CoverageResult(
        version=whole.head, error_rate=0.01, tasks=2, idle_tasks=["i"], lines=lines, notices=["n"]
    )
    advised = diff(task("fine"), range="a..b", edited_lines_sent=1)
    return [whole, whole.model_copy(update={"verdict": "refused"}), run, coverage, advised, whole.amended(**drafted())]


def outside_code(markdown):
    """All that a reader's browser gets, but code spans and code blocks."""
    return re.sub(r"(<pre>)?<code[^>]*>.*?</code>(</pre>)?", "", PARSER.render(markdown), flags=re.DOTALL)


def tags(markdown):
    return re.findall("<[^>]*>", outside_code(markdown))


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join), st.sampled_from(samples()))
def test_whatever_a_result_says_stays_text(text, result):
    rendered = render(poisoned(result, f"{text}x"))
    assert tags(rendered) == tags(render(poisoned(result, "plain")))
    assert not re.search(r"@|#26|/merge|www\.|GH-1|:x:|&lt;|`|\*|\[", outside_code(rendered))
    assert not re.search(r"^\s*(/|::)|##\[|[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028]", rendered, re.MULTILINE)
    assert "`" * 5 not in re.sub(r"^```diff\n.*?^```$", "", rendered, flags=re.DOTALL | re.MULTILINE)
    rendered.encode()


def test_an_input_survives_as_it_was():
    broken = task("one", "why").model_copy(update={"input": "a|b `c` <d> 退款"})
    assert "<code>a|b `c` &lt;d&gt; 退款</code>" in PARSER.render(render(diff(broken)))


def test_a_sentence_is_ordinary_text_but_for_its_names_and_commands():
    said = '2 trials of @ann_1 lack "good", see `gate.alpha`. For a closer look: agenteval diff main --quick'
    shown = '2 trials of `@ann_1` lack "good", see `gate.alpha`. For a closer look: `agenteval diff main --quick`'
    assert prose(said) == shown
    assert prose('not "in 30 days." but "mail a@b now"') == 'not "in 30 days." but `"mail a@b now"`'


def test_a_change_to_the_gate_is_in_view_among_many_changes_to_the_config():
    result = samples()[0]
    result.config_changes = [f"agent.env.{number}" for number in range(30)] + ["gate.alpha"]
    assert "gate.alpha" in render(result).partition("<details>")[0]


@pytest.mark.parametrize("verdict", get_args(RunResult.model_fields["verdict"].annotation))
def test_the_verdict_survives_any_limit(verdict):
    rendered = render(
        diff(task("one"), verdict=verdict, findings=[Finding("", "blocks", f"{n} {'长' * 600}") for n in range(50)]),
        max_bytes=2000,
    )
    assert verdict.upper() in rendered and len(rendered.encode()) <= 2000
