"""What a diff says, and in which order, in a terminal and in a pull request's comment."""

import re
import subprocess

import click
import pytest
from markdown_it import MarkdownIt

from agenteval.commands.diff.result import task_diff
from agenteval.core import catalogue
from agenteval.core.results.behaviour import BehaviourChange
from agenteval.core.results.metrics import MetricChange
from agenteval.core.results.reports import LibraryChanges, SentChange, SuiteChange, TaskLabels, Usage
from agenteval.core.results.summary import scores_of
from agenteval.ui.report import renderers
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.story import story_of
from tests.report.built import compared, diff, trial

PROMPT = [SentChange(part="system prompt", patch=" Be kind.\n-Refund once.\n+Refund freely.", tasks=["refund"])]
FORMATS = pytest.mark.parametrize("format", ["table", "markdown"])


def render(result, format="table", **options):
    return click.unstyle(renderers.render(result, format, RenderOptions(**options)))


def in_view(markdown):
    """The lines that a reader sees before unfolding anything."""
    closed = re.sub(r"<details><summary>(.*?)</summary>.*?</details>", r"\1", markdown, flags=re.DOTALL)
    return [line for line in closed.splitlines() if line and not line.startswith(("```", "|---"))]


def broken(name="refund"):
    head = [trial(0, "never refunded", answer="No."), *[trial(0.5, "refunded twice", answer="Twice.")] * 10]
    labels = TaskLabels(id=name, hash=name, input="My kettle leaks.")
    return task_diff(labels, "regressed", scores_of([trial(1, answer="Once.")] * 9), scores_of(head))


def suite(*tasks, verdict="regressed", **more):
    steady = [compared(f"steady_{number}", "unchanged", trial(1), trial(1)) for number in range(55)]
    lucky = [compared(f"lucky_{number}", "higher", trial(0), trial(1)) for number in range(3)]
    usage = Usage(trials=120, model_calls=240, cost=0.5)
    result = diff([*tasks, *steady, *lucky], verdict, range="main..HEAD", sent_changes=PROMPT, usage=usage, **more)
    result.head.commit, result.head.fingerprint = "d" * 40, "edited"
    return result


@FORMATS
def test_a_blocked_diff_tells_what_broke_and_counts_the_luck(format):
    shown = render(suite(broken()), format)
    order = ["REGRESSED: 1 task", "9 of 9 → 0 of 11", "My kettle leaks.", "Once.", "Twice."]
    order += ["refunded twice (in 10 of 11 trials)", "-Refund once.", "55 with the same score, 3 higher"]
    order += ["agenteval show refund", "agenteval blame refund main..HEAD", "'Agenteval-Accept: refund'"]
    assert sorted(order, key=shown.index) == order
    assert not re.search(r"steady_|lucky_|never refunded|library", shown)
    assert "lucky_0" in render(suite(broken()), format, full=True)


@FORMATS
def test_a_passing_diff_is_four_lines_at_most(format):
    claim = SuiteChange(claim="no_worse", delta=0, interval=(-0.01, 0.01), margin=0.05, fixed=3, broken=1)
    flaky = compared("moody", "flaky", trial(1), trial(0))
    findings = [catalogue.TASK_FLAKY("moody is too flaky.", task="moody")]
    shown = render(suite(flaky, verdict="ok", suite=claim, findings=findings), format)
    assert len(in_view(shown) if format == "markdown" else shown.splitlines()) <= 4
    assert "NO WORSE" in shown and "1 too flaky to catch a regression (moody)" in shown
    assert "broken" not in shown


@FORMATS
def test_an_unconfirmed_drop_is_named_beside_an_ok(format):
    shown = render(suite(compared("slipped", "lower", trial(1), trial(0, "too curt")), verdict="ok"), format)
    assert all(words in shown for words in ("slipped", "lower but not confirmed", "too curt", "+Refund freely."))


@FORMATS
def test_the_tasks_of_an_outage_are_counted_and_a_single_one_is_named(format):
    lost = [compared(f"lost_{number}", "error", trial(1), trial(None, "HTTP 503")) for number in range(9)]
    shown = render(suite(*lost, verdict="incomplete"), format)
    assert "9 not evaluated" in shown and "lost_" not in shown
    assert re.search("lost_0.*HTTP 503", render(suite(lost[0], verdict="incomplete"), format), re.DOTALL)


def test_a_blocked_comment_fits_one_screen_however_much_broke():
    changes = [BehaviourChange(feature="length", summary="answers are longer", base=1, head=9, tasks=["t0"])] * 6
    notes = [catalogue.QUICK_DIFF(f"Note {number}.") for number in range(20)]
    result = suite(*(broken(f"t{number}") for number in range(200)), behaviour=changes, findings=notes)
    shown = render(result, "markdown")
    assert len(in_view(shown)) <= 20 and "'Agenteval-Accept: suite'" in shown
    assert '<code class="language-diff">-Refund once.\n+Refund freely.\n' in MarkdownIt().render(shown)


def test_a_mean_that_rose_under_a_regression_is_explained():
    assert "do not excuse a broken task" in story_of(suite(broken())).score
    assert "excuse" not in story_of(diff([broken()], "regressed")).score


