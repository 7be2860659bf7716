"""Falls at past commits: the statistics, what is read from notes, and the whole story in a real repository."""

import random
import shlex
from itertools import count

import pytest

from agenteval.stats.shifts import PastResult, find_shifts
from agenteval.suite.checks.registry import SCORING_VERSION
from tests.store.noting import FIXTURE, lines_on, put

SAMPLES = count()
GOOD, HALF = ["1"] * 20, ["0101", "1", "0010", "0110", "0100", "01"]


def readings(commits):
    """Each commit is a string of its trials' results, or a list of their scores."""
    return [
        PastResult(commit, str(next(SAMPLES)), float(result), result != "0", index == 0)
        for commit, results in enumerate(commits)
        for index, result in enumerate(results)
    ]


def shifts_of(commits):
    return find_shifts({"a": readings(commits)})


def test_a_fall_is_named_with_its_commits_and_levels():
    [shift] = shifts_of(GOOD + HALF)
    assert (shift.task, shift.measure, shift.before, shift.trials_before) == ("a", "passed", 1, 20)
    assert 10 < shift.last_good < 20 <= shift.first_bad < 23 and shift.after == 8 / 19


def test_a_fall_in_scores_that_still_pass_is_named():
    [shift] = shifts_of([[0.9], [0.8], [1.0]] * 5 + [[0.6, 0.5], [0.7, 0.6], [0.6], [0.6]])
    assert (shift.measure, round(shift.before, 2), round(shift.after, 2)) == ("score", 0.9, 0.6)


@pytest.mark.parametrize(
    "commits",
    [HALF + GOOD, GOOD + HALF + ["1"] * 6, [*GOOD, "0" * 12], [*GOOD, "0" * 12, "1"], HALF * 4],
    ids=["a rise", "recovered", "one bad hour", "after a bad hour", "always flaky"],
)
def test_no_shift(commits):
    assert shifts_of(commits) == []


@pytest.mark.parametrize("past", [["000"] * 20, GOOD + HALF], ids=["fixed", "recovered"])
def test_a_fall_after_a_rise_is_the_one_named(past):
    [shift] = shifts_of(past + GOOD + HALF)
    assert len(past) <= shift.last_good < len(past) + 20 <= shift.first_bad


def test_replays_of_one_failure_count_once():
    past = readings([*GOOD, "0"])
    assert find_shifts({"a": past + [past[-1]._replace(commit=commit) for commit in range(21, 40)]}) == []
    assert shifts_of(GOOD + ["0"] * 20)


def test_a_revert_that_replays_the_old_trial_ends_it_at_once():
    past = readings(GOOD + HALF)
    assert find_shifts({"a": [*past, past[19]._replace(commit=26)]}) == []


def sampled(rates, rng):
    """As the gate does, it repeats a task after a failure, and goes on while the failures do."""
    commits = []
    for rate in rates:
        results = ""
        while len(results) < 12 and (not results or "0" in results[-3:]):
            results += str(int(rng.random() < rate))
        commits.append(results)
    return readings(commits)


def test_repeats_after_a_failure_cause_few_false_reports():
    rng = random.Random(0)
    suites = ({str(n): sampled([rng.choice([0.5, 0.8, 0.95])] * 25, rng) for n in range(10)} for _ in range(150))
    assert sum(bool(find_shifts(suite)) for suite in suites) <= 10


def test_the_suite_falls_with_its_tasks_and_not_with_the_arrival_of_hard_ones():
    rng = random.Random(0)
    fallen = {str(n): sampled([0.8] * 20 + [0.6] * 6, rng) for n in range(60)}
    shift = find_shifts(fallen)[0]
    assert shift.task is None and shift.last_good < 20 <= shift.first_bad and len(shift.fell_most) == 3
    steady = {str(n): sampled([0.8] * 26, rng) for n in range(30)}
    hard = {f"hard {n}": [one for one in sampled([0.2] * 26, rng) if one.commit >= 20] for n in range(30)}
    assert find_shifts(steady | hard) == []


