"""The loop on one task: patterns, --failed, --message, and the answer beside the reason."""

import pytest

import agenteval


@pytest.fixture
def suite(project):
    """The prompt says "good", so only `kind` passes."""
    project.task("kind", "good")
    project.task("refund_late", "sorry")
    project.task("refund_twice", "once")
    project.commit()
    return project


def test_task_takes_patterns_and_an_id_that_looks_like_one_means_itself(suite):
    for name in ("why?", "whys", "a[1]", "a1"):
        suite.task(name, "good")
    chosen = {
        "refund_*": ["refund_late", "refund_twice"],
        "*_t?ice,kind": ["kind", "refund_twice"],
        "why?": ["why?"],
        "a[1]*": ["a[1]"],
    }
    assert {pattern: list(suite.json("tasks", "--task", pattern).tasks) for pattern in chosen} == chosen
    done = suite.cli("run", "--task", "kind", "--task", "order_*")
    assert done.code == 2 and "Unknown task `order_*`" in done.err


def test_diff_bisect_and_blame_take_patterns(suite):
    suite.write("prompt.txt", "good, sorry, once")
    suite.configure(gate={"method": "delta"})
    suite.branch()
    suite.write("prompt.txt", "good, once")
    broke = suite.commit()
    assert suite.json("diff", "--task", "refund_*").statuses == {
        "refund_late": "regressed",
        "refund_twice": "unchanged",
    }
    assert suite.json("bisect", "main..HEAD", "--task", "*_late").tasks["refund_late"]["commit"] == broke
    assert "fits refund_late, refund_twice" in suite.cli("blame", "refund_*").err


def test_failed_runs_what_still_fails_until_nothing_does(suite):
    assert "there are none" in suite.cli("run", "--failed").err
    suite.task("hard", "never", known_failure="Not built yet.")
    suite.cli("run")
    suite.write("prompt.txt", "good, sorry")
    assert list(suite.json("run", "--failed").tasks) == ["refund_late", "refund_twice"]
    suite.cli("run", "--task", "kind")
    suite.cli("run", "--message", "Hello")
    suite.write("prompt.txt", "good, sorry, once")
    assert [(task.id, task.passed) for task in agenteval.run(repo=suite.path, failed=True).tasks] == [
        ("refund_twice", 1)
    ]
    done = suite.cli("run", "--failed")
    assert (done.code, done.out) == (2, "") and "leave out --failed" in done.err


def test_failed_goes_by_the_head_of_a_diff_and_takes_filters(suite):
    suite.configure(gate={"method": "delta"})
    suite.commit()
    suite.write("prompt.txt", "sorry")
    suite.cli("diff")
    assert list(suite.json("run", "--failed", "--task", "refund_*").tasks) == ["refund_twice"]
    assert list(suite.json("run", "--failed").tasks) == ["kind", "refund_twice"]


def test_failed_goes_by_the_same_model_and_gives_several_models_the_same_tasks(suite, upstream):
    upstream.reply = lambda body: "good sorry" if body["model"] == "a" else "good once"
    suite.cli("run", "--model", "a", "--model", "b")
    assert list(suite.json("run", "--failed", "--model", "a").tasks) == ["refund_twice"]
    runs = suite.json("run", "--failed", "--model", "a", "--model", "b").json["runs"]
    assert [[task["id"] for task in run["tasks"]] for run in runs] == [["refund_late", "refund_twice"]] * 2


def test_one_lucky_trial_does_not_clear_a_task_that_failed_only_some(project, upstream):
    answers = iter(["good", "bad", "bad"])
    upstream.reply = lambda body: next(answers)
    project.task("kind", "good")
    before = project.json("run", "--trials", 3, "--concurrency", 1).tasks["kind"]
    again = project.json("run", "--failed").tasks["kind"]
    assert (again["passed"], again["trials"], again["hash"]) == (1, 3, before["hash"])
    assert project.json("run", "--failed", "--trials", 2).tasks["kind"]["trials"] == 2


def test_failed_adds_nothing_to_a_commits_recorded_scores(suite):
    suite.cli("run")
    recorded = suite.git("rev-parse", "refs/notes/agenteval")
    assert suite.cli("run", "--failed", "--trials", 2).code == 0
    assert suite.git("rev-parse", "refs/notes/agenteval") == recorded


def test_a_failing_task_shows_the_answer_that_failed_for_the_stated_reason(project, upstream):
    answers = iter(["only alpha", "only beta", "only beta"])
    upstream.reply = lambda body: next(answers)
    project.task("both", "alpha", "beta")
    lines = project.cli("run", "--trials", 3, "--concurrency", 1).out.splitlines()
    [answer], [why] = ([line for line in lines if line.startswith(f"  {name}:")] for name in ("answer", "why"))
    assert answer == "  answer: only beta" and "alpha" in why


def test_a_row_of_a_sheet_that_is_asked_for_shows_its_answer(project, upstream):
    upstream.reply = lambda body: "Lyon"
    project.write("tasks/cities.csv", "id,question,city\nfrance,Capital of France?,Paris\n")
    task = {"input": {"message": "{{question}}"}, "evaluation": {"must_contain": ["{{city}}"]}}
    project.write("tasks/cities.yaml", {"id": "{{id}}", "dataset": "cities.csv", **task})
    assert "answer: Lyon" in project.cli("run", "--task", "france").out


def test_message_prints_the_whole_answer_and_needs_no_task(project, upstream):
    project.configure(gate={"threshold": 0.9})
    upstream.reply = lambda body: f"You said {body['messages'][-1]['content']}\n" + "long " * 100 + "\x1b[2Jend"
    done = project.cli("run", "--message", "Hello")
    assert done.code == 0 and "answer: You said Hello\n" in done.out and "long \\x1b[2Jend" in done.out
    assert project.cli("show", "Hello").code == 0


def test_message_runs_nothing_else_and_shows_each_model(suite, upstream):
    upstream.reply = lambda body: f"I am {body['model']}"
    done = suite.cli("run", "--message", "Who are you?", "--model", "a", "--model", "b")
    assert "a:\nanswer: I am a" in done.out and "b:\nanswer: I am b" in done.out and len(upstream.requests) == 2


def test_message_shows_a_crash(project):
    project.write("agent.py", "def answer(message): raise ValueError('no stock')")
    done = project.cli("run", "--message", "Hello")
    assert done.code == 4 and "crashed: " in done.out and "no stock" in done.out


@pytest.mark.parametrize(
    "more", [["--message", " "], ["--message", "Hi", "--failed"], ["--message", "Hi", "--task", "kind"]]
)
def test_message_is_refused_when_empty_or_with_a_choice_of_tasks(suite, upstream, more):
    done = suite.cli("run", *more)
    assert (done.code, upstream.requests) == (2, []) and "--message" in done.err


def test_show_lists_what_was_retrieved_and_speaks_of_no_tools(project):
    found = [{"id": "hr/leave.md", "text": "Leave is 25 days."}, "A text with no id"]
    project.write("agent.py", f"def answer(message):\n    return {{'output': 'No idea.', 'retrieved': {found}}}\n")
    project.task("leave", "25")
    project.commit()
    project.cli("run")
    shown = project.cli("show", "leave").out
    assert "retrieved: hr/leave.md, A text with no id" in shown
    assert "loosen the check" in shown and "tool" not in shown
