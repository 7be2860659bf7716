"""Tasks with no check, in task files and from --inputs: they have no score, and fail only by not finishing."""

import pytest

import agenteval
from agenteval.core.errors import InputError
from agenteval.suite.library.inputs import InputsFile

CRASHES = "def answer(message):\n    assert 'parcel' not in message\n    return 'good'\n"
FINISHES = "def answer(message): return 'good'\n"


@pytest.fixture
def plain(project):
    project.write("agent.py", FINISHES)
    project.write("tasks/core/open.yaml", "id: open\ndescription: Where is my parcel?\n")
    return project


def ids(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    return {line.id: line.message for line in InputsFile.read(tmp_path / name).lines}


def test_a_file_as_people_save_it_gives_the_same_ids(tmp_path):
    clean = ids(tmp_path, "a.txt", "Why, then?\n{{ é }}\n".encode())
    assert list(clean.values()) == ["Why, then?", "{{ é }}"]
    messy = "\ufeff{{ é }} \r\n\r\n  \r\nWhy, then?\r\n{{ é }}"
    assert ids(tmp_path, "b.txt", messy.encode()) == ids(tmp_path, "c", messy.encode("utf-16-le")) == clean
    assert ids(tmp_path, "d.csv", 'n,Question\n1,"Why, then?"\n2,\n3,{{ é }}\n'.encode()) == clean


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [("a.txt", b"\n \n", "has no inputs"), ("a.csv", b"Why?\nHow?\n", "headers"), ("a.yaml", b"- a", "text file")],
)
def test_a_file_that_gives_no_inputs_is_refused(tmp_path, name, data, cause):
    with pytest.raises(InputError, match=cause):
        ids(tmp_path, name, data)


@pytest.mark.parametrize(
    "keys", ["evaluation:", "evaluation: {}", "evaluation: {must_contain: []}", "expected:", "evalution: {equals: a}"]
)
def test_checks_that_are_empty_or_misspelt_are_refused(project, keys):
    project.write("tasks/a.yaml", f"id: a\ndescription: hi\n{keys}\n")
    assert project.cli("tasks").code == 2


def test_inputs_need_no_task_and_their_file_is_no_change(project):
    project.branch()
    project.write("questions.txt", "Hello\nWhere is my parcel?\n")
    for _ in ("untracked", "committed on the branch"):
        result = agenteval.diff(repo=project.path, inputs=project.path / "questions.txt")
        assert (result.verdict, result.statuses) == ("ok", ["unscored", "unscored"])
        assert result.base.fingerprint == result.head.fingerprint
        assert (result.base.score, result.head.score, result.suite.claim) == (None, None, None)
        assert all(task.base.trials == task.head.trials == 1 and task.head.score is None for task in result.tasks)
        project.commit()


def test_a_crash_on_head_alone_blocks_is_in_no_mean_and_is_blamed(plain):
    plain.task("a", "good")
    plain.branch()
    assert plain.cli("check").code == 0
    assert plain.cli("baseline", "save").code == 0
    plain.write("agent.py", CRASHES)
    for flags in ([], ["--baseline", "default"]):
        done = plain.json("diff", *flags)
        assert (done.code, done.statuses) == (1, {"a": "unchanged", "open": "regressed"})
        assert (done.json["head"]["score"], done.tasks["open"]["head"]["score"]) == (1, None)
    assert plain.json("run", "-o", "now.json").json["summary"]["avg_score"] == 1
    assert plain.json("compare", "baselines/default.json", "now.json").statuses["open"] == "regressed"
    assert "agent.py" in plain.cli("blame", "open").out


def test_tasks_with_no_check_do_not_save_a_suite_from_its_threshold(plain):
    plain.task("a", "absent")
    plain.write("questions.txt", "\n".join("abcdefghi"))
    assert plain.cli("run", "--inputs", "questions.txt", "--threshold", "0.5").code == 1
    only_inputs = plain.json("run", "--inputs", "questions.txt", "--sets", "inputs", "--threshold", "0.5")
    assert only_inputs.code == 4 and "threshold-unchecked" in only_inputs.codes


def test_a_text_file_is_a_dataset_and_its_lines_do_not_run_twice(project):
    project.write("tasks/notes.txt", "Not a dataset, and no mistake.")
    project.write("tasks/questions.txt", "Why, then?\n\n{{ 45 }}\nWhy, then?\n")
    project.write("tasks/questions.yaml", "dataset: questions.txt\n")
    rows = project.json("run", "--inputs", "tasks/questions.txt").tasks  # before git tracks it
    assert sorted(task["input"] for task in rows.values()) == ["Why, then?", "{{ 45 }}"]
    assert all(name.startswith("questions_") for name in rows)
    project.task("other_context", input={"message": "New?", "context": {"plan": "gold"}})
    project.write("more.txt", "Why, then?\nNew?\n")
    project.commit()
    for command in (["run"], ["diff", "HEAD"], ["pin"]):
        tasks = project.json(*command, "--inputs", "more.txt").tasks
        assert (len(tasks), [tasks[name]["input"] for name in tasks if name.startswith("input_")]) == (4, ["New?"])
    assert len(project.json("run", "--inputs", "more.txt", "--sets", "inputs").tasks) == 2

    project.write("tasks/questions.txt", "Why, then?\n{{ 45 }}\nAnd?\n")
    done = project.json("diff", "HEAD", "--common").json
    assert done["base"]["fingerprint"] == done["head"]["fingerprint"] and len(done["library_changes"]["added"]) == 1


def test_a_line_of_a_text_file_can_go_into_a_template(project):
    project.write("tasks/cities.txt", "Rome\n")
    project.write("tasks/cities.yaml", {"dataset": "cities.txt", "input": {"message": "Visit {{ city }}?"}})
    assert "Choose from: line" in project.cli("tasks").err
    project.write("tasks/cities.yaml", {"dataset": "cities.txt", "input": {"message": "Visit {{ line }}?"}})
    assert [task["input"] for task in project.json("run").tasks.values()] == ["Visit Rome?"]
