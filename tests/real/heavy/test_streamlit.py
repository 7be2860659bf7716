"""The Streamlit recipe on the real package, against a scripted model on loopback."""

import shutil

import pytest

from tests.harness import ROOT
from tests.real.installs import virtualenv_with

EXAMPLE = ROOT / "examples/frameworks/streamlit"


@pytest.fixture
def app(empty, upstream, monkeypatch):
    """The model repeats all that it is sent."""
    shutil.copytree(EXAMPLE, empty.path, dirs_exist_ok=True)
    monkeypatch.setenv("VIRTUAL_ENV", str(virtualenv_with("streamlit", ["openai", "streamlit>=1.67"])))
    monkeypatch.setenv("STREAMLIT_BROWSER_GATHER_USAGE_STATS", "false")
    empty.configure(agent={"python": "chat_session:ChatSession"}, gate={"method": "delta"}, run={"retries": 0})
    empty.commit()
    return empty


def edit(project, old, new):
    source = (EXAMPLE / "app.py").read_text()
    assert old in source
    project.write("app.py", source.replace(old, new))


def test_an_edit_to_the_script_is_tested_and_turns_share_a_session(app, upstream):
    edit(app, "30 days", "14 days")
    done = app.json("diff", "--task", "return_window", "--concurrency", 1)
    assert (done.code, done.statuses) == (1, {"return_window": "regressed"})
    assert app.only_trial("--task", "remembers_name")["passed"]
    assert not any("Marta" in str(body) and "mug" in str(body) for body in upstream.requests)
    edit(app, "Answer shop customers.", "Answer the customers of a shop.")
    done = app.json("diff", "--task", "return_window")
    assert (done.code, done.codes) == (0, []), done.reasons


FAILURES = """\
    if question == "raises":
        raise ValueError("the shelf is empty")
    if question == "shows":
        st.error("Something went wrong")
    if question == "stops":
        st.stop()
    stream ="""


def test_a_script_that_fails_is_a_crash_and_not_an_answer(app):
    edit(app, "    stream =", FAILURES)
    shutil.rmtree(app.path / "tasks")
    wanted = {"raises": "the shelf is empty", "shows": "Something went wrong", "stops": "showed no answer"}
    for name in wanted:
        app.task(name, "shop", turns=[{"message": "Hello"}, {"message": name}])
    tasks = app.json("run", "--concurrency", 1).tasks
    for name, error in wanted.items():
        [trial] = tasks[name]["runs"]
        assert error in trial["error"] and not trial["passed"]
    edit(app, "st.title(", "st.title((")
    assert "syntax error" in app.only_trial("--task", "stops")["error"]
