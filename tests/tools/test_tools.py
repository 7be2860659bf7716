import json
import socket

import pytest

from agenteval.core.trace.steps import AnswerStep, EndStep, MessageStep, ToolCallStep
from agenteval.ui.report.traces import align
from tests.harness import ROOT, shared
from tests.harness.upstream import Raw, calls, script

TOOLS = '''\
import time
from typing import Annotated, Literal

def initiate_refund(state, amount: Annotated[float, "In dollars."], reason: Literal["A", "B"] = "A"):
    """Pay money back."""
    if amount > 1000:
        return {"error": "too much"}
    state["refund_amount"] = state.get("refund_amount", 0) + amount
    return {"share": 1 / amount}

async def look(tags: list[str] | None = None):
    return {"found": True}

def hang(state):
    state["half_done"] = True
    time.sleep(100)
'''
LOOK = ("look", {})


def refund(amount):
    return "initiate_refund", {"amount": amount}


@pytest.fixture
def play(project, upstream):
    project.write("tasks/_support/shop.py", TOOLS)

    def play(*requests, flags=(), **task):
        upstream.reply = script(*map(calls, requests), "done")
        project.task(
            "refund", **{"tools": ["initiate_refund", "look", "hang"], "evaluation": {"must_contain": "done"}} | task
        )
        trial = project.only_trial(*flags)
        return trial, [step for step in project.trace(trial) if step["type"] == "tool_call"]

    return play


def test_the_schema_comes_from_the_signature(play, upstream):
    play()
    assert upstream.requests[0]["tools"][0]["function"] == {
        "name": "initiate_refund",
        "description": "Pay money back.",
        "parameters": {
            "type": "object",
            "properties": {
                "amount": {"type": "number", "description": "In dollars."},
                "reason": {"type": "string", "enum": ["A", "B"]},
            },
            "required": ["amount"],
            "additionalProperties": False,
        },
    }


def test_the_double_refund(play):
    checks = {"expected": {"refund_amount": 299.0}, "evaluation": {"trajectory": {"max_calls": {"initiate_refund": 1}}}}
    trial, made = play(refund(299.0), refund(50.0), **checks)
    assert [(failure["message"], failure["labels"], failure["step"]) for failure in trial["failures"]] == [
        ("initiate_refund called twice (limit 1)", ["PLANNING_ERROR", "STATE_TRACKING_ERROR"], made[1]["step_index"]),
        ("refund_amount 349.00, expected 299.00", ["STATE_TRACKING_ERROR"], made[1]["step_index"]),
    ]
    assert [call["state_diff"]["refund_amount"] for call in made] == [
        {"from": None, "to": 299},
        {"from": 299, "to": 349},
    ]


def test_show_marks_the_first_call_that_differs(project, upstream):
    project.write("tasks/_support/shop.py", TOOLS)
    project.configure(gate={"method": "delta"})
    project.task("refund", tools=["initiate_refund", "look"], expected={"refund_amount": 299})
    project.branch()
    project.write("prompt.txt", "generous")
    steps = {"good": [LOOK, refund(299)], "generous": [LOOK, refund(299), refund(50)]}
    upstream.reply = lambda body: script(*map(calls, steps[body["messages"][0]["content"]]), "done")(body)
    project.cli("diff")
    lines = project.cli("show", "refund").out.splitlines()
    [mark] = [number for number, line in enumerate(lines) if "first tool call that differs" in line]
    left, right = lines[mark + 1].split("│")
    assert (left.strip(), right.split(None, 1)[1]) == ("", 'initiate_refund {"amount": 50}')
    assert any("refund_amount 349, expected 299" in line for line in lines)


def test_calls_that_differ_only_in_their_workspace_are_the_same():
    sides = ([ToolCallStep(tool="read", args={"path": f"/agenteval-workspace-{digit * 16}/a"})] for digit in "12")
    assert align(*sides)[1] is None


def test_of_two_equal_calls_the_second_is_the_extra():
    start, call, end = MessageStep(), ToolCallStep(tool="pay"), [AnswerStep(), EndStep()]
    rows, first = align([start, call, *end], [start, call, call, *end])
    assert (first, rows[first]) == (2, (None, call))


def test_each_trial_starts_from_the_tasks_state(project, upstream):
    project.write("tasks/_support/shop.py", TOOLS)
    project.write("tasks/_support/start.json", '{"refund_amount": 1}')
    project.task("refund", tools="initiate_refund", state="start.json", expected={"refund_amount": 3}, trials=4)
    upstream.reply = script(calls(refund(2)), "done")
    assert project.json("run", "--concurrency", 2).tasks["refund"]["passed"] == 4


