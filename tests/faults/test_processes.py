"""However a command ends, its processes end too, and the next one goes on from there."""

import collections
import itertools
import signal
import threading
import time

import pytest

from tests.harness.processes import all_end, eventually, obey_ctrl_c
from tests.harness.upstream import echo

# A child in the group, and a grandchild that left it and lost its parent.
LEAK = "sleep 200 & a=$!; b=$(setsid sh -c 'sleep 200 >/dev/null 2>&1 & echo $!'); echo $$ $a $b >> {pids}"


def leaked(pids):
    assert eventually(lambda: pids.exists() and pids.read_text().endswith("\n"))
    return pids.read_text().split()


@pytest.mark.parametrize("by", ["agent", "setup"])
def test_leaked_children_end_with_the_command(project, tmp_path, by):
    leak = LEAK.format(pids=tmp_path / "pids")
    project.task("kind", "good")
    if by == "setup":
        project.configure(agent={"python": "agent:answer", "setup": leak})
    else:
        project.write("agent.py", f"import os\ndef answer(m): return os.system({leak!r}) or 'good'")
    assert project.only_trial()["score"] == 1
    assert all_end(leaked(tmp_path / "pids"))


def test_an_agent_that_kills_its_parent_leaves_nothing_either(project, tmp_path):
    leak = LEAK.format(pids=tmp_path / "pids")
    project.task("kind", "good")
    project.write(
        "agent.py", f"import os\ndef answer(m): return os.system({leak!r}) or os.kill(os.getppid(), 9) or 'good'"
    )
    assert project.only_trial()["score"] == 1
    assert all_end(leaked(tmp_path / "pids"))


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
@pytest.mark.parametrize("place", ["setup", "import", "agent", "tool", "scorer"])
def test_a_command_can_be_stopped_wherever_it_is_stuck(project, tmp_path, place, stop, code):
    hang = f"test -e {tmp_path}/go || {{ trap '' INT TERM; {LEAK.format(pids=tmp_path / 'pids')}; wait; }}"
    stuck = collections.defaultdict(str, {place: f"__import__('os').system({hang!r});"})
    project.configure(agent={"python": "agent:answer", "setup": hang if place == "setup" else None})
    project.write("agent.py", f"{stuck['import']}\ndef answer(m, tools): {stuck['agent']} return tools.call('look')")
    support = f"def look(): {stuck['tool']} return 'good'\ndef rate(answer): {stuck['scorer']} return True"
    project.write("tasks/_support/t.py", support)
    project.task("kind", tools=["look"], evaluation={"must_contain": ["good"], "scorers": ["rate"]})
    process = project.spawn("run", preexec_fn=obey_ctrl_c)
    pids = leaked(tmp_path / "pids")
    process.send_signal(stop)
    _, complaint = process.communicate(timeout=40)
    assert process.returncode == code and "Traceback" not in complaint
    assert all_end(pids)
    (tmp_path / "go").touch()
    assert project.only_trial()["score"] == 1


def test_sigkill_at_any_moment_costs_only_the_calls_in_flight(project, upstream):
    concurrency, tasks = 3, 12
    project.configure(run={"concurrency": concurrency}, gate={"method": "delta"})
    project.write(
        "agent.py", "from llm import ask\ndef answer(m): return ask(ask(m) + open('prompt.txt').read() * (m < 't03'))"
    )
    for number in range(tasks):
        project.task(f"t{number:02}", "good" if number < 3 else "t")
    project.branch()
    project.write("prompt.txt", "poor")
    called = threading.Semaphore(0)
    upstream.reply = lambda body: called.release() or echo(body)

    paid, cut_short = collections.Counter(), 0
    # First through start-up and the checkouts, then at every other call, then while the result is written.
    for pause in itertools.chain([0.3, 0.4, 0.5, 0.6, 0.7], itertools.repeat(0, 8)):
        with project.spawn("diff") as process:
            time.sleep(pause)
            for _ in range(0 if pause else concurrency + 1):
                while process.poll() is None and not called.acquire(timeout=0.005):
                    pass
            process.kill()
        cut_short += process.returncode == -9
        time.sleep(0.05)  # for requests that were already sent
        asked, upstream.requests = collections.Counter(map(echo, upstream.requests)), []
        assert len(asked.keys() & paid.keys()) <= concurrency
        paid += asked
        called = threading.Semaphore(0)

    resumed = project.json("diff")
    assert len({echo(body) for body in upstream.requests} & paid.keys()) <= concurrency and cut_short > 5
    clean = project.json("diff", "--no-cache")
    assert (resumed.code, resumed.statuses) == (1, clean.statuses)
    assert list(clean.statuses.values()).count("regressed") == 3
    assert "damaged" not in resumed.err and project.git("status", "--short") == "M prompt.txt"
