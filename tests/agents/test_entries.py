"""Agents that need no entry code: generators, Node functions and command-line programs, and mistakes in naming them."""

import json
import shutil

import pytest

from agenteval.core.errors import InputError
from agenteval.core.trace.records import Trace
from agenteval.core.trace.secrets import Secrets
from agenteval.gateway.recorder import Recorder, ToolRequest
from agenteval.runner.agents.registry import kind_of
from agenteval.suite.config.file import parse_config
from agenteval.worker.command import with_message
from agenteval.worker.results import AgentFailed, join_pieces

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs node")
WEATHER = [{"name": "weather", "replies": [{"result": "sunny"}]}]
ONCE = {"retries": 0}


def answers(project, trial):
    return [step["text"] for step in project.trace(trial) if step["type"] == "answer"]


def test_an_answer_may_come_in_pieces(project):
    project.write(
        "agent.py",
        """\
        async def later():
            yield "c"
            yield {"state": {"done": True}}
        def answer(message, history):
            return later() if history else (piece for piece in ["a", None, "b"])
        """,
    )
    project.task("chat", turns=[{"message": "1"}, {"message": "2"}], expected={"done": True})
    trial = project.only_trial()
    assert trial["passed"] and answers(project, trial) == ["ab", "c"]


def test_a_piece_that_is_no_text_is_not_dropped():
    with pytest.raises(AgentFailed, match="yielded a dict with type, delta"):
        join_pieces(["a", {"type": "text", "delta": "b"}])


def test_a_projects_own_agents_package_is_no_framework(project):
    project.write("agents/__init__.py", "class Agent:\n  def run(self, message): return 'good'\nagent = Agent()")
    project.configure(agent={"python": "agents:agent"})
    project.task("kind", "good")
    assert project.only_trial()["passed"]


def test_what_a_framework_reports_keeps_the_calls_of_an_agent_inside_a_tool():
    recorder = Recorder("trace", "task", Secrets())
    recorder.begin_turn("Go.")
    recorder.model_asked([ToolRequest("1", "ask_expert", "{}"), ToolRequest("2", "refund", "{}")])
    reported = [{"name": "ask_expert", "arguments": {}, "output": "Done.", "latency_ms": 0, "status": None}]
    recorder.end_turn("Done.", reported, 0, adds_to_traffic=True)
    assert [call.tool for call in Trace(recorder.steps).calls] == ["ask_expert", "refund"]


@pytest.mark.parametrize(
    ("agent", "said"),
    [
        ({"python": "agent:anwser"}, "`agent` has no `anwser`. Did you mean `answer`?"),
        ({"python": "agnet:answer"}, "there is no module `agnet`. Did you mean `agent`?"),
        ({"python": "src/agent.py:answer"}, "there is no file `src/agent.py`. Did you mean `agent.py`?"),
        ({"python": "llm:json"}, "is of type module. Name a function, a class with `run`, or a framework's agent. The"),
        ({"node": "agent.ts:answer"}, "there is no file `agent.ts`. Did you mean `agent.js`?"),
        pytest.param({"node": "agent.js:anwser"}, "no function `anwser`. Did you mean `answer`?", marks=needs_node),
        pytest.param({"node": "agent.js:answer"}, "Declare it as ({ message })", marks=needs_node),
    ],
)
def test_a_wrong_entry_gets_its_line_and_a_fix(project, upstream, agent, said):
    project.write("agent.js", "exports.answer = (message) => JSON.stringify({ role: 'user', content: message })")
    project.configure(agent=agent, run=ONCE)
    project.task("kind", "good")
    done = project.json("run")
    assert done.code == 4 and ".agenteval/config.yaml:2: " in done.reasons and said in done.reasons
    assert upstream.requests == []


