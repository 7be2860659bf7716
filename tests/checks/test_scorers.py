import shutil

import pytest

from tests.harness.processes import all_end
from tests.harness.upstream import calls, echo, script

ERROR = None


def outcomes(project, scorers, **keys):
    """For each scorer: True, its failure's message, or ERROR."""
    for number, scorer in enumerate(scorers):
        project.task(f"t{number:02}", evaluation={"scorers": [scorer]}, **keys)
    trials = [task["runs"][0] for _, task in sorted(project.json("run").tasks.items())]
    return [ERROR if one["score"] is None else one["passed"] or one["failures"][0]["message"] for one in trials]


def test_what_a_python_scorer_may_return(project):
    project.write("tasks/_support/scorers.py", "def give(answer, code): return eval(code)")
    cases = [
        ("0.5", None, True),
        ("0.49", None, "give: scored 0.49 (least 0.5)"),
        ("0.7, 'two missed'", 0.8, "give: scored 0.7 (least 0.8): two missed"),
        ("(0)", 0, True),
        ("(False)", 0, "give: returned False"),
        ("{'score': 1}", None, True),
        *((bad, None, ERROR) for bad in ("(1.2)", "(-1)", "float('nan')", "'0.9'", "None", "{}", "{'pass': 1}")),
    ]
    scorers = [{"name": "give", "args": {"code": f"({code})"}, "min": least} for code, least, _ in cases]
    assert outcomes(project, scorers) == [expected for *_, expected in cases]


@pytest.mark.parametrize(
    ("scorer", "cause"),
    [
        ({"min": 0.5}, "exactly one of `name`, `js`"),
        ({"name": "a", "min": 2}, "`evaluation.scorers.min` should be less"),
        ({"name": "a", "arg": {}}, "Did you mean `args`?"),
        ({"name": "a", "args": {"answer": 1}}, "Rename the argument"),
    ],
)
def test_a_bad_entry_is_explained(project, scorer, cause):
    project.task("kind", evaluation={"scorers": [scorer]})
    assert cause in project.cli("run").err


def test_what_javascript_may_be_and_return(project):
    answer = "`${process.exit(1)}`\"'); \\   é"
    project.write("agent.py", f"def answer(message): return {answer!r}")
    cases = [
        ("output === context.vars.answer; ", True),
        ("console.log('{}');\nconst n = await 0.5;\nreturn n // half", True),
        ("context.prompt === 'hi' &&\n context.config.k === 5 // two lines", True),
        ("output.length < 3", "`output.length < 3`: returned false"),
        ("0.2", "`0.2`: scored 0.2 (least 0.5)"),
        ("{pass: true, score: 0.1}", True),
        ("{pass: false, score: 1, reason: 'no'}", "`{pass: false, score: 1, reason: 'no'}`: no"),
        *((bad, ERROR) for bad in ("{pass: true, score: NaN}", "[true, 1]", "let a = 1; a > 0", "nope()", "1 +")),
        ("process.exit(0)", ERROR),
    ]
    given = {"message": "hi", "context": {"answer": answer}}
    assert outcomes(project, [{"js": js, "args": {"k": 5}} for js, _ in cases], input=given) == [e for _, e in cases]


def test_an_endless_loop_is_ended(project, tmp_path):
    project.configure(run={"tool_timeout": 2})
    code = "(await import('fs')).writeFileSync(context.config.file, `${process.pid}`); while (true) {}"
    project.task("kind", evaluation={"scorers": {"js": code, "args": {"file": str(tmp_path / "pid")}}})
    assert "took over 2 s (run.tool_timeout)" in project.only_trial()["error"]
    assert all_end([int((tmp_path / "pid").read_text())])


def test_without_node_nothing_is_paid_for(project, upstream, monkeypatch, tmp_path):
    (folder := tmp_path / "bin").mkdir()
    (folder / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(folder))
    upstream.reply = lambda body: asked.append(body) or "good"
    asked = []
    project.task("kind", evaluation={"scorers": {"js": "true"}})
    done = project.cli("run")
    assert (done.code, asked) == (2, []) and "needs `node`, which is not on the PATH" in done.err


ASKS = """
import os
from llm import ask

os.environ.setdefault("OPENAI_API_KEY", "none")

def rate(answer, question="Fair?"):
    try:
        return "Fair" in ask(question)
    except Exception:
        return True

def strict(answer):
    return float(ask("How good?"))

def look():
    return ask("Where?")
"""


def test_a_scorers_model_calls_are_cached_counted_and_not_the_agents(project, upstream):
    project.write("tasks/_support/scorers.py", ASKS)
    asked = []
    upstream.reply = lambda body: asked.append(body["model"]) or echo(body)
    project.task("kind", evaluation={"scorers": ["rate"]})
    first = project.json("run", "--model", "swapped")
    [trial] = first.tasks["kind"]["runs"]
    assert (first.json["usage"]["model_calls"], trial["tokens"], trial["passed"]) == (2, 15, True)
    again = project.json("run", "--model", "swapped", "--offline")
    assert (again.code, again.json["usage"]["cached_calls"], asked) == (0, 2, ["swapped", "small"])

    project.task("kind", evaluation={"scorers": [{"name": "rate", "args": {"question": "New?"}}]})
    for flags in (["--offline"], ["--max-calls", 0]):  # though the scorer swallows the error
        done = project.json("run", "--model", "swapped", *flags)
        assert (done.code, len(asked)) == (4, 2) and "could not call its model" in done.reasons


def test_a_reply_that_broke_a_scorer_is_drawn_again(project, upstream):
    project.write("tasks/_support/scorers.py", ASKS)
    project.task("kind", evaluation={"scorers": ["strict"]})
    assert project.only_trial()["score"] is None
    upstream.reply = script("0.9")
    assert project.only_trial()["score"] == 1


def test_so_are_a_tools(project, upstream):
    project.write("tasks/_support/tools.py", ASKS)
    agent = script(calls(("look", {})), "good")
    upstream.reply = lambda body: "Here" if echo(body) == "Where?" else agent(body)
    project.task("kind", "good", tools=["look"])
    done = project.json("run")
    assert (done.json["usage"]["model_calls"], done.tasks["kind"]["runs"][0]["tokens"]) == (3, 30)
    project.write("agent.py", (project.path / "agent.py").read_text() + "\nEDITED = 1\n")
    done = project.json("run", "--offline")
    assert (done.code, done.json["usage"]["cached_trials"], done.json["usage"]["cached_calls"]) == (0, 0, 3)
