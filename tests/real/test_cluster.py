import json
import os
import signal
import socket
import threading
import time
from contextlib import closing

import pytest

import agenteval
from tests.harness.outside import CLIENTS, TOUR, take_the_tour
from tests.harness.processes import all_end, eventually, obey_ctrl_c
from tests.harness.project import AGENT
from tests.harness.upstream import calls, echo
from tests.real.dask_cluster import WORKER_KEY, DaskCluster

TELLING_AGENT = """\
import os
from llm import chat
def answer(message):
    asked = [{"role": "system", "content": open("prompt.txt").read()}, {"role": "user", "content": message}]
    return chat(asked, user=f"{os.environ.get('WORKER')} {os.getpid()} {os.getcwd()}")["content"]
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with closing(DaskCluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        cluster.add_workers({}, {})
        yield cluster


@pytest.fixture
def own_cluster(tmp_path_factory):
    """With no worker yet, for a test that breaks it."""
    with closing(DaskCluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        yield cluster


@pytest.fixture
def regressed(project):
    """Twelve tasks, of which three fail on the branch."""
    project.write("agent.py", TELLING_AGENT)
    project.configure(cache={"ignore": [r"(worker\d|None) \d+ /\S+"]})
    for number in range(12):
        project.task(f"t{number:02}", "good" if number < 3 else "t")
    project.branch()
    project.write("prompt.txt", "poor")
    project.commit()
    return project


def outcome(done):
    tasks = {name: (task["status"], task["base"]["score"], task["head"]["score"]) for name, task in done.tasks.items()}
    return done.code, done.json["verdict"], tasks


def callers(upstream):
    """The worker, process and folder that each request came from."""
    return [body["user"].split() for body in upstream.requests if "user" in body]


def slowly(body):
    time.sleep(0.2)
    return echo(body)


def test_a_diff_equals_the_local_one_and_fills_the_callers_cache(regressed, upstream, cluster):
    upstream.reply = slowly
    remote = regressed.json("diff", "main..HEAD", "--scheduler", cluster.address)
    assert remote.code == 1 and list(remote.statuses.values()).count("regressed") == 3, remote.err
    assert {worker for worker, _, _ in callers(upstream)} == {"worker0", "worker1"}
    assert all(folder.startswith(str(cluster.folder / worker)) for worker, _, folder in callers(upstream))
    assert all_end(pid for _, pid, _ in callers(upstream))

    paid = len(upstream.requests)
    again = regressed.json("diff", "main..HEAD", "--scheduler", cluster.address)
    assert again.json["usage"]["cached_trials"] == again.json["usage"]["trials"]
    replayed = regressed.json("diff", "main..HEAD", "--offline")
    assert len(upstream.requests) == paid == remote.json["usage"]["model_calls"]
    local = regressed.json("diff", "main..HEAD", "--no-cache")
    assert outcome(remote) == outcome(again) == outcome(local)
    assert (replayed.code, replayed.statuses) == (1, remote.statuses)  # by now, history stands in for some of base


def test_a_tasks_files_reach_the_workers(project, cluster):
    project.write("agent.py", "def answer(message, files): return open(files[0]).read()")
    project.branch()
    project.write("tasks/core/note.txt", "only on the branch")
    project.task("read", "only on the branch", input={"message": "Read it", "files": ["note.txt"]})
    done = project.json("diff", "main", "--tasks-from", "head", "--scheduler", cluster.address)
    assert outcome(done) == (0, "ok", {"read": ("unchanged", 1, 1)})


def test_the_request_hook_works_through_the_relay(project, upstream, outside, cluster, monkeypatch):
    monkeypatch.setenv("AGENTEVAL_SCHEDULER", cluster.address)
    project.write("agent.py", CLIENTS["urllib"] + TOUR.format(outside=outside.url, model=upstream.url))
    take_the_tour(project, upstream, outside, {"python": "agent:answer"})


def test_a_worker_killed_midway_changes_nothing(regressed, upstream, own_cluster):
    own_cluster.add_workers({}, {})
    victim = own_cluster.workers[0]

    def reply(body):
        if len(upstream.requests) > 10 and body["user"].startswith("worker0") and victim.poll() is None:
            victim.kill()
        return slowly(body)

    upstream.reply = reply
    remote = regressed.json("diff", "main..HEAD", "--scheduler", own_cluster.address)
    assert victim.wait(5) == -signal.SIGKILL and "was lost" in " ".join(remote.json["notices"])
    assert "cluster-worker-lost" in remote.codes
    assert all_end(pid for _, pid, _ in callers(upstream))
    assert outcome(remote) == outcome(regressed.json("diff", "main..HEAD", "--no-cache"))


@pytest.mark.parametrize("lost", ["worker", "scheduler"])
def test_a_cluster_that_is_lost_whole_gives_no_verdict(regressed, upstream, own_cluster, monkeypatch, lost):
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "2s")
    own_cluster.add_workers({})
    victim = own_cluster.workers[0] if lost == "worker" else own_cluster.scheduler
    upstream.reply = lambda body: (len(upstream.requests) > 6 and victim.kill()) or slowly(body)
    regressed.write("prompt.txt", "good too")
    process = regressed.spawn("diff", "main", "--scheduler", own_cluster.address)
    out, err = process.communicate(timeout=120)
    assert process.returncode == 4 and lost in out and "Traceback" not in err, (out, err)
    assert all_end(pid for _, pid, _ in callers(upstream))


def test_a_models_limit_holds_across_workers(regressed, upstream, cluster):
    regressed.configure(models=[{"model": "small", "concurrency": 2}])
    in_flight, seen = [], []

    def reply(body):
        in_flight.append(body)
        seen.append(len(in_flight))
        time.sleep(0.3)
        in_flight.remove(body)
        return echo(body)

    upstream.reply = reply
    assert regressed.cli("run", "--scheduler", cluster.address).code == 0
    assert max(seen) == 2 and len({worker for worker, _, _ in callers(upstream)}) == 2


def test_keys_are_the_workers_own_and_stay_there(project, upstream, cluster, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-callers-own-key")
    project.write(".env", "SEARCH_API_KEY=sk-from-the-env-file\n")
    project.write(".env.local", "OTHER_API_KEY=sk-from-an-included-file\n")
    project.write(".gitignore", ".env.local\n")
    project.configure(agent={"python": "agent:answer", "env_file": ".env", "include": [".env.local"]})
    project.write(
        "agent.py",
        """\
        import os
        from llm import ask
        def answer(message):
            return ask(f"{os.environ['OPENAI_API_KEY']} {os.environ.get('SEARCH_API_KEY')} {os.path.exists('.env')}")
        """,
    )
    project.task("a", "None False")
    done = project.json("run", "--scheduler", cluster.address)
    assert done.tasks["a"]["score"] == 1 and "the workers lack SEARCH_API_KEY" in " ".join(done.json["notices"])
    assert {"cluster-lacks-variables", "cluster-file-not-sent"} <= set(done.codes)
    assert [headers["authorization"] for headers in upstream.headers] == [f"Bearer {WORKER_KEY}"]
    stored = b"".join(file.read_bytes() for file in project.path.rglob("*") if file.is_file())
    assert WORKER_KEY.encode() not in stored and WORKER_KEY not in done.out + done.err


def test_a_worker_receives_each_version_once_and_only_what_is_new_in_it(regressed, upstream, own_cluster):
    own_cluster.add_workers({})
    regressed.git("switch", "-q", "main")
    regressed.write("weights.bin", os.urandom(1_000_000))
    regressed.branch("second")
    regressed.write("prompt.txt", "good too")
    for _ in range(2):
        assert regressed.cli("diff", "main", "--no-cache", "--scheduler", own_cluster.address).code == 0
    small, large = sorted(pack.stat().st_size for pack in own_cluster.folder.glob("worker0/**/*.pack"))
    assert small < 2_000 and 1_000_000 < large < 1_100_000


def test_tools_scorers_the_judge_setup_and_streams_run_on_workers(project, upstream, cluster, monkeypatch):
    project.write(
        "tasks/_support/shop.py",
        """\
        import os
        def refund(state, amount: float):
            state["refunded"] = amount
            return {"on": os.environ["WORKER"][:-1], "built": open("built.txt").read().strip()}
        """,
    )
    project.write("private.txt", "included")
    project.write(".gitignore", "private.txt\n")
    agent = {"python": "agent:answer", "setup": "cp private.txt built.txt", "include": ["private.txt"]}
    project.configure(agent=agent, scoring={"judge": {"model": "judge"}})
    project.write(
        "agent.py",
        AGENT.replace("def answer", "def with_tools")
        + """
