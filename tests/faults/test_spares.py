"""A process that is started ahead of its trial is as new as any other, and none is left behind."""

import json

import pytest

from tests.harness.processes import all_end

AGENT = """\
import json, os, random, llm
with open({log!r}, "a") as log:
    print(os.getpid(), file=log)
seen = []
def answer(message):
    seen.append(llm.ask(message))
    note = os.path.expanduser("~/note")
    is_new = len(seen) == 1 and not os.path.exists(note)
    open(note, "w").close()
    return "= " + json.dumps([is_new, os.getpid(), random.random(), os.environ["AGENTEVAL_GATEWAY"][-12:]])
"""


@pytest.mark.parametrize(("concurrency", "most_spares"), [(1, 0), (3, 1)])
def test_each_trial_gets_a_process_of_its_own(project, upstream, tmp_path, concurrency, most_spares):
    log, tasks = tmp_path / "pids", 10
    project.write("agent.py", AGENT.format(log=str(log)))
    project.configure(agent={"python": "agent:answer", "preload": False}, run={"concurrency": concurrency})
    for number in range(tasks):
        project.task(f"t{number}", "true")
    trials = [task["runs"][0] for task in project.json("run").tasks.values()]

    are_new, *own = zip(*(json.loads(trial["answer"][2:]) for trial in trials), strict=True)
    assert all(are_new) and [len(set(values)) for values in own] == [tasks] * 3
    assert all([step["type"] for step in project.trace(trial)].count("model_call") == 1 for trial in trials)
    started = log.read_text().split()
    assert len(started) <= tasks + most_spares and all_end(started)


def test_the_next_process_starts_while_trials_wait(project, upstream, tmp_path):
    log = tmp_path / "pids"
    waits = """
import time
real = answer
def answer(message):
    mine = open({log!r}).read().split().index(str(os.getpid()))
    deadline = time.monotonic() + 20
    while mine in (6, 7) and len(open({log!r}).readlines()) < 9 and time.monotonic() < deadline:
        time.sleep(0.02)
    return str(time.monotonic() < deadline) + real(message)
"""  # the seventh and the eighth hold both places until a ninth has started
    project.write("agent.py", (AGENT + waits).format(log=str(log)))
    project.configure(agent={"python": "agent:answer", "preload": False}, run={"concurrency": 2})
    for number in range(9):
        project.task(f"t{number}", "True=")
    assert [task["score"] for task in project.json("run").tasks.values()] == [1] * 9
