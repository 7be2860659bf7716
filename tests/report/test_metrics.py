import re
import shlex
from xml.etree.ElementTree import fromstring

import pytest

from agenteval.commands.run import side_by_side
from agenteval.core import catalogue
from agenteval.core.results.log import LogResult, ScoredCommit
from agenteval.core.results.metrics import NO_CLASS, Classification, MetricChange, MetricValue
from agenteval.core.results.reports import SuiteChange
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.renderers import render as render_styled
from tests.report.built import HOSTILE, compared, diff, run, trial

FOR_PEOPLE = ("table", "markdown", "html", "junit")


def render(result, format="table", full=False):
    return re.sub(r"\x1b\[\d+m", "", render_styled(result, format, RenderOptions(full=full)))


def row(name, status, base=1, head=1):
    return compared(name, status, trial(base), trial(head), sheet="tickets.csv")


def change(name, status="unchanged", delta=0, **more):
    figures = {"base": 0.62, "head": 0.62 + delta, "delta": delta, "interval": (delta - 0.1, delta + 0.1)}
    return MetricChange(name=name, status=status, tasks=50, **figures, **more)


def one_class_fell(name="fraud"):
    fell = change(f"recall[{name}]", "regressed", -0.56, taken_for={"billing": 20, NO_CLASS: 8})
    others = [change("accuracy"), *(change(f"recall[class_{n}]") for n in range(200))]
    tasks = [row("swapped", "traded", 1, 0), row("lucky", "higher", 0, 1), row("hard", "unchanged", 0, 0)]
    result = diff(tasks, "regressed", metrics=[*others, fell], range="main..HEAD", to_accept=[fell.name])
    result.head.commit, result.head.fingerprint = "d" * 40, "edited"
    result.base.confusion = {name: {name: 31, "billing": 19}}
    result.head.confusion = {name: {name: 3, "billing": 39, NO_CLASS: 8}}
    return result


def swap(claim="better", verdict="ok", **suite):
    figures = {"delta": 0.03, "interval": (0.01, 0.05), "fixed": 24, "broken": 6, "margin": 0.02} | suite
    tasks = [compared("a", "unchanged", trial(1, cost=0.00017), trial(1, cost=0.00001), sheet="tickets.csv")]
    result = diff(tasks, verdict, suite=SuiteChange(claim=claim, detectable_drop=0.1, **figures))
    result.base.model, result.head.model = "large", "small"
    return result


@pytest.mark.parametrize("format", FOR_PEOPLE)
def test_a_metric_that_blocks_has_its_interval_its_mistakes_and_the_next_command(format):
    shown = render(one_class_fell(), format).replace("`", "").replace("&#34;", '"')
    assert "-56 points (-66 to -46)" in shown
    assert "now taken for billing (20), no known class (8)" in shown
    assert 'agenteval blame "recall[fraud]" main..HEAD' in shown
    assert "that are no known class: 0 " in shown
    assert format == "html" or "class_7" not in shown


@pytest.mark.parametrize("format", ["table", "markdown"])
def test_a_sheets_ordinary_rows_are_counted_until_all_are_asked_for(format):
    shown = render(one_class_fell(), format).replace("`", "")
    assert "REGRESSED: 1 metric." in shown and "1 higher" in shown and "200 other metrics unchanged" in shown
    assert "swapped" in shown and "lucky" not in shown  # A row that fell shows why the metric blocks.
    assert "swapped" not in render(one_class_fell().amended(verdict="ok", metrics=[]), format)
    assert "lucky" in render(one_class_fell(), format, full=True)

    scored = run({"wrong": trial(0), "vital": trial(0), "crash": trial(0, outcome="crashed"), "right": trial(1)})
    for task in scored.tasks:
        task.sheet, task.critical = "tickets.csv", task.id == "vital"
    shown = render(scored, format)
    assert "1 of 4 rows passed" in shown and "vital" in shown and "crash" in shown and "wrong" not in shown
    assert "wrong" in render(scored, format, full=True)


@pytest.mark.parametrize("format", ["table", "markdown"])
def test_a_class_is_blamed_by_its_recall_and_its_fall_is_told_once(format):
    result = one_class_fell()
    told = catalogue.METRIC_REGRESSED("recall[fraud] fell from 0.62 to 0.06.", "Accept it.")
    result = result.amended(told, metrics=[change("f1[fraud]", "regressed", -0.6), *result.metrics])
    shown = render(result, format)
    assert 'blame "recall[fraud]"' in shown and "fell from" not in shown
    assert "'Agenteval-Accept: recall[fraud]'" in shown


def test_in_junit_only_the_regressed_metric_fails():
    cases = fromstring(render(one_class_fell(), "junit")).iter("testcase")
    assert [case.get("name") for case in cases if case.find("failure") is not None] == ["recall[fraud]"]


@pytest.mark.parametrize("name", ["lost card", "$(id)", 'a"b', "it's!"])
def test_the_blame_command_survives_a_shell(name):
    command = render(one_class_fell(name)).rpartition("Find the cause: ")[2].splitlines()[0]
    assert shlex.split(command) == ["agenteval", "blame", f"recall[{name}]", "main..HEAD"]
    assert '"recall[$' not in command


def test_a_class_name_stays_text():
    result = one_class_fell(HOSTILE)
    result.metrics[-1].taken_for = {HOSTILE: 1}
    assert "<img" not in render(result, "html")
    assert fromstring(render(result, "junit")).get("failures") == "1"
    for format in ("table", "markdown"):
        assert "\x1b" not in render(result, format) and "\n::error" not in render(result, format)