def noted_history(project, commits, **after_the_fall):
    """Commits whose notes have these results for every task. From the 21st on, the notes differ as given."""
    tasks = project.json("tasks").json["tasks"]
    for number, results in enumerate(commits):
        project.git("commit", "-q", "--allow-empty", "-m", "Change")
        changed = after_the_fall if number >= 20 else {}
        scores = [int(result) for result in results]
        trials = {"scores": scores, "passed": list(map(bool, scores)), "samples": [str(next(SAMPLES)) for _ in scores]}
        noted = [{"id": task["id"], "hash": changed.get("hash", task["hash"]), "at": 1} | trials for task in tasks]
        put(project, FIXTURE | {"model": "default", "scoring_version": SCORING_VERSION, "tasks": noted} | changed, "?")


@pytest.mark.parametrize("other", [{"model": "tiny"}, {"scoring_version": 1}, {"hash": "edited"}])
def test_scores_of_another_model_or_version_are_not_compared(project, other):
    project.task("refund", "good")
    project.commit()
    noted_history(project, GOOD + HALF, **other)
    assert project.json("log").json["shifts"] == []


def test_notes_alone_show_falls_until_they_are_accepted(project):
    for name in "abcde":
        project.task(name, "good")
    project.commit()
    noted_history(project, GOOD + HALF * 2)
    done = project.json("log")
    assert {"suite-shifted", "task-shifted"} <= set(done.codes)
    assert done.json["shifts"][0]["command"].endswith("--task a --task b --task c")
    table = project.cli("log").out
    assert "5 tasks fell at past commits" in table and "The suite fell at a past commit" in table
    assert project.json("log", "HEAD~3..HEAD").json["shifts"] == []
    project.task("new", "good")
    newest = project.commit("Keep it\n\nAgenteval-Accept: a")
    assert [shift["task"] for shift in project.json("log").json["shifts"]] == list("bcde")
    assert f"--task b --tasks-from {newest[:12]}" in project.cli("log", "--task", "b").out


def test_later_diffs_name_a_fall_and_bisect_finds_it(project, upstream):
    turn = count()

    def reply(body):
        return "bad" if "careless" in body["messages"][0]["content"] and next(turn) % 2 else "good"

    def scored_commit(prompt, trials):
        project.write("prompt.txt", prompt)
        commit = project.commit()
        project.cli("run", "--trials", trials)
        return commit

    upstream.reply = reply
    project.task("refund", "good")
    good = scored_commit("careful", 20)
    project.write("README.md", "The agent's requests stay the same, so this commit replays the trials.")
    replayed = scored_commit("careful", 20)
    assert lines_on(project, good)[0]["tasks"][0]["samples"] == lines_on(project, replayed)[0]["tasks"][0]["samples"]
    culprit = scored_commit("careless", 10)
    scored_commit("careless, and brief", 10)

    project.branch()
    project.write("prompt.txt", "careless, and polite")
    done = project.json("diff", "main", "--trials", 4, "-o", "../a.txt", "-o", "../a.md", "-o", "../a.html")
    [shift] = done.json["shifts"]
    assert (done.code, done.statuses) == (0, {"refund": "shifted"})
    assert "task-shifted" in done.codes and "task-flaky" not in done.codes
    assert (shift["last_good"], shift["first_bad"], shift["trials_before"]) == (good, culprit, 20)
    reports = [(project.path.parent / name).read_text() for name in ("a.txt", "a.md", "a.html")]
    for report in [*reports, project.cli("log").out, project.cli("log", "--format", "html").out]:
        assert shift["command"] in report and "refund fell at a past commit" in report
    assert project.json(*shlex.split(shift["command"])[1:]).json["commit"] == culprit

    scored_commit("careful again", 8)
    assert project.json("log").json["shifts"] == []
