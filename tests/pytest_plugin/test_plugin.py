import subprocess
import sys
from dataclasses import dataclass
from xml.etree import ElementTree

import pytest

from agenteval.ui.pytest_plugin.wording import task_cases
from agenteval.versions.store.runs import RUNS_DIR
from tests.harness.upstream import Raw
from tests.report.built import compared, diff, trial

VERDICT = "suite verdict"


@dataclass
class Session:
    code: int
    out: str
    cases: dict  # by name, the element that marks it, or None

    @property
    def marks(self):
        return {name: "passed" if mark is None else mark.tag for name, mark in self.cases.items()}


def run_pytest(project, *args):
    """A real pytest, which finds the plugin by its entry point. Its report is an untracked file of the project."""
    command = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", "-W", "error", "--junitxml=out.xml", *args]
    done = subprocess.run(command, cwd=project.path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    report = project.path / "out.xml"
    cases = ElementTree.parse(report).iter("testcase") if report.exists() else []
    return Session(done.returncode, done.stdout, {case.get("name"): case.find("*") for case in cases})


def asked(upstream):
    """The tasks that reached the model since the last call."""
    messages = sorted(request["messages"][-1]["content"] for request in upstream.requests)
    upstream.requests.clear()
    return messages


def commands_run(project):
    return len([folder for folder in (project.path / RUNS_DIR).glob("*") if folder.is_dir()])


@pytest.fixture
def suite(project):
    """`kind` needs the prompt "good", and `steady` passes with any. The project has one test of its own."""
    project.configure(gate={"method": "delta"})
    project.task("kind", "good", tags=["tone"])
    project.task("steady", "steady", folder="other")
    project.write("tests/test_own.py", "def test_own(): pass")
    project.branch()
    return project


def test_a_run_has_an_item_for_each_task_and_lf_runs_only_the_failed_one(suite, upstream):
    suite.write("prompt.txt", "bad")
    first = run_pytest(suite, "--agenteval")
    assert (first.code, first.marks) == (1, {"test_own": "passed", "kind": "failure", "steady": "passed"}), first.out
    assert "FAILED agenteval::core::kind" in first.out and "answer: bad" in first.cases["kind"].text
    assert asked(upstream) == ["kind", "steady"]

    suite.write("prompt.txt", "good again")
    again = run_pytest(suite, "--agenteval", "--lf")
    assert (again.code, again.marks, asked(upstream)) == (0, {"kind": "passed"}, ["kind"]), again.out
    assert "1 of 2 tasks" in again.out


def test_a_diff_runs_once_under_xdist(suite):
    suite.write("prompt.txt", "bad")
    suite.commit()
    done = run_pytest(suite, "--agenteval", "main..HEAD", "-n", "2", "-m", "agenteval")
    assert (done.code, done.marks) == (1, {"kind": "failure", "steady": "passed"}), done.out
    assert commands_run(suite) == 1
    assert "agenteval blame kind main..HEAD" in done.out and "+bad" in done.out


def test_a_path_is_no_range_and_k_spends_nothing_on_other_tasks(suite, upstream):
    suite.write("checks/conftest.py", "def pytest_addoption(parser): parser.addoption('--own', action='store_true')")
    suite.write("checks/test_tone.py", "def test_tone(): pass")
    done = run_pytest(suite, "--agenteval", "checks", "--own", "-k", "tone or own")
    assert (done.code, done.marks) == (0, {"test_tone": "passed", "kind": "passed"}), done.out
    assert asked(upstream) == ["kind"]


def test_a_verdict_that_no_task_explains_fails_until_all_tasks_together_pass(suite, upstream):
    suite.task("kind", "good", known_failure="It is being fixed.")
    suite.write("prompt.txt", "bad")
    flags = ["--agenteval", "--agenteval-args=--threshold 0.9", "-m", "agenteval"]
    first = run_pytest(suite, *flags, "-n", "1")
    assert (first.code, first.marks) == (1, {"kind": "skipped", "steady": "passed", VERDICT: "failure"}), first.out

    asked(upstream)
    suite.write("prompt.txt", "good again")
    again = run_pytest(suite, *flags, "--lf")
    assert (again.code, again.marks, asked(upstream)) == (0, {VERDICT: "passed"}, ["kind", "steady"]), again.out
    assert list(run_pytest(suite, *flags).marks) == ["kind", "steady"]


def test_a_refusal_is_an_error_whatever_is_selected(suite, upstream):
    suite.task("kind", "other words")
    done = run_pytest(suite, "--agenteval", "main", "-k", "own")
    assert (done.code, done.marks) == (1, {"test_own": "passed", VERDICT: "error"}), done.out
    assert '--agenteval-args="--tasks-from both"' in done.cases[VERDICT].text and not upstream.requests


def test_an_outage_is_an_error_and_no_failure(suite, upstream):
    upstream.reply = lambda _: Raw({"error": {"message": "Incorrect API key"}}, 401)
    done = run_pytest(suite, "--agenteval", "-m", "agenteval")
    assert (done.code, done.marks) == (1, {"kind": "error", "steady": "error"}), done.out
    assert "HTTP 401" in done.cases["kind"].text


def test_an_incomplete_diff_with_no_failing_task_is_not_green(project):
    project.task("unchecked")
    project.branch()
    project.write("prompt.txt", "bad")
    done = run_pytest(project, "--agenteval", "main")
    assert (done.code, done.marks) == (1, {"unchecked": "skipped", VERDICT: "error"}), done.out


def test_a_drop_that_a_blocked_diff_left_unconfirmed_does_not_pass():
    tasks = [compared(status, status, trial(1), trial(0)) for status in ("regressed", "lower")]
    assert [case.outcome for case in task_cases(diff(tasks, "regressed"))] == ["failure", "skipped"]
    assert [case.outcome for case in task_cases(diff(tasks[1:], "ok"))] == [None]


@pytest.mark.parametrize("args", [["--collect-only"], ["--setup-plan"], ["-k", "own"], ["tests/broken.py"]])
def test_no_trial_is_run_where_pytest_will_report_no_task(suite, upstream, args):
    suite.write("tests/broken.py", "import missing_module")
    done = run_pytest(suite, "--agenteval", *args)
    assert "agenteval: run" in done.out and not upstream.requests and VERDICT not in done.cases, done.out
    assert done.code == (2 if "tests/broken.py" in args else 0)


def test_the_last_junit_report_is_no_change_to_the_agent(suite):
    suite.write("out.xml", "<testsuites/>")
    assert run_pytest(suite, "--agenteval", "-k", "kind").code == 0
    assert suite.json("report").json["dirty"] is False


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (["--agenteval", "mian..HEAD"], 2, "Unknown ref `mian`"),
        (["--agenteval", "--agenteval-args=--task kind"], 4, "Choose tasks with -k"),
        (["--agenteval", "feature"], 4, "--agenteval=feature for a diff, or ./feature"),
    ],
)
def test_bad_input_is_named(suite, args, code, words):
    suite.write("feature/notes.txt", "A folder with the name of a branch.")
    done = run_pytest(suite, *args)
    assert done.code == code and words in done.out and "Traceback" not in done.out, done.out


def test_without_the_flag_only_the_flags_are_loaded(suite):
    test = """
    import sys
    def test_own(pytestconfig):
        assert pytestconfig.pluginmanager.has_plugin("agenteval")
        ours = {name for name in sys.modules if name.startswith("agenteval")}
        assert ours == {"agenteval", "agenteval.ui", "agenteval.ui.pytest_plugin"}
        assert not sys.modules.keys() & {"pydantic", "click", "git", "aiohttp", "yaml"}
    """
    suite.write("tests/test_own.py", test)
    done = run_pytest(suite, "-p", "no:anyio")
    assert done.marks == {"test_own": "passed"}, done.out
