"""When a diff suggests `diff --draft`, and how pages show what was drafted."""

import pytest

from agenteval.core import catalogue
from agenteval.core.results.reports import LibraryChanges, Unreached
from agenteval.core.results.searches import CoverageResult, CoveredLine
from agenteval.ui.report.draft_advice import draft_advice
from agenteval.ui.report.renderers import render
from tests.report.built import HOSTILE, compared, diff, drafted, trial

UNSENT = [Unreached(kind="line", path="prompt.md", line=4)]
ADDED = LibraryChanges(added=["one"])


def edited(status="unchanged", base=1, **more):
    return diff([compared("one", status, trial(base), trial(1))], **{"range": "a..b", "edited_lines_sent": 2} | more)


@pytest.mark.parametrize(
    ("result", "lines"),
    [
        (edited(), 2),
        (edited(unreached=UNSENT), 3),
        (edited(edited_lines_sent=0), 0),
        (edited(edited_lines_sent=0, unreached=[Unreached(kind="function", path="a.py", line=1)]), 0),
        (edited("improved", base=0), 0),
        (edited("improved", base=0, unreached=UNSENT), 1),
        (edited(base=0, library_changes=ADDED), 0),
        (edited(base=1, library_changes=ADDED), 2),  # The new task passes without the new lines.
        (edited(verdict="regressed"), 0),
        (edited(verdict="incomplete"), 0),
        (edited(verdict="incomplete", findings=[catalogue.REACH_REQUIRED("Untested.")], unreached=UNSENT), 3),
    ],
)
def test_only_lines_that_nothing_speaks_for_are_counted(result, lines):
    for format in ("table", "markdown", "html"):
        report = render(result, format)
        assert ("agenteval diff a..b --draft" in report) == bool(lines)
        assert (f"guard {lines} new or edited prompt line" in report) == bool(lines)


def test_the_command_has_what_the_diff_needs_to_run_again():
    result = edited(library_changes=ADDED, inputs="my questions.txt")
    result.head.model = "small"
    flags = "--tasks-from head --model small --inputs 'my questions.txt'"
    assert draft_advice(result).command == f"agenteval diff a..b --draft {flags}"


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_drafts_are_shown_as_text_in_place_of_the_advice(format):
    line = CoveredLine(path="prompt.md", line=2, text="Be kind.", status="unguarded")
    coverage = CoverageResult(version=edited().head, error_rate=0.01, tasks=1, lines=[line])
    for result in (edited(), coverage):
        assert "--draft" in render(result, format) and "Drafts" not in render(result, format)
        report = render(result.amended(**drafted(HOSTILE)), format)
        for shown in ("tasks/drafts/refund.yaml", "9/10", "1/8", "about 7 tokens", "It passed 3 of 6."):
            assert shown in report
        assert "--draft" not in report and "\x1b" not in report
        assert format == "markdown" or "<img" not in report


def test_a_new_rule_is_advised_on_and_other_edits_are_not(project):
    project.write("prompt.txt", "Always give a good answer.\n")
    project.task("kind", "good")
    project.branch()
    project.write("README.md", "Always give a good answer.\nThat is what the prompt says.\n")
    assert "--draft" not in project.cli("diff", "main").out
    project.write("prompt.txt", "Always give a good answer.\nNever promise a refund.\n")
    done = project.cli("diff", "main")
    assert done.code == 0 and "guard 1 new or edited prompt line. Draft one: agenteval diff main --draft\n" in done.out