def test_a_models_mistakes_are_answered_and_are_no_error(play):
    trial, made = play(
        ("invented", {}), refund("9"), ("look", {"tags": [1], "x": 1}), ("hang", {"state": {}}), refund(2000)
    )
    assert [call["status"] for call in made] == ["unknown_tool", *["invalid_arguments"] * 3, "error"]
    assert made[2]["result"]["error"].split("; ") == [
        "tags[0] is not of type 'string'",
        "the input: Additional properties are not allowed ('x' was unexpected)",
    ]
    assert (trial["score"], trial["tool_errors"]) == (1, 5)


def test_a_whole_number_written_as_a_float_reaches_the_function_as_an_int(play, project):
    project.write(
        "tasks/_support/cart.py",
        "def add(qty: int, sizes: list[int] | None, price: int | float): return f'got {qty} {sizes} {price}'",
    )
    whole = {"qty": 2.0, "sizes": [3.0], "price": 4.0}
    _, made = play(("add", whole), ("add", whole | {"qty": 2.5}), tools="add")
    assert [call["result"] for call in made] == ["got 2 [3] 4.0", {"error": "qty is not of type 'integer'"}]


def test_a_bug_in_a_tool_is_an_error(play):
    trial, _ = play(refund(0))
    assert trial["score"] is None and "ZeroDivisionError: division by zero (tasks/_support/shop.py:9)" in trial["error"]


@pytest.mark.parametrize(("base", "head", "code"), [(1, 0, 1), (0, 1, 4), (0, 0, 4)])
def test_a_crash_on_heads_arguments_alone_counts_against_head(project, base, head, code):
    project.write("tasks/_support/shop.py", TOOLS)
    project.task("refund", "share", tools="initiate_refund")
    agent = "def answer(message, tools): return tools.call('initiate_refund', dict(amount={}))"
    project.write("agent.py", agent.format(base))
    project.branch()
    project.write("agent.py", agent.format(head))
    assert project.cli("diff").code == code


def test_a_slow_tool_is_recorded_as_a_timeout_and_changes_nothing(play, project):
    project.configure(run={"tool_timeout": 1})
    trial, made = play(("hang", {}), LOOK, refund(1), faults={"look": {"delay": 5}}, expected={"half_done": None})
    assert (trial["passed"], [call["status"] for call in made]) == (True, ["timeout", "timeout", "success"])


def test_faults_are_the_same_on_both_sides_and_differ_between_trials(project):
    project.write("tasks/_support/shop.py", TOOLS)
    project.write("agent.py", "def answer(message, tools): return str([len(tools.call('look')) for _ in range(12)])")
    project.task("look", "[", tools="look", faults={"look": {"error_rate": 0.4, "noise": 0.5}}, trials=2)
    project.branch()
    project.write("unrelated.py", "")
    task = project.json("diff").tasks["look"]
    base, head = ([run["answer"] for run in task[side]["runs"][:2]] for side in ("base", "head"))
    assert base == head and base[0] != base[1]
    assert len(set(json.loads(base[0]) + json.loads(base[1]))) >= 3  # plain, failed and noisy


def test_giving_up_is_a_recovery_error_and_a_retry_is_no_extra_call(play):
    task = {"faults": {"initiate_refund": {"fail_first": 1}}, "expected": {"refund_amount": 5}}
    task["evaluation"] = {"trajectory": {"max_calls": {"initiate_refund": 1}}}
    assert play(refund(5), **task)[0]["failures"][0]["labels"] == ["RECOVERY_ERROR"]
    assert play(refund(5), refund(5), flags=["--no-cache"], **task)[0]["passed"]


def test_canned_and_forwarded_tools(project, upstream):
    replies = [{"args": {"id": 1}, "result": "pending"}, {"args": {"id": 1}, "result": "shipped"}]
    tools = [{"name": "shop_status", "replies": replies}, {"name": "shop_stock", "url": f"{upstream.url}/stock"}]
    project.write("tasks/_support/shop.tools.yaml", {"tools": tools})
    asked = "[('status', 1), ('status', 1), ('status', 1), ('status', 2), ('stock', 3)]"
    project.write(
        "agent.py", f"def answer(m, tools): return '|'.join(tools.call('shop_' + t, dict(id=n)) for t, n in {asked})"
    )
    project.task("ask", "shipped", tools="shop_*")
    upstream.reply = lambda body: Raw({"left": body["id"]})
    missing = '{"error": "shop_status has no result for these arguments"}'
    assert project.only_trial()["answer"].split("|") == ["pending", "shipped", "shipped", missing, '{"left": 3}']
    upstream.reply = lambda body: Raw(status=500)
    assert project.only_trial("--no-cache")["outcome"] == "error"