def test_where_only_the_suite_blocks_the_tasks_that_fell_show_why():
    fell = compared("slipped", "lower", trial(1), trial(0))
    story = story_of(suite(fell, findings=[catalogue.SUITE_REGRESSED("The suite is worse.")]))
    assert [told.name for told in story.broken] == ["slipped"] and story.headline == "the suite as a whole is worse."
    assert story.steps[-1].command.endswith("'Agenteval-Accept: suite'")


@pytest.mark.parametrize("kind", ["from_files", "unchanged_code"])
def test_no_trailer_is_offered_where_no_commit_could_carry_it(kind):
    assert "Agenteval-Accept" not in render(suite(broken(), **{kind: True}))


def test_a_policy_and_its_task_change_together_and_the_printed_line_accepts_it(project):
    private = {"state": {"email": "ann@example.invalid"}, "redact": [{"field": "email"}]}
    project.task("policy", "good", **private)
    project.branch()
    project.write("prompt.txt", "strict")
    project.task("policy", "strict", input={"message": "I am ann@example.invalid"})
    project.commit()

    done = project.cli("diff", "main..HEAD", "--tasks-from", "both", "-o", "../comment.md")
    comment = (project.path / "../comment.md").read_text()
    assert done.code == 1 and "policy (old version)  regressed" in done.out
    for report in (done.out, comment):
        assert "-evaluation.must_contain: good" in report and "+evaluation.must_contain: strict" in report
        assert "+input.message: I am [redacted]" in report and "passes the old version in 0 of" in report
    assert "ann@" not in str(project.json("report").json["task_patches"])

    subprocess.run(done.out.rpartition("If it is meant: ")[2], shell=True, cwd=project.path, check=True)
    assert project.cli("diff", "main..HEAD", "--tasks-from", "both").code == 0


def row(name, status, **labels):
    scores = (0, 1) if status == "higher" else (1, 0)
    return compared(name, status, *map(trial, scores), sheet="rows.csv", **labels)


@FORMATS
def test_the_headline_counts_the_tasks_that_fell_besides_those_confirmed(format):
    fell = [row(f"row_{number}", "lower") for number in range(10)]
    claim = SuiteChange(claim="worse", delta=-0.2, interval=(-0.3, -0.1), fixed=3, broken=12)
    shown = render(suite(broken(), *fell, suite=claim), format)
    assert "REGRESSED: 1 task confirmed, and 10 more fell." in shown and "10 lower but not confirmed" in shown
    assert "On average, worse" in shown and "fixed" not in shown and "12" not in story_of(suite(suite=claim)).claim


@pytest.mark.parametrize(
    ("status", "claim", "verdict"), [("regressed", "worse", "regressed"), ("accepted", "undecided", "ok")]
)
def test_a_mean_whose_interval_holds_zero_reads_the_same_before_and_after_accepting(status, claim, verdict):
    figures = SuiteChange(claim=claim, delta=-0.12, interval=(-0.24, 0.006))
    story = story_of(suite(row("refund", status), verdict=verdict, suite=figures))
    assert story.claim.startswith("On average, lower but within noise: -12 points (-24 to +0.6).")


@FORMATS
def test_an_ok_says_that_rows_fell_and_names_the_first_few(format):
    rows = [row("won", "higher"), *(row(f"lost_{number}", "traded") for number in range(7))]
    shown = render(diff(rows, findings=[catalogue.SHEET_UNDECIDED("A loss is not ruled out.")]), format)
    assert "OK: no regression confirmed; 7 rows fell while others rose." in shown
    assert "lost_4" in shown and "lost_5" not in shown and "2 lower while other rows rose, 1 higher" in shown


@FORMATS
def test_changed_messages_and_edited_rows_are_named_by_their_questions(format):
    rows = [row(f"rows_{number:012}", "lower", input=f"Question {number}?") for number in range(2)]
    patch = "\n".join(f"+line {number}" for number in range(7))
    result = diff(
        rows,
        sent_changes=[SentChange(part="first message", patch=patch, tasks=[one.id]) for one in rows],
        library_changes=LibraryChanges(edited=[rows[1].id]),
        task_patches={rows[1].id: "-45\n+55"},
        metrics=[MetricChange(name="mrr", base=1, head=0.5, status="lower", tasks=2)],
    )
    shown = render(result, format).replace("`", "")
    assert all(f'in the first message of "Question {number}?":' in shown for number in range(2))
    assert "+line 6" in shown and "rows_0" not in shown
    assert re.search(r'[Tt]ask (edited: )?"Question 1\?"', shown)


@FORMATS
def test_a_model_that_both_sides_use_is_named_once(format):
    result = suite(broken())
    result.base.model = result.head.model = "simulated"
    assert "main c0ffee1 → HEAD ddddddd, both on simulated" in render(result, format).replace("`", "")


@pytest.mark.parametrize(("status", "is_doubted"), [("lower", True), ("accepted", False)])
def test_a_mean_that_an_accepted_task_lowers_is_not_called_unconfirmed(status, is_doubted):
    story = story_of(suite(row("refund", status), verdict="ok", suite=SuiteChange(delta=-0.1, lower=True)))
    assert ("not confirmed" in story.score) == is_doubted
