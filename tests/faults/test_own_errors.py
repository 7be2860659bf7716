"""An exception in agenteval's own code is an error with no score, in whichever process it is raised.

Each agent here breaks a piece of agenteval from inside, which stands for any bug in that piece.
"""

import sys

import pytest

PYTHON = {"python": "agent:answer"}
COMMAND = {"command": [sys.executable, "-c", "import agent; print(agent.answer(''))"]}
HIDES_A_BROKEN_HOOK = """\
import contextlib, sys, urllib.request
def answer(message):
    sys.modules["_agenteval_worker.hook"]._fields_of = None
    with contextlib.suppress(Exception):
        urllib.request.urlopen({url!r})
    return "kind"
"""


def trial_of(project, agent, source, name="agent.py"):
    project.write(name, source)
    project.configure(agent=agent)
    project.task("kind", "kind")
    done = project.json("run")
    [trial] = done.tasks["kind"]["runs"]
    return done.code, trial


def assert_is_our_error(code, trial):
    assert (code, trial["outcome"], trial["score"]) == (4, "error", None)
    assert "agenteval has a bug" in trial["error"] and "TypeError" in trial["error"]


@pytest.mark.parametrize(
    "broken", ["forking._has_threads", "results._read_retrieved", "watch.WorkerObserver._read_log"]
)
def test_in_the_worker(project, broken):
    source = f"import _agenteval_worker\n_agenteval_worker.{broken} = None\ndef answer(message): return 'kind'"
    assert_is_our_error(*trial_of(project, PYTHON, source))


@pytest.mark.parametrize("agent", [PYTHON, COMMAND])
def test_in_the_request_hook_although_the_agent_hides_it(project, outside, agent):
    assert_is_our_error(*trial_of(project, agent, HIDES_A_BROKEN_HOOK.format(url=outside.url)))


def test_in_node(project):
    source = "export function answer() { Object.fromEntries = undefined; return { output: 'kind' }; }"
    assert_is_our_error(*trial_of(project, {"node": "agent.mjs:answer"}, source, "agent.mjs"))


@pytest.mark.parametrize("source", ["def answer(message, other): pass", "def answer(message): return None + 1"])
def test_the_agents_own_mistake_is_still_its_crash(project, source):
    _, trial = trial_of(project, PYTHON, source)
    assert (trial["outcome"], trial["score"]) == ("crashed", 0) and trial["error"].startswith("TypeError")
