"""What is done before the fork must not change what an agent finds."""

import platform
import re

import pytest

REPORTS = """\
import os, threading, openai
{first}
clients = [openai.OpenAI(http_client=openai.DefaultHttpxClient({settings})), openai.OpenAI()]
def answer(message):
    contexts = [client._client._transport._pool._ssl_context for client in clients]
    checks = [(type(c).__name__, c.verify_mode.name, c.check_hostname) for c in contexts]
    said = clients[0].chat.completions.create(model="m", messages=[{{"role": "user", "content": message}}])
    sockets = [name for name in os.listdir("/proc/self/fd") if "socket" in os.path.realpath("/proc/self/fd/" + name)]
    shared = contexts[0] is contexts[1]
    return str([checks, shared, said.choices[0].message.content, len(sockets), threading.active_count()])
"""


@pytest.mark.parametrize(
    ("first", "settings"), [("", ""), ("", "verify=False"), ("os.environ['SSL_CERT_DIR'] = os.getcwd()", "")]
)
def test_clients_check_certificates_as_they_would_without_it(project, upstream, first, settings):
    project.task("kind", "kind")
    project.write("agent.py", REPORTS.format(first=first, settings=settings))
    answers = []
    for preload in (False, True):
        project.configure(agent={"python": "agent:answer", "preload": preload})
        answers.append(project.only_trial()["answer"])
    assert answers[0] == answers[1] and "CERT_REQUIRED" in answers[1] and ("CERT_NONE" in answers[1]) == bool(settings)
    assert len(upstream.requests) == 1


def test_an_agent_that_dies_on_import_is_reported_with_its_own_words_alone(project):
    project.task("kind", "kind")
    project.write("agent.py", "import os, openai\nprint('no licence')\nos._exit(1)\n")
    assert project.only_trial()["error"].endswith("the process exited. Its last output: no licence")


WRITES_TO_PAGES = """\
import resource, time
PAGE = resource.getpagesize()
memory = bytearray(b"-" * 400 * PAGE)
def answer(message):
    found = set(memory[::PAGE])
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    memory[::PAGE] = b"x" * 400
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
    time.sleep(0.3)  # as for a model
    return f"{bytes(found).decode()} {faults}"
"""
KERNEL = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))


@pytest.mark.skipif(platform.system() != "Linux" or KERNEL < (5, 14), reason="needs MADV_POPULATE_WRITE")
def test_a_waiting_fork_copies_the_pages_that_the_first_trial_wrote_but_not_what_it_wrote(project):
    project.task("kind", "kind")
    project.write("agent.py", WRITES_TO_PAGES)
    project.configure(agent={"python": "agent:answer"}, run={"concurrency": 1, "trials": 4})
    [task] = project.json("run").json["tasks"]
    found, faults = zip(*(run["answer"].split() for run in task["runs"]), strict=True)
    assert found == ("-",) * 4
    assert int(faults[0]) >= 399 and min(map(int, faults)) < 50
