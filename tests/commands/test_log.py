import pytest

from tests.store.noting import FIXTURE, put

KIND, PLAIN, _ = FIXTURE["tasks"]


def note(kind=1, **changes):
    return FIXTURE | {"tasks": [KIND | {"scores": [kind], "passed": [kind == 1]}, PLAIN]} | changes


@pytest.fixture
def history(project):
    edited = {"library_hash": "new", "suite_hash": "new"}
    for subject, lines in {
        "First": [note()],
        "Unscored": [],
        "Partial": [note(tasks=[KIND])],
        "Worse": [note(0.5), note(0, model="tiny", default_model=False)],
        "Edit <b>plain</b>\x1b[2J": [note(**edited)],
    }.items():
        project.commit(subject)
        if lines:
            put(project, *lines)
    return project


def column(done, name):
    return [point[name] for point in done.json["commits"]]


def test_the_first_format_is_read_and_other_lines_are_counted(project):
    put(project, FIXTURE, "by hand", FIXTURE | {"format": 2}, note(7))
    done = project.json("log")
    assert [column(done, name) for name in ("score", "pass_rate", "trials")] == [[0.375], [0.25], [3]]
    assert "Skipped 3 unreadable lines" in done.err
    assert done.codes == ["git-notes-unreadable"]


def test_no_delta_crosses_a_change_of_library_or_rests_on_part_of_the_suite(history):
    done = history.json("log")
    assert column(done, "score") == [0.5, 0.25, None, 0.5]
    assert column(done, "delta") == [None, -0.25, None, None]
    assert column(done, "library_changed") == [True, False, False, False]
    lines = history.cli("log").out.splitlines()
    assert r"\x1b" in lines[3] and "1 task moved" in lines[4]  # what moved stands under its own commit
    assert "tasks changed" in lines[5] and "only 1 of 2 tasks" in lines[8]


def log_of(project, **scores_by_commit):
    """The lines below each commit, oldest first, where each task has these scores."""
    for number, row in enumerate(zip(*scores_by_commit.values(), strict=True)):
        tasks = []
        for name, scores in zip(scores_by_commit, row, strict=True):
            samples = [f"{name}{number}.{index}" for index in range(len(scores))]
            trials = {"scores": scores, "passed": [score == 1 for score in scores], "samples": samples}
            tasks.append(PLAIN | trials | {"id": name, "hash": name})
        project.commit(f"Commit {number}")
        put(project, note(tasks=tasks, suite_size=len(tasks)))
    return [line.strip() for line in project.cli("log").out.splitlines() if line.startswith("  ")][::-1]


def test_the_largest_moves_come_first_whichever_way_they_go(project):
    small = {f"small{number}": [[0.9] * 4, [0.6] * 4] for number in range(5)}
    [line] = log_of(project, **small, fixed=[[0] * 4, [1] * 4], broken=[[1] * 4, [0] * 4])
    assert line == "broken -100, fixed +100, small0 -30, small1 -30 and 3 more"


def test_luck_is_counted_and_a_steady_task_is_named_when_it_breaks_and_when_it_is_mended(project):
    lines = log_of(project, flaky=[[1], [0], [1], [0], [1]], steady=[[1], [1], [1], [0], [1]])
    assert lines == [
        *["1 task moved, perhaps by luck"] * 2,
        "steady -100; 1 other task moved, perhaps by luck",
        "steady +100; 1 other task moved, perhaps by luck",
    ]
    newest = project.json("log").json["commits"][0]
    assert (newest["moved"], newest["may_be_luck"]) == ({"flaky": 1, "steady": 1}, ["flaky"])


def test_replays_of_one_pass_do_not_make_a_task_steady(project):
    for score, sample in [(1, "a"), (1, "a"), (1, "a"), (1, "a"), (0, "b")]:
        project.commit("Next")
        put(project, note(tasks=[PLAIN | {"scores": [score], "passed": [score == 1], "samples": [sample]}]))
    assert project.json("log").json["commits"][0]["may_be_luck"] == [PLAIN["id"]]


def test_a_task_stays_comparable_while_others_change(history):
    assert column(history.json("log", "--task", "kind"), "delta") == [0.5, -0.25, -0.25, None]
    put(history, note(tasks=[KIND | {"hash": "new"}]))
    assert "task changed" in history.cli("log", "--task", "kind").out


def test_ranges_limits_and_models(history):
    assert column(history.json("log", "HEAD~3..HEAD~1"), "subject") == ["Worse", "Partial"]
    newest = history.json("log", "--task", "kind", "-n", 1)
    assert (column(newest, "delta"), newest.codes) == ([0.5], ["more-commits"])
    assert column(history.json("log", "--model", "tiny"), "score") == [0]


def test_partial_runs_add_up_and_the_newest_score_counts(project):
    later = KIND | {"scores": [0], "passed": [False], "at": KIND["at"] + 1}
    put(project, note(tasks=[KIND]), note(tasks=[later]), note(tasks=[PLAIN | {"scores": [1]}]))
    assert column(project.json("log"), "score") == [0.5]


def test_the_chart_breaks_its_line_where_the_library_changed(history):
    page = history.cli("log", "--format", "html").out
    assert [page.count(part) for part in ("<polyline", "<circle", '<line class="break"', "<b>plain")] == [2, 3, 1, 0]


def test_bad_input_names_the_next_step(history):
    assert "agenteval notes fetch" in history.cli("log", "HEAD~5").out
    for args, words in {
        ("--task", "kinf"): "Did you mean `kind`?",
        ("--model", "tin"): "Did you mean `tiny`?",
        ("mian",): "Did you mean `main`?",
        ("main...HEAD",): "Use two dots",
        ("-o", "log.xml"): "End it in .txt, .json, .html",
    }.items():
        done = history.cli("log", *args)
        assert done.code == 2 and words in done.err


def test_a_history_of_other_models_only_names_them(project):
    put(project, note(model="tiny", default_model=False))
    done = project.json("log")
    assert done.codes == ["other-models-only"] and "tiny" in done.err
