"""With default settings, a server's memory, a path that trials share and the rest of a reply change no score."""

import sys
from contextlib import closing

import pytest

from tests.faults.test_independent_trials import SERVED, SERVER, answers
from tests.harness.upstream import Raw, Upstream

REFUNDS = """\
import json, llm
refunded = set()

def answer(body):
    task = json.loads(body)["message"]
    order = int(task[1:]) % 10
    if order in refunded or task in {broken}:
        return llm.ask("That cannot be done.")
    refunded.add(order)
    return llm.ask("refunded")
"""


def test_a_server_that_remembers_refunds_passes_every_task_and_hides_no_regression(project):
    project.write("server.py", SERVER)
    project.write("agent.py", REFUNDS.format(broken=[]))
    project.configure(agent=SERVED)
    for number in range(30):
        project.task(f"t{number:02}", "refunded")
    project.branch()
    broken = ["t21", "t25", "t29"]
    project.write("agent.py", REFUNDS.format(broken=broken))
    done = project.json("diff")
    assert [task["base"]["score"] for task in done.tasks.values()] == [1] * 30
    assert sorted(name for name, task in done.tasks.items() if task["head"]["score"] < 1) == broken
    assert done.code == 1


def test_a_server_that_cannot_be_restarted_needs_the_users_word(project):
    project.task("kind", "good")
    with closing(Upstream()) as server:
        server.reply = lambda body: Raw({"output": "good"})
        project.configure(agent={"url": server.url})
        done = project.json("run")
        assert done.code == 4 and "server-reused" in done.codes and "`reuse: true`" in project.cli("run").out
        project.configure(agent={"url": server.url, "reuse": True})
        assert project.json("run").code == 0


DATABASE = """\
import sqlite3

def refund():
    with sqlite3.connect(open("settings").read()) as database:
        database.execute("create table refunds (id)")  # fails the second time
    return "refunded"
"""
STORES_ITS_PATH = 'echo >> "$SETUPS"; touch shop.db; printf %s "$PWD/shop.db" > settings'


@pytest.fixture
def shop(project, tmp_path, monkeypatch):
    monkeypatch.setenv("SETUPS", str(tmp_path / "setups"))
    project.write("shop.py", DATABASE)
    project.configure(agent={"python": "agent:answer", "setup": STORES_ITS_PATH}, run={"retries": 0})
    for name in "abcdef":
        project.task(name, "refunded")
    return project


@pytest.mark.parametrize(
    "agent",
    [
        "import llm, shop\ndef answer(message): return llm.ask(shop.refund())",
        "import llm, shop\nsaid = shop.refund()\ndef answer(message): return llm.ask(said)",
    ],
    ids=["in a trial", "at import"],
)
def test_trials_do_not_share_a_database_whose_full_path_setup_stored(shop, tmp_path, agent):
    shop.write("agent.py", agent)
    done = shop.json("run")
    assert (done.code, [task["score"] for task in done.tasks.values()]) == (0, [1] * 6)
    # At most once for each way of keeping trials apart. Timing decides whether copies of the checkout are tried.
    assert len((tmp_path / "setups").read_text()) in (2, 3)
    shop.branch()
    shop.write("shop.py", DATABASE.replace('"refunded"', '"declined"'))
    assert shop.json("diff").code == 1


def test_a_trials_tools_and_agent_see_each_others_writes_to_that_path(shop):
    shop.write("tasks/_support/tools.py", "import shop\ndef refund(): return shop.refund()")
    agent = """\
        import os
        def answer(message, tools):
            size = lambda: os.path.getsize(open("settings").read())
            return f"{size()} {tools.call('refund')} {size() > 0}"
    """
    shop.write("agent.py", agent)
    for name in "abcdef":
        shop.task(name, "refunded", tools=["refund"])
    assert answers(shop.json("run")) == ["0 refunded True"] * 6


def test_a_service_that_keeps_its_data_in_the_checkout_starts_again(project):
    service = """\
        import os, itertools
        with open("data", "w") as data:
            for count in itertools.count(1):
                open(os.environ["ASK"]).read()
                print(count, file=data, flush=True)
                with open(os.environ["TELL"], "w") as tell:
                    tell.write(str(count))
    """
    project.write("service.py", service)
    agent = """\
        def answer(message):
            ask, tell = open("pipes").read().split()
            open(ask, "w").close()
            return open(tell).read()
    """
    project.write("agent.py", agent)
    setup = (
        'export ASK="$PWD/../ask" TELL="$PWD/../tell"; rm -f $ASK $TELL; mkfifo $ASK $TELL; echo $ASK $TELL > pipes; '
        f"{sys.executable} service.py & until test -e data; do sleep 0.01; done"
    )
    project.configure(agent={"python": "agent:answer", "setup": setup}, run={"concurrency": 1})
    for name in "abc":
        project.task(name, "1")
    assert answers(project.json("run")) == ["1"] * 3


def test_a_word_in_a_replys_sources_does_not_make_a_broken_answer_ok(project):
    agent = "import json, llm\ndef answer(body): return json.dumps(dict(answer=llm.ask({!r}), sources=['30 days']))"
    project.write("server.py", SERVER)
    project.write("agent.py", agent.format("30 days"))
    project.configure(agent=SERVED)
    project.task("kind", "30 days", as_written=["input.message"])
    project.branch()
    project.write("agent.py", agent.format("No idea."))
    done = project.json("diff")
    [fix] = [finding["fix"] for finding in done.json["findings"] if finding["code"] == "reply-taken-whole"]
    assert done.code == 4 and '`answer: "answer"`' in fix and '`answer: "@"`' in fix
    checked = project.json("check")
    [failed] = [item for item in checked.json["items"] if item["status"] == "failed"]
    assert (checked.code, failed["name"]) == (4, "the checks can be trusted") and fix in failed["detail"]
    project.configure(agent=SERVED | {"answer": "answer"})
    assert project.json("diff").code == 1


def test_a_classifier_goes_on_with_one_line(project):
    project.write("server.py", SERVER)
    project.write("agent.py", """def answer(body): return '{"label": "billing", "urgent": true}'""")
    project.configure(agent=SERVED)
    project.task("kind", "billing")
    assert project.json("run").code == 4
    project.branch()
    project.configure(agent=SERVED | {"answer": "@"})
    done = project.json("diff")
    assert (done.code, done.tasks["kind"]["head"]["score"]) == (0, 1)
