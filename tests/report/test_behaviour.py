"""What changed in a diff, in every format: behaviour, a judge's preference and the prompt."""

import click
import pytest

from agenteval.core.results.behaviour import BehaviourChange, BehaviourExample, Preference, TaskPreference
from agenteval.core.results.reports import Scores, TaskDiff, TrialResult
from agenteval.ui.report.behaviour import preference_sentences, where_they_part
from agenteval.ui.report.renderers import render
from tests.harness.samples import diff

MARKUP = "<script>x</script> | @all \x1b[2J\n# title"
FIRST, SECOND = "input_0123456789ab", "input_ba9876543210"


def unchecked(name, message, before, after):
    base, head = (
        Scores(trials=1, runs=[TrialResult(key="0", outcome="completed", score=None, answer=answer, trace=answer)])
        for answer in (before, after)
    )
    return TaskDiff(id=name, hash="h", checked=False, input=message, status="unscored", base=base, head=head)


def changed(said="Ask a person"):
    example = BehaviourExample(task=FIRST, input="Where is my parcel?", base="In Leeds", head=said)
    change = BehaviourChange(
        feature="length",
        summary=f"answers say {said}",
        figures="0 of 2",
        base=0,
        head=1,
        tasks=[FIRST, SECOND],
        example=example,
    )
    lost = TaskPreference(task=SECOND, winner="base", reason=said, base_trace="Until noon", head_trace=said)
    result = diff(behaviour=[change], preference=Preference(base=1, ties=1, flipped=1, judged=2, tasks=[lost]))
    result.tasks = [unchecked(FIRST, example.input, "In Leeds", said), unchecked(SECOND, "Open?", "Until noon", said)]
    return result


@pytest.mark.parametrize("format", ["table", "markdown", "html", "junit"])
def test_a_change_has_its_figures_and_both_sides(format):
    report = render(changed(), format)
    for part in ("usual variation", "answers say Ask", "0 of 2", "Where is my parcel?", "In Leeds", "on 1 of 2 pairs"):
        assert part in report
    if format in ("markdown", "html"):
        assert "Until noon" in report and "the judge prefers base" in report
    if format in ("table", "markdown"):
        assert FIRST not in report


def test_csv_names_the_changes_of_each_task():
    assert '"answers say Ask a person","base"' in render(changed(), "csv")


def test_what_a_model_said_stays_text():
    result = changed(MARKUP)
    for format in ("table", "markdown", "html", "junit", "csv"):
        report = render(result, format)
        assert "\x1b[2J" not in report and (format in ("html", "csv") or "\n# title" not in report)
        assert format not in ("html", "junit") or "<script>x" not in report
    outside_code = render(result, "markdown").split("`")[::2]
    assert not any("@all" in part or "<script" in part for part in outside_code)


def test_answers_that_differ_only_at_the_end_are_shown_from_there():
    base, head = where_they_part("word " * 100, "word " * 100 + "Anything else?")
    assert head.endswith("Anything else?") and base != head


@pytest.mark.parametrize(("wins", "longer", "words"), [(10, 9, "may just"), (10, 5, "not explain"), (2, 2, "too few")])
def test_a_taste_for_length_is_told(wins, longer, words):
    assert words in preference_sentences(Preference(head=wins, judged=wins, longer_won=longer))[-1]


def test_an_ok_diff_shows_the_edit_to_the_prompt_also_where_base_is_not_run(project):
    project.task("a", "good")
    project.write("prompt.txt", "Give good answers to everyone.")
    project.commit()
    assert project.cli("baseline", "save").code == 0
    project.branch()
    project.write("prompt.txt", "Give good answers to everyone.\nBe brief with them.")
    project.write("README.md", "Nothing sends this sentence to a model.")
    for flags, part in ((["--baseline", "default"], "prompt in prompt.txt"), ([], "system prompt")):
        assert f"1 with the same score · changed: {part}" in project.cli("diff", *flags).out
        done = project.cli("diff", *flags, "--all")
        said = click.unstyle(done.out)
        assert done.code == 0 and f"changed in the {part}:" in said
        assert "  +Be brief with them." in said and "+Nothing sends" not in said
    assert "+Be brief with them." in project.cli("show", "--changed").out