def test_own_scorers(play, project):
    project.write(
        "tasks/_support/scorers.py",
        """\
        def paid(state, calls): return state["refund_amount"] == calls[0]["args"]["amount"]
        def polite(answer): return "please" in answer, "not polite"
        def long(answer): assert len(answer) > 9, "too short"
        def buggy(answer): return answer.missing
        def vague(answer): return "yes"
        """,
    )
    trial, _ = play(refund(1), evaluation={"scorers": ["paid", "polite", "long"]})
    assert [failure["message"] for failure in trial["failures"]] == ["polite: not polite", "long: too short"]
    assert trial["score"] == pytest.approx(1 / 3)
    assert [play(refund(1), evaluation={"scorers": name})[0]["score"] for name in ("buggy", "vague")] == [None, None]


def test_check_catches_a_broken_tool_a_wrong_solution_and_an_empty_check(project):
    project.write("tasks/_support/shop.py", TOOLS)

    def task(name, amount, **keys):
        solution = {"calls": [{"tool": "initiate_refund", "args": {"amount": amount}}]}
        project.task(
            name, **{"tools": "initiate_refund", "expected": {"refund_amount": 5}, "solution": solution} | keys
        )

    task("a_sound", 5, faults={"initiate_refund": {"error_rate": 1}})
    assert project.cli("check").code == 0
    task("broken", 0)
    task("wrong", 6)
    task("empty", 5, expected={"cancelled": None})
    done = project.json("check")
    failed = {(item["task"], item["name"]) for item in done.json["items"] if item["status"] == "failed"}
    assert done.code == 1
    assert failed == {
        ("broken", "its solution passes"),
        ("wrong", "its solution passes"),
        ("empty", "doing nothing fails"),
    }


def test_check_says_incomplete_on_a_tools_outage_unless_a_task_is_also_wrong(project):
    project.task("a_live", "good")
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        tool = {"name": "pay", "description": "Pays.", "url": f"http://127.0.0.1:{not_listening.getsockname()[1]}/pay"}
        checks = {"trajectory": {"required_tools": "pay"}}
        project.task("pay", tools=[tool], evaluation=checks, solution={"calls": [{"tool": "pay"}]})
        done = project.json("check")
        [failed] = [item for item in done.json["items"] if item["status"] == "failed"]
        assert (done.code, failed["task"], sorted(failed)) == (4, "pay", ["detail", "name", "status", "task"])
        assert "cannot be reached" in failed["detail"]
        project.task("wrong", "good", solution={"answer": "bad"})
        assert project.cli("check").code == 1


def test_check_is_not_fooled_by_the_cache(project, upstream):
    project.task("kind", "good")
    assert project.cli("check").code == 0
    upstream.reply = lambda body: Raw(status=401)
    done = project.cli("check")
    assert done.code == 4 and "refused the key" in done.out


@pytest.fixture
def shop(project):
    for path in (ROOT / "tasks").rglob("*.*"):
        if path.suffix != ".pyc":
            project.write(path.relative_to(ROOT), path.read_bytes())
    return project


def test_every_starter_task_can_pass_and_can_fail(shop):
    items = [item for item in shop.json("check").json["items"] if item["task"]]
    assert len(items) == 120 and {item["status"] for item in items} == {"ok"}


def test_our_own_baseline_is_of_todays_tasks(shop):
    stored = json.loads((ROOT / "baselines/default.json").read_bytes())
    assert stored["library_hash"] == shop.json("tasks").json["library_hash"], "see CONTRIBUTING.md to save it again"


def test_the_flat_example_runs_as_it_stands(shop, upstream):
    for path in shop.path.glob("tasks/[a-z]*/*.yaml"):
        path.unlink()
    shop.write("tasks/core/refund.yaml", shared("examples/order_refund_001.yaml").read_bytes())
    upstream.reply = script(
        calls(("initiate_refund", {"order_id": "ORD-2024-8871", "amount": 299, "reason_code": "QUALITY_ISSUE"})), "done"
    )
    assert shop.only_trial()["passed"]
