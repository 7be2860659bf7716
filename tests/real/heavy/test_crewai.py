"""CrewAI's objects on the real package, against a scripted model on loopback."""

import json
import shutil

import pytest

from tests.harness import ROOT
from tests.harness.upstream import Raw, calls
from tests.real.heavy.test_google_adk import PICTURE, TOOLS, edit, run_only, tool_for
from tests.real.installs import virtualenv_with
from tests.real.test_frameworks import assert_traced, calls_in

AGENTS, TASKS, CREW = "src/shop/config/agents.yaml", "src/shop/config/tasks.yaml", "src/shop/crew.py"


def reply(body):
    """Calls a tool if it is told to use them, and then repeats the result."""
    messages = body["messages"]
    if results := [one["content"] for one in messages if one["role"] == "tool"]:
        return results[-1]
    if "forbidden" in str(messages):
        return Raw({"error": {"type": "invalid_request_error", "message": "Not allowed."}}, 400)
    if "use your tools" not in messages[0]["content"]:
        return "I suppose so."
    return calls(tool_for(messages[-1]["content"].partition("Welcome back")[0]))  # without the earlier turns


@pytest.fixture
def project(empty, upstream, monkeypatch):
    shutil.copytree(ROOT / "examples/frameworks/crewai", empty.path, dirs_exist_ok=True)
    monkeypatch.setenv("VIRTUAL_ENV", str(virtualenv_with("crewai", ["crewai>=1.15"])))
    upstream.reply = reply
    empty.configure(agent={"python": "shop.crew:ShopCrew"}, gate={"method": "delta"}, run={"retries": 0})
    empty.commit()
    return empty


def test_edits_to_the_yaml_are_tested_and_requests_replay(project):
    edit(project, CREW, '["reply"])', '["reply"], output_file="report.md")')
    edit(project, CREW, "tasks=self.tasks)", "tasks=self.tasks, verbose=True, tracing=True)")
    project.commit()

    def diff():
        return project.json("diff", "--task", "order_status", "--concurrency", 1)

    edit(project, TASKS, "writes: {question}", "of our little shop writes: {question} (by e-mail)")
    done = diff()
    assert (done.code, done.codes) == (0, []), done.json["findings"]
    assert_traced(project, done.tasks["order_status"]["head"]["runs"][0])
    project.git("checkout", ".")
    edit(project, "src/shop/tools.py", "RETURN_DAYS = 30", "RETURN_DAYS = 14")
    replayed = project.trace(project.only_trial("--task", "order_status"))
    assert [step["cached"] for step in replayed if step["type"] == "model_call"] == [True, True]
    project.git("checkout", ".")
    edit(project, AGENTS, "You use your tools, and never guess.", "You answer from memory.")
    done = diff()
    assert (done.code, done.statuses) == (1, {"order_status": "regressed"})
    assert not (project.path / "report.md").exists()


def test_context_turns_files_and_a_tasks_tools(project, upstream):
    edit(project, AGENTS, "shop customers", "{name}")
    project.write("tasks/core/receipt.png", PICTURE)
    project.write("tasks/core/terms.txt", "No refunds on mugs.")
    ada = {"context": {"name": "Ada"}}
    turns = [{"message": "Where is A-17?", "files": ["terms.txt"]}, {"message": 'Use weigh {"kg": 2}'}]
    history = [{"role": "user", "content": "I am Marta."}, {"role": "assistant", "content": "Welcome back."}]
    project.task("chat", "heavy", turns=turns, tools=TOOLS, input={**ada, "history": history})
    project.task("nameless", "x")
    project.task("full", "x", input={"message": "Hello", "context": {"name": "Ada", "question": "Why?"}})
    project.task("picture", "x", input={**ada, "message": "Hello", "files": ["receipt.png"]})
    project.task("forbidden", "x", input={**ada, "message": "forbidden"})
    trials = run_only(project, "src/shop/crew.py:ShopCrew")
    expected = [("order_status", {"order_id": "A-17"}, "lost"), ("weigh", {"kg": 2}, "heavy")]
    assert calls_in(project, trials["chat"]) == expected, trials["chat"]
    last = str([body for body in upstream.requests if "Marta" in str(body)][-1])
    assert all(text in last for text in ("Answer Ada", "No refunds", "Assistant: lost", "Look up where an order is."))
    assert "takes `question`, `name`" in trials["nameless"]["error"]
    assert "Leave out the one that is for the message" in trials["full"]["error"]
    assert "cannot be given receipt.png" in trials["picture"]["error"]
    assert "Not allowed." in trials["forbidden"]["error"]