def test_the_claim_does_not_say_that_nothing_broke_beside_a_regressed_task():
    suite = SuiteChange(claim="undecided", delta=0.03, interval=(-0.03, 0.09), fixed=2, broken=0)
    shown = render(diff([compared("a", "regressed", trial(1), trial(0))], "regressed", suite=suite))
    assert "+3 points (-3 to +9)" in shown and "0 broken" not in shown


def test_a_model_swap_opens_with_the_verdict_and_its_claim():
    claim = "BETTER: +3 points (+1 to +5). 24 rows fixed, 6 broken."
    assert render(swap()).splitlines()[:2] == ["OK: no regression found.", claim]
    assert re.search("task +large +small", render(swap(), full=True))
    for format in FOR_PEOPLE:
        shown = render(swap(), format)
        assert "+3 points (+1 to +5). 24 rows fixed, 6 broken." in shown and "94% cheaper" in shown
        assert "$0.01 per 1,000 tasks" in shown


@pytest.mark.parametrize("format", FOR_PEOPLE)
def test_a_metric_that_moved_is_not_called_unchanged(format):
    result = one_class_fell()
    assert "within noise" not in render(result, format)
    accuracy = next(metric for metric in result.metrics if metric.name == "accuracy")
    accuracy.delta, accuracy.interval = -0.1, (-0.25, 0.05)
    assert accuracy.status == "unchanged" and "within noise" in render(result, format)


def test_a_good_claim_does_not_read_as_the_verdict_of_a_blocked_diff():
    verdict, claim, *_ = render(swap(verdict="regressed")).splitlines()
    assert claim.startswith("On average, better: +3 points") and verdict.startswith("REGRESSED")


def test_an_undecided_claim_says_what_would_decide_it():
    shown = render(swap("undecided", delta=-0.004, interval=(-0.03, 0.02), tasks_needed=1200))
    assert "On average, undecided: -0.4 points (-3 to +2)." in shown
    assert "About 1,200 rows would decide it." in shown


@pytest.mark.parametrize(
    ("suite", "ending"),
    [
        ({"detectable_drop": 0.12}, "A drop of under 12 points (0.83 → 0.71) may have gone unnoticed. More"),
        ({"detectable_drop": 0.83}, "Any drop short of a task breaking outright"),
        ({"detectable_drop": 0.12, "interval": (0.01, 0.2)}, "no regression found.\n"),
    ],
)
def test_the_drop_that_may_be_missed_is_one_that_could_happen(suite, ending):
    result = diff([compared("a", "unchanged", trial(0.83), trial(0.83))], suite=SuiteChange(delta=0, **suite))
    assert ending in render(result) + "\n"


@pytest.mark.parametrize("format", FOR_PEOPLE)
def test_runs_show_the_overall_metrics_and_the_weakest_classes(format):
    def scored(model, recall):
        values = {"accuracy": 0.8, "recall[fraud]": recall} | {f"recall[class_{n}]": 1 for n in range(50)}
        metrics = [MetricValue(name=name, value=v, interval=(v - 0.1, v), tasks=9) for name, v in values.items()]
        return run({"a": trial(1)}, model=model, metrics=metrics, confusion={"fraud": {"fraud": 2, NO_CLASS: 7}})

    for result in (scored("a", 0.2), side_by_side([scored("a", 0.2), scored("b", 0.6)])):
        shown = render(result, format)
        assert "0.70 to 0.80" in shown and "0.10 to 0.20" in shown and "no known class" in shown
        assert format in ("html", "junit") or "class_7" not in shown


def test_the_confusion_table_has_a_square_for_each_count():
    page = render(one_class_fell(), "html")
    squares = re.findall(r'<td class="(right|wrong)" style="--share:([\d.]+)">(\d+)<', page)
    assert squares[2:] == [("right", "0.06", "3"), ("wrong", "0.78", "39"), ("wrong", "0.16", "8")]
    assert 'It lowers <a href="#@metrics">recall[fraud]</a>' in page
    assert "@metrics" not in render(run({"a": trial(1)}), "html")


@pytest.mark.parametrize("format", FOR_PEOPLE)
def test_a_suite_with_only_sets_prints_nothing_of_metrics(format):
    tasks, name = [compared("a", "unchanged", trial(1), trial(1))], "pass_rate[set:core]"
    assert render(diff(tasks, metrics=[change(name, "lower", -0.2)]), format) == render(diff(tasks), format)
    metrics = [MetricValue(name=name, value=1, interval=(0.2, 1), tasks=1)]
    assert render(run({"a": trial(1)}, metrics=metrics), format) == render(run({"a": trial(1)}), format)


def test_an_outage_flatters_no_models_metrics():
    right, wrong = (trial(score, label=Classification(expected="a", got=got)) for score, got in ((1, "a"), (0, "b")))
    runs = [run({"easy": right, "hard": hard}, model=name) for name, hard in (("x", wrong), ("y", trial(None)))]
    assert re.search(r"accuracy +1.00 \(.*\) +1.00 \(", render(side_by_side(runs)))


@pytest.mark.parametrize("format", ["table", "html"])
def test_the_log_names_the_class_that_fell(format):
    def point(commit, recall):
        values = {"accuracy": 0.5, "recall[fraud]": recall, "recall[billing]": 0.9}
        metrics = [MetricValue(name=name, value=v, interval=(v - 0.05, v), tasks=9) for name, v in values.items()]
        counts = {"score": 0.5, "pass_rate": 0.5, "tasks": 9, "tasks_scored": 9, "trials": 9}
        return ScoredCommit(commit=commit, date="", subject="", library_hash="", metrics=metrics, **counts)

    shown = render(LogResult(ref="main", commits=[point("new", 0.1), point("old", 0.6)]), format)
    assert "recall[fraud] 0.60 → 0.10 (0.05 to 0.10)" in shown.replace("&#8594;", "→")
    assert "accuracy 0.50 (0.45 to 0.50)" in shown and "billing" not in shown
