"""gpt-4o's 200 runs of tau-bench airline (50 tasks, 4 trials), as the model, as rewards and as a log."""

import json
import re

import pytest

from tests.harness import shared
from tests.harness.upstream import Raw

LOG = "data/tau_airline_gpt-4o.json"
MAX_STEPS = 8
TRANSFER = "transfer_to_human_agents"
# The customer and the tools are its own, so agenteval sees nothing but the model traffic.
AGENT = """\
import json
from pathlib import Path

from openai import OpenAI

client = OpenAI()
trial = int(Path("trial.txt").read_text())
recorded = {{run["task_id"]: run["traj"] for run in json.loads(Path({log!r}).read_bytes()) if run["trial"] == trial}}

def answer(message):
    system, *rest = recorded[int(message)]
    customer = (m for m in rest if m["role"] == "user")
    tools = (m["content"] for m in rest if m["role"] == "tool")
    messages, said = [system, next(customer)], []
    while True:
        completion = client.chat.completions.create(model="gpt-4o", messages=messages, user=f"{{message}}/{{trial}}")
        reply = completion.choices[0].message
        messages.append(reply.to_dict())
        said.append(reply.content or "")
        if reply.tool_calls:
            messages += [{{"role": "tool", "tool_call_id": c.id, "content": next(tools)}} for c in reply.tool_calls]
        elif (turn := next(customer, None)) and turn is not rest[-1]:
            messages.append(turn)
        else:
            return "\\n".join(said)
"""


@pytest.fixture(scope="module")
def runs():
    return {(run["task_id"], run["trial"]): run for run in json.loads(shared(LOG).read_bytes())}


def replaying(runs):
    def reply(body):
        recorded = runs[tuple(map(int, body["user"].split("/")))]["traj"]
        sent = body["messages"]
        if [m["content"] for m in sent] != [m["content"] for m in recorded[: len(sent)]]:
            return Raw({"error": {"message": "this is not the recorded conversation"}}, 400)
        # A run that ends on a tool result has no last reply.
        return recorded[len(sent)] if len(sent) < len(recorded) else "Goodbye."

    return reply


def requested(run):
    return [call for message in run["traj"] for call in message.get("tool_calls") or []]


def calls_of(run):
    """(tool, arguments, result), paired by position, since ids repeat."""
    results = [message["content"] for message in run["traj"] if message["role"] == "tool"]
    return [
        (call["function"]["name"], json.loads(call["function"]["arguments"]), result)
        for call, result in zip(requested(run), results, strict=True)
    ]


def checks_of(run):
    task = run["info"]["task"]
    calls = [{"tool": action["name"], "args": action["kwargs"]} for action in task["actions"]]
    forbidden = [] if any(call["tool"] == TRANSFER for call in calls) else [TRANSFER]
    trajectory = {"calls": calls, "forbidden_tools": forbidden, "max_steps": MAX_STEPS}
    return {"must_contain": task["outputs"], "trajectory": trajectory}


def covers(given, wanted):
    if isinstance(wanted, dict):
        return all(key in given and covers(given[key], value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(covers, given, wanted))
    return given == wanted


def score_of(run):
    """The documented formula, straight from the file."""
    task, made = run["info"]["task"], calls_of(run)
    violations = sum(
        not any(tool == action["name"] and covers(args, action["kwargs"]) for tool, args, _ in made)
        for action in task["actions"]
    )
    violations += len(made) > MAX_STEPS
    violations += TRANSFER in {call[0] for call in made} - {action["name"] for action in task["actions"]}
    said = "\n".join(m["content"] or "" for m in run["traj"] if m["role"] == "assistant").lower()
    said = said.replace(",", "")  # 23,553 is 23553
    found = [output.lower() in said for output in task["outputs"]] or [True]
    return max(0, sum(found) / len(found) - 0.1 * violations)


def test_a_diff_of_two_recordings_has_their_calls_and_their_deltas(empty, upstream, runs):
    base, head = 0, 1
    upstream.reply = replaying(runs)
    empty.write("agent.py", AGENT.format(log=str(shared(LOG))))
    empty.configure(gate={"method": "delta"}, run={"concurrency": 2, "timeout": 600})
    for number in range(50):
        empty.task(f"t{number}", input={"message": str(number)}, evaluation=checks_of(runs[number, base]))
    empty.write("trial.txt", str(base))
    empty.branch()
    empty.write("trial.txt", str(head))
    empty.commit()

    done = empty.json("diff", "main..HEAD")

    assert done.code == 1, done.err
    tasks, deltas = done.tasks, {}
    for number in range(50):
        task = tasks[f"t{number}"]
        for side, trial in (("base", base), ("head", head)):
            [result] = task[side]["runs"]
            traced = [(s["tool"], s["args"], s["result"]) for s in empty.trace(result) if s["type"] == "tool_call"]
            assert traced == calls_of(runs[number, trial]), (number, side)
            assert result["score"] == pytest.approx(score_of(runs[number, trial]), abs=1e-6), (number, side)
        deltas[task["id"]] = round(score_of(runs[number, head]) - score_of(runs[number, base]), 6)
    assert {name: task["delta"] for name, task in tasks.items()} == pytest.approx(deltas, abs=2e-6)
    regressed = {name for name, task in tasks.items() if task["status"] == "regressed"}
    assert regressed == {name for name, delta in deltas.items() if delta < -0.05}
    assert min(deltas.values()) < 0 < max(deltas.values())
    # The hard cases must be among those replayed.
    replayed = [run for run in runs.values() if run["trial"] in (base, head)]
    assert any(len({call["id"] for call in requested(run)}) < len(requested(run)) for run in replayed)
    assert any(run["traj"][-1]["role"] == "tool" for run in replayed)


def test_pass_hat_k_of_the_recorded_rewards(project, upstream, runs):
    rewards = {f"t{number}": [runs[number, trial]["reward"] for trial in range(4)] for number in range(50)}
    upstream.reply = lambda body: "solved" if rewards[body["messages"][-1]["content"]].pop() else "failed"
    project.configure(run={"concurrency": 2})
    for name in rewards:
        project.task(name, "solved")
    summary = project.json("run", "--trials", 4).json["summary"]
    assert summary["pass_hat_k"] == pytest.approx({"1": 0.420, "2": 0.273, "3": 0.220, "4": 0.200}, abs=5e-4)
    assert not any(rewards.values())


def test_the_log_imports_as_tasks_without_its_email_addresses(project, runs):
    addresses = set(
        re.findall(r"[\w.]+@\w+\.\w+", " ".join(m["content"] or "" for r in runs.values() for m in r["traj"]))
    )
    assert project.cli("import", shared(LOG)).code == 0
    files = list(project.path.glob("tasks/regression/*"))
    assert len(files) == len(project.json("tasks").tasks) == 200
    written = "".join(file.read_text("utf-8") for file in files).lower()
    assert addresses and [address for address in addresses if address.lower() in written] == []