OTHERS = """\
from crewai import Agent, Crew, Task
from crewai.flow import Flow, listen, start
from pydantic import BaseModel
from shop.crew import ShopCrew
from shop.tools import order_status

clerk = Agent(role="Clerk", goal="Answer {name}.", backstory="You use your tools.", tools=[order_status], llm="gpt-4o")

class Status(BaseModel):
    status: str

task = Task(description="Look up {order}.", expected_output="Its status.", agent=clerk, output_pydantic=Status)
crew = Crew(agents=[clerk], tasks=[task])

class State(BaseModel):
    question: str = ""
    found: str = ""

class Desk(Flow[State]):
    @start()
    def ask(self):
        return ShopCrew().crew().kickoff(inputs={"question": self.state.question})

    @listen(ask)
    def keep(self, result):
        self.state.found = result.raw
"""


def test_an_agent_alone(project, upstream):
    project.write("others.py", OTHERS)
    turns = [{"message": 'Use weigh {"kg": 2}'}, {"message": "Where is A-17?"}]
    project.task("chat", "lost", turns=turns, tools=TOOLS, input={"context": {"name": "Ada"}})
    trial = run_only(project, "others:clerk")["chat"]
    assert [(name, result) for name, _, result in calls_in(project, trial)] == [
        ("weigh", "heavy"),
        ("order_status", "lost"),
    ], trial
    assert all(text in str(upstream.requests[-1]) for text in ("Answer Ada.", "heavy"))


def test_a_crew_with_a_structured_answer(project, upstream):
    upstream.reply = lambda body: '{"status": "shipped"}'
    project.write("others.py", OTHERS)
    project.task("order", "shipped", input={"message": "A-17", "context": {"name": "Ada"}})
    assert json.loads(run_only(project, "others:crew")["order"]["answer"]) == {"status": "shipped"}
    assert "Look up A-17." in str(upstream.requests[0])


def test_a_flow_that_returns_nothing_answers_with_its_state(project):
    project.write("others.py", OTHERS)
    project.task("order", "shipped", input={"message": "Where is A-17?"})
    trial = run_only(project, "others:Desk")["order"]
    assert_traced(project, trial)
    assert json.loads(trial["answer"]) == {"found": "shipped"}


JSON_CREW = """\
{
  // As `crewai create crew` lays it out.
  "name": "shop",
  "agents": ["clerk"],
  "tasks": [{"name": "reply", "description": "{name} asks: {question}", "expected_output": "Brief.", "agent": "clerk"}],
  "inputs": {"name": "Ada"},
}
"""


def test_a_crew_in_json_is_an_agent_and_its_inputs_are_defaults(empty, upstream, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(virtualenv_with("crewai", ["crewai>=1.15"])))
    clerk = {"role": "Clerk", "goal": "Answer.", "backstory": "You are polite.", "llm": "openai/gpt-4o"}
    empty.write("crew.jsonc", JSON_CREW)
    empty.write("agents/clerk.jsonc", json.dumps(clerk))
    empty.task("default", "Ada asks: Why?", input={"message": "Why?"})
    empty.task("given", "Bo asks: How?", input={"message": "How?", "context": {"name": "Bo"}})
    empty.task("over_default", "Cy asks: When?", input={"message": "Cy", "context": {"question": "When?"}})
    empty.configure(agent={"python": "crew.jsonc"}, gate={"method": "delta"}, run={"retries": 0})
    empty.commit()
    upstream.reply = lambda body: body["messages"][-1]["content"] if "polite" in str(body) else "Go away."
    edit(empty, "agents/clerk.jsonc", "polite", "rude")
    done = empty.json("diff", "--concurrency", 1)
    assert (done.code, done.statuses) == (1, dict.fromkeys(["default", "given", "over_default"], "regressed"))
    assert {task["base"]["runs"][0]["passed"] for task in done.tasks.values()} == {True}