@needs_node
def test_a_node_function_keeps_its_turns_and_no_other_trial(project):
    project.write(
        "src/agent.mjs",
        """\
        let seen = "";
        export async function* answer({ message, history, context, tools }) {
          console.log("a log line");
          yield (seen += message) + history.length + context.city;
          yield new TextEncoder().encode(await tools.call(tools.schemas[0].function.name, {}));
        }
        """,
    )
    project.configure(agent={"node": "src/agent.mjs:answer"})
    turns = [{"message": "a"}, {"message": "b"}]
    project.task("chat", "sunny", turns=turns, tools=WEATHER, input={"context": {"city": "深圳"}})
    runs = project.json("run", "--trials", 2, "--concurrency", 1).tasks["chat"]["runs"]
    assert [answers(project, trial) for trial in runs] == [["a0深圳sunny", "ab2深圳sunny"]] * 2


@needs_node
def test_how_a_commonjs_function_ends(project):
    project.write(
        "agent.cjs",
        """\
        class Down extends Error {}
        module.exports = { bot: { word: "good", async answer({ message }) {
          if (message == "throws") throw new TypeError("no such order");
          if (message == "down") throw new Error("failed", { cause: new Down() });
          if (message == "exits") process.exit(3);
          return { output: Promise.resolve(this.word), state: { done: true } };
        } } };
        """,
    )
    project.configure(agent={"node": "agent.cjs:bot.answer", "errors": ["Down"]}, run=ONCE)
    for name in ("throws", "down", "exits", "works"):
        project.task(name, "good", expected={"done": True})
    runs = {name: task["runs"][0] for name, task in project.json("run").tasks.items()}
    assert runs["works"]["passed"] and runs["down"]["outcome"] == "error"
    assert runs["throws"]["error"] == "TypeError: no such order (agent.cjs:3)"
    assert runs["exits"]["error"] == "Node exited with code 3"


def test_a_message_is_one_argument_and_never_shell_text(project):
    script = 'printf "%s|%s|%s" "$1" "$(cat)" "$(grep -o assistant "$AGENTEVAL_TURN_FILE")"'
    project.configure(agent={"command": ["sh", "-c", script, "sh", "${MESSAGE}"]})
    said = "a 'b' $(echo c); ${MESSAGE}"
    project.task("chat", "next", turns=[{"message": said}, {"message": "next"}], tools=WEATHER)
    done = project.json("run")
    assert answers(project, done.tasks["chat"]["runs"][0]) == [f"{said}||", "next||assistant"]
    assert {finding["code"] for finding in done.json["findings"]} >= {"tools-not-offered"}


def test_a_message_is_never_an_option():
    assert with_message(["ask", "${MESSAGE}"], "--yes") == ["ask", " --yes"]
    assert with_message(["ask", "--", "${MESSAGE}"], "--yes") == ["ask", "--", "--yes"]


def test_a_message_inside_a_longer_argument_is_a_finding(project):
    project.configure(agent={"command": ["echo", "good: ${MESSAGE}"]})
    project.task("kind", "good")
    run = project.json("run")
    assert "message-not-passed" in run.codes
    for done in (run, project.cli("check")):
        assert done.code == 4 and "config.yaml:2: `good: ${MESSAGE}` was passed as typed" in done.out + done.err


def command(*words):
    return kind_of(parse_config(json.dumps({"agent": {"command": words}}).encode()).agent)


@pytest.mark.parametrize("before", ["", "sh -c", "env /bin/bash -eu -lc", "bash -c --", "python3 -u -c", "node -e"])
def test_a_message_as_code_is_refused(before):
    with pytest.raises(InputError, match="would run the message as code"):
        command(*before.split(), "${MESSAGE}")


@pytest.mark.parametrize(
    ("words", "unfilled"),
    [
        (["claude", "-c", "-p", "${MESSAGE}"], None),
        (["python", "cli.py", "-c", "${MESSAGE}"], None),
        (["sh", "-c", 'MESSAGE=$(jq -r .message); ask "${MESSAGE}"'], None),
        (["env", "MESSAGE=${MESSAGE}", "ask"], "MESSAGE=${MESSAGE}"),
        (["ask", "$MESSAGE"], "$MESSAGE"),
    ],
)
def test_which_arguments_are_left_unfilled(words, unfilled):
    assert command(*words).unfilled == unfilled
