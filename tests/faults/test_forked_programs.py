"""A Python command or server that is forked after its packages' imports behaves as one that was started anew."""

import json
import subprocess
import sys
from textwrap import dedent

import pytest
import yaml

from tests.harness.processes import all_end

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

SERVED = {"url": "http://127.0.0.1:${PORT}/", "serve": "python agent.py ${PORT}"}
SERVE = """
from http.server import BaseHTTPRequestHandler, HTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer().encode())
HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


@pytest.fixture
def run(project, tmp_path):
    """Runs `program` on a Python that has the package `heavy`, whose `LOAD` is new for each import of it."""
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    [packages] = venv.glob("lib/*/site-packages")

    def run(program, package="", agent=None, names="ab", concurrency=1, **settings):
        (packages / "heavy.py").write_text(f"import os, sys\nLOAD = os.urandom(8).hex()\n{package}\n")
        project.write("agent.py", program)
        agent = {**(agent or {"command": ["python", "agent.py"]}), "interpreter": f"{venv}/bin/python", **settings}
        project.configure(agent=agent, run={"concurrency": concurrency, "retries": 0})
        for name in names:
            project.task(name, "anything")
        done = project.json("run")
        return [trial["answer"] or trial["error"] for task in done.tasks.values() for trial in task["runs"]]

    return run


@pytest.mark.parametrize("served", [False, True])
@pytest.mark.parametrize("package", ["", "HOME = os.path.expanduser('~')"])
def test_each_trial_has_its_own_memory_home_random_numbers_and_gateway(run, upstream, project, served, package):
    program = """\
        import json, os, random, sys, heavy, llm
        def answer():
            heavy.seen.append(1)
            note = os.path.expanduser("~/note")
            own_home = getattr(heavy, "HOME", os.environ["HOME"]) == os.environ["HOME"] and not os.path.exists(note)
            open(note, "w").close()
            llm.ask(os.environ["AGENTEVAL_GATEWAY"][-8:])
            return "= " + json.dumps([heavy.LOAD, len(heavy.seen), own_home, random.random(), heavy.dice.random()])
        """
    program = dedent(program) + (SERVE if served else "print(answer())")
    package += "\nimport random\nseen = []\ndice = random.Random()\nrandom.random()"
    found = run(program, package, SERVED if served else None, "abcd", 2)
    loads, counts, homes, numbers, others = zip(*(json.loads(one.lstrip("= ")) for one in found), strict=True)
    assert len(set(loads)) == (1 if "HOME" not in package else 4 if served else 2)
    assert counts == homes == (1,) * 4
    assert len({*numbers, *others}) == 8
    for task in project.json("run").tasks.values():
        assert [step["type"] for step in project.trace(task["runs"][0])].count("model_call") == 1


REPORT = """\
import heavy
import asyncio, atexit, os, signal, sys, zlib
class Last:
    def __del__(self): print("collected", os.sep)