def answer(message, history, tools):
    import openai
    asked = [{"role": "user", "content": with_tools(message, history, tools)}]
    chunks = openai.OpenAI().chat.completions.create(model="small", messages=asked, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
""",
    )
    checks = {"must_contain": ["worker", "included"], "llm_rubric": [{"dimension": "tone"}]}
    project.task("refund", tools=["refund"], expected={"refunded": 5}, evaluation=checks)

    def reply(body):
        if body["model"] == "judge":
            return json.dumps({"scores": {"tone": {"score": 5, "reason": ""}}, "overall_comment": ""})
        return calls(("refund", {"amount": 5})) if "tools" in body and len(body["messages"]) == 2 else echo(body)

    upstream.reply = reply
    monkeypatch.setenv("AGENTEVAL_SCHEDULER", cluster.address)
    trial = project.only_trial()
    assert (trial["score"], trial["judge_score"], len(upstream.requests)) == (1, 1, 4), trial
    assert {headers["authorization"] for headers in upstream.headers} == {f"Bearer {WORKER_KEY}"}


def test_a_failing_agent_costs_only_its_own_trial(project, cluster):
    project.configure(run={"timeout": 2, "retries": 0})
    project.write(
        "agent.py",
        """\
        import os
        def answer(message):
            while message == "spins":
                pass
            if message == "exits":
                os._exit(3)
            return {"fine": "ok"}[message]
        """,
    )
    for name in ("exits", "fine", "raises", "spins"):
        project.task(name, "ok")
    tasks = project.json("run", "--scheduler", cluster.address).tasks
    assert [task["runs"][0]["outcome"] for task in tasks.values()] == ["crashed", "completed", "crashed", "timeout"]


def test_a_version_that_does_not_load_is_judged_as_it_is_here(regressed, cluster):
    regressed.write("agent.py", "import nothing_of_that_name")
    remote, local = (regressed.json("diff", "main", *flags) for flags in (["--scheduler", cluster.address], []))
    assert outcome(remote) == outcome(local) and "nothing_of_that_name" in remote.out


def test_every_command_that_runs_trials_uses_it(regressed, upstream, cluster, monkeypatch):
    culprit = regressed.git("rev-parse", "HEAD")
    regressed.write("notes.py", "")
    regressed.commit()
    assert len(agenteval.run(repo=regressed.path, scheduler=cluster.address).tasks) == 12
    monkeypatch.setenv("AGENTEVAL_SCHEDULER", cluster.address)
    assert culprit[:7] in regressed.cli("bisect", "main..HEAD", "--task", "t00").out
    assert "prompt.txt" in regressed.cli("blame", "t00", "main..HEAD").out
    assert regressed.cli("comment", "--dry-run").code == 1
    assert regressed.cli("check").code == 0
    assert regressed.cli("baseline", "save").code == 0
    assert regressed.cli("run", "--model", "one", "--model", "two").code == 0
    hook = regressed.spawn("hook", "run", stdin=None)
    assert "t00" in "".join(hook.communicate(timeout=120)) and hook.returncode == 1
    assert {worker for worker, _, _ in callers(upstream)} <= {"worker0", "worker1"}


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_command_leaves_nothing_running(regressed, upstream, cluster, stop, code):
    release = threading.Event()
    upstream.reply = lambda body: release.wait(100) and echo(body)
    process = regressed.spawn("run", "--scheduler", cluster.address, preexec_fn=obey_ctrl_c)
    assert eventually(lambda: len(upstream.requests) == 8)  # every thread of both workers
    process.send_signal(stop)
    _, err = process.communicate(timeout=60)
    assert process.returncode == code and "Traceback" not in err
    assert all_end(pid for _, pid, _ in callers(upstream))
    release.set()
    assert regressed.cli("run", "--scheduler", cluster.address).code == 0


def test_workers_that_differ_are_refused(regressed, upstream, own_cluster, tmp_path):
    (tmp_path / "extra/langchain-9.0.dist-info").mkdir(parents=True)
    (tmp_path / "extra/langchain-9.0.dist-info/METADATA").write_text("Name: langchain\nVersion: 9.0\n")
    own_cluster.add_workers({}, {"PYTHONPATH": str(tmp_path / "extra")})
    upstream.reply = slowly
    done = regressed.cli("run", "--scheduler", own_cluster.address)
    assert done.code == 2 and "differ in packages (langchain-9.0)" in done.err


def test_what_is_missing_is_named(regressed, own_cluster, monkeypatch, tmp_path):
    def error(address):
        process = regressed.spawn("run", "--scheduler", address)
        _, err = process.communicate(timeout=60)
        assert process.returncode == 2 and "Traceback" not in err
        return err

    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "1s")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "No Dask scheduler answers" in error(f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert f"has no worker. Start one: dask worker {own_cluster.address}" in error(own_cluster.address)

    for package in ("agenteval", "distributed"):
        (tmp_path / f"no-{package}").mkdir()
        (tmp_path / f"no-{package}/{package}.py").write_text("raise ImportError")
    own_cluster.add_workers({"PYTHONPATH": str(tmp_path / "no-agenteval")})
    assert "has another version of agenteval, or none" in error(own_cluster.address)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "no-distributed"))
    assert "needs the `dask` extra" in error(own_cluster.address)


def test_trials_on_a_cluster_do_not_share_a_file_whose_full_path_setup_stored(project, cluster):
    agent = """\
        def answer(message):
            with open(open("settings").read(), "a") as tally:
                tally.write("x")
                return f"count {tally.tell()}."
    """
    project.write("agent.py", agent)
    project.configure(agent={"python": "agent:answer", "setup": 'printf %s "$PWD/tally" > settings'})
    for name in "abcd":
        project.task(name, "count 1.")
    done = project.json("run", "--scheduler", cluster.address)
    assert (done.code, [task["score"] for task in done.tasks.values()]) == (0, [1] * 4)