heavy.kept = Last()
heavy.out = open(1, "w", closefd=False)
heavy.out.write("never flushed")
atexit.register(print, "at exit")
names = sorted(name for name in os.environ if not name.startswith("AGENTEVAL_OWNER"))
found = [sorted(globals()), sys.orig_argv[1:], names, sorted(os.listdir("/proc/self/fd")), signal.getsignal(2)]
print(__name__, sys.argv[1:], os.path.relpath(sys.path[0]), len(sys.path), zlib.crc32(repr(found).encode()))
print(sys.stdin.read()[:15], os.environ["SET"])
"""


@pytest.mark.parametrize("words", [["agent.py"], ["-u", "-m", "agent", "${MESSAGE}"]])
def test_a_program_finds_and_prints_what_it_would_after_a_real_start(run, words):
    package = "print('loading')\nos.environ['SET'] = 'by the import'"
    forked, real = (run(REPORT, package, {"command": ["python", *words]}, "a", preload=one) for one in (True, False))
    assert forked == real
    assert all(word in real[0] for word in ("loading", "at exit", "collected", "never flushed")), real[0]


@pytest.mark.parametrize(
    ("ending", "error"),
    [("sys.exit(3)", "code 3"), ("os.kill(os.getpid(), 15)", "code -15"), ("1 / 0", "code 1: ZeroDivisionError")],
)
def test_a_program_ends_as_it_would_after_a_real_start(run, ending, error):
    assert error in run(f"import heavy, os, sys\n{ending}", names="a")[0]


@pytest.mark.parametrize(
    ("first", "package"),
    [
        ("import os; os.environ['MODE'] = 'test'", ""),
        ("import settings", ""),
        ("", "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()"),
        ("", "file = open(__file__)"),
        ("", "import random; random.seed(1)"),
        ("", "import random; dice = random.Random(1)"),
        ("", "sys.stdin.read()"),
        ("", "arguments = sys.argv[1:]"),
        ("", "os.environ.get('AGENTEVAL_TURN_FILE')"),
        ("", "import settings"),
        ("", "open(__file__ + '.log', 'a').close()"),
        ("", "import socket; socket.getaddrinfo('127.0.0.1', 1)"),
    ],
)
def test_a_program_is_started_anew_where_a_fork_might_differ(run, project, first, package):
    project.write("settings.py", "import os\nos.environ['MODE'] = 'test'")
    command = {"command": ["python", "agent.py", "${MESSAGE}"]}
    found = run(f"{first}\nimport heavy\nprint('load', heavy.LOAD)", package, command)
    assert len(set(found)) == 2 and all(one.startswith("load") for one in found)


def test_imports_are_followed_through_the_projects_modules_which_run_in_each_trial(run, project):
    project.write("app/__init__.py", "'Words.'\nNAMES = ['a']\ndef helper(): pass")
    project.write("app/__main__.py", "from . import core")
    project.write("app/core.py", "import os, heavy\nprint(heavy.LOAD, os.urandom(8).hex())")
    first, second = (one.split() for one in run("", agent={"command": ["python", "-m", "app"]}))
    assert first[0] == second[0] and first[1] != second[1]


def test_a_variable_that_an_import_read_redraws_cached_trials(run, monkeypatch):
    for region in ("north", "south"):
        monkeypatch.setenv("REGION", region)
        found = run("import heavy\nprint(heavy.REGION)", "REGION = os.environ['REGION']", concurrency=2)
        assert found == [region] * 2


def test_a_daemon_ends_with_its_trial_and_the_fork_server_with_the_command(run, tmp_path):
    program = f"""\
        import heavy, os, time
        log = {str(tmp_path / "pid")!r}
        earlier = open(log).read() if os.path.exists(log) else "none"
        if (pid := os.fork()) == 0:
            os.setsid()
            time.sleep(60)
        while os.getsid(pid) != pid:
            time.sleep(0.01)
        with open(log, "w") as file:
            file.write(str(pid))
        print(heavy.PID, os.path.exists(f"/proc/{{earlier}}/cwd"))
        """
    first, second = run(program, "PID = os.getpid()")
    assert first == second and second.endswith("False")
    assert all_end([first.split()[0], (tmp_path / "pid").read_text()])


@pytest.mark.parametrize(
    ("loading", "package", "loads"),
    [
        ("", "random.random()", 1),
        ("random.random()", "random.random()", 2),
        ("heavy.dice.random()", "", 2),
        ("", "dice.seed(1)", 2),
    ],
)
def test_a_function_is_still_forked_if_only_a_package_drew_random_numbers(run, loading, package, loads):
    program = f"import heavy, random\n{loading}\ndef answer(message): return f'{{heavy.LOAD}} {{heavy.dice.random()}}'"
    found = run(program, f"import random\ndice = random.Random()\n{package}", {"python": "agent:answer"})
    assert len({one.split()[0] for one in found}) == loads
    assert len({one.split()[1] for one in found}) == (1 if "seed" in package else 2)


@pytest.mark.parametrize(
    ("session", "loads"),
    [("uuid.uuid4()", 2), ("secrets.token_hex()", 2), ("heavy.new_session()", 2), ("'fixed'", 1)],
)
def test_trials_of_a_function_do_not_share_an_id_that_it_drew_at_import(run, session, loads):
    program = f"""\
        import multiprocessing, secrets, uuid, heavy
        SESSION = {session}
        def answer(message): return f"load {{heavy.LOAD}} {{SESSION}}"
        """
    found = run(dedent(program), "from uuid import uuid4 as new_session", {"python": "agent:answer"})
    assert len({one.split()[1] for one in found}) == len({one.split()[2] for one in found}) == loads


def test_trials_of_a_forked_program_are_cached_although_an_unread_variable_changed(run, monkeypatch):
    program, command = "import heavy\nprint('load', heavy.LOAD)", {"command": ["python", "agent.py", "${MESSAGE}"]}
    first = run(program, agent=command)
    monkeypatch.setenv("BUILD_NUMBER", "2")
    assert len(set(first)) == 1 and first[0].startswith("load")
    assert run(program, agent=command) == first


def test_a_limit_on_latency_makes_each_trial_pay_for_its_imports(run, project):
    assert len(set(run("import heavy\nprint('load', heavy.LOAD)"))) == 1
    config = yaml.safe_load((project.path / ".agenteval/config.yaml").read_text())
    project.configure(**config, gate={"max_increase": {"latency": 0.5}})
    assert len({task["runs"][0]["answer"] for task in project.json("run").tasks.values()}) == 2
