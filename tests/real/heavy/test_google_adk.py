"""Google ADK's objects on the real package, against a scripted model on loopback."""

import base64
import json
import re
import shutil

import pytest

from tests.harness import ROOT
from tests.harness.upstream import Raw, calls
from tests.real.installs import virtualenv_with
from tests.real.test_frameworks import assert_traced, calls_in

PICTURE = b"\x89PNG\r\n\x1a\n a receipt"
WEIGH = {"name": "weigh", "parameters": {"type": "object", "properties": {"kg": {"type": "integer"}}}}
TOOLS = [{"name": "order_status", "replies": [{"result": "lost"}]}, WEIGH | {"replies": [{"result": "heavy"}]}]


def tool_for(text):
    if named := re.search(r"Use (\w+) (\{.*\})", text):
        return named[1], json.loads(named[2])
    return ("order_status", {"order_id": "A-17"}) if "A-17" in text else ("return_policy", {})


def gemini(body):
    """Says what its instruction tells it to. Otherwise it calls a tool, and then repeats the result."""
    parts = body["contents"][-1]["parts"]
    if told := re.search(r"Say: (.*)", body["systemInstruction"]["parts"][0]["text"]):
        part = {"text": told[1]}
    elif result := parts[0].get("functionResponse"):
        part = {"text": str(result["response"]["result"])}
    elif parts[-1]["text"] == "forbidden":
        return Raw({"candidates": [{"finishReason": "SAFETY"}]})
    else:
        name, args = tool_for(parts[-1]["text"])
        part = {"functionCall": {"name": name, "args": args}}
    content = {"role": "model", "parts": [{"text": "Thinking.", "thought": True}, part]}
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
    return Raw({"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage})


@pytest.fixture
def project(empty, upstream, monkeypatch):
    shutil.copytree(ROOT / "examples/frameworks/google_adk", empty.path, dirs_exist_ok=True)
    monkeypatch.setenv("VIRTUAL_ENV", str(virtualenv_with("adk", ["google-adk>=2.13", "litellm"])))
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", upstream.url.removesuffix("/v1"))
    monkeypatch.setenv("GOOGLE_API_KEY", "stand-in-7731")
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    upstream.reply = gemini
    empty.configure(agent={"python": "shop.agent:root_agent"}, gate={"method": "delta"}, run={"retries": 0})
    empty.commit()
    return empty


def edit(project, name, old, new):
    text = (project.path / name).read_text()
    assert old in text
    project.write(name, text.replace(old, new))


def run_only(project, entry):
    """The one trial of each task that the test wrote."""
    shutil.rmtree(project.path / "tasks/support")
    project.configure(agent={"python": entry}, run={"retries": 0})
    done = project.json("run", "--concurrency", 1)
    return {name: task["runs"][0] for name, task in done.tasks.items()}


def test_a_regression_is_found_and_an_untouched_task_replays(project):
    edit(project, "shop/tools.py", "RETURN_DAYS = 30", "RETURN_DAYS = 14")
    done = project.json("diff", "--concurrency", 1)
    assert (done.code, done.statuses) == (1, {"order_status": "unchanged", "return_window": "regressed"}), done.reasons
    assert done.json["notices"] == []
    [head, *_] = done.tasks["order_status"]["head"]["runs"]
    assert_traced(project, head)
    assert head["answer"] == "shipped"
    assert all(step["cached"] for step in project.trace(head) if step["type"] == "model_call")


EARLY_RUNNER = """
from google.adk import runners

class EarlyRunner(runners.InMemoryRunner):
    def __init__(self, *, app=None, app_name="InMemoryRunner"):
        if app and app_name:
            raise ValueError("When app is provided, app_name should not be provided.")
        super().__init__(app=app, app_name=app_name)

runners.InMemoryRunner = EarlyRunner
"""


def test_a_runner_that_refuses_its_own_default_name_as_in_adk_1_15(project):
    project.write("shop/agent.py", (project.path / "shop/agent.py").read_text() + EARLY_RUNNER)
    trial = project.only_trial("--task", "order_status")
    assert trial["answer"] == "shipped", trial
    assert_traced(project, trial)


TEAM = """\
from google.adk.agents import Agent
from google.adk.apps import App
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools import FunctionTool
from google.adk.tools.agent_tool import AgentTool
from .tools import order_status, return_policy

class Signed(BasePlugin):
    async def before_model_callback(self, *, callback_context, llm_request):
        llm_request.append_instructions(["Sign each answer."])

def guard(tool, args, tool_context):
    return {"result": "refused"} if args.get("order_id") == "B-2" else None

model = "gemini-2.5-flash"
orders = Agent(name="orders", model=model, instruction="Find.", tools=[order_status], before_tool_callback=guard)
finder = Agent(name="finder", model=model, instruction="Find.", tools=[order_status])
tools = [AgentTool(finder), FunctionTool(return_policy, require_confirmation=True)]
front = Agent(name="front", model=model, instruction="Answer {name}.", tools=tools, sub_agents=[orders])
sealed = Agent(name="sealed", model=model, tools=[AgentTool(finder, include_plugins=False)])
app = App(name="shop", root_agent=front, plugins=[Signed("signed")])
"""


def test_an_app_with_sub_agents_state_history_files_and_a_tasks_tools(project, upstream):
    project.write("shop/team.py", TEAM)
    project.write("tasks/core/receipt.png", PICTURE)
    project.write("tasks/core/terms.txt", "No refunds on mugs.")
    ada = {"context": {"name": "Ada"}}
    history = [{"role": "user", "content": "I am Marta."}, {"role": "assistant", "content": "Welcome back."}]
    turns = [
        {"message": 'Use weigh {"kg": 2}', "files": ["receipt.png", "terms.txt"]},
        {"message": 'Use finder {"request": "A-17"}'},
        {"message": 'Use transfer_to_agent {"agent_name": "orders"}'},
        {"message": 'Use order_status {"order_id": "B-2"}'},
        {"message": "Where is A-17?"},
    ]
    upstream.reply = lambda body: gemini(handed_over(body))
    project.task("chat", "lost", turns=turns, tools=TOOLS, input={**ada, "history": history})
    project.task("nameless", "x")
    project.task("forbidden", "x", input={**ada, "message": "forbidden"})
    project.task("approval", "x", input={**ada, "message": "May I return it?"})
    trials = run_only(project, "shop/team.py:app")
    assert trials["chat"]["passed"], trials["chat"]
    assert [(name, result) for name, _, result in calls_in(project, trials["chat"]) if "transfer" not in name] == [
        ("weigh", "heavy"),
        ("order_status", "lost"),  # inside `finder`, so it ends first
        ("finder", "lost"),
        ("order_status", {"result": "refused"}),
        ("order_status", "lost"),
    ]
    first = next(body for body in upstream.requests if "Marta" in str(body))
    assert [content["role"] for content in first["contents"]] == ["user", "model", "user"]
    picture, terms = first["contents"][-1]["parts"]
    assert base64.urlsafe_b64decode(picture["inlineData"]["data"]) == PICTURE and "No refunds" in terms["text"]
    assert "Answer Ada." in str(first) and "Sign each answer." in str(first)
    assert "order_status" not in str(first["tools"])
    assert "needs `name`" in trials["nameless"]["error"] and "`input.context`" in trials["nameless"]["error"]
    assert "`front` gave no answer" in trials["forbidden"]["error"]
    assert "waits for a tool call's approval" in trials["approval"]["error"]


def test_a_real_tool_does_not_run_where_its_stand_in_cannot_reach(project, upstream):
    project.write("shop/team.py", TEAM)
    project.task("order", "lost", tools=TOOLS)
    assert "cannot stand in for `order_status`" in run_only(project, "shop.team:sealed")["order"]["error"]
    assert upstream.requests == []


def handed_over(body):
    """An agent that has just been handed the conversation only greets."""
    if "For context" in str(body["contents"][-1]):
        return body | {"systemInstruction": {"parts": [{"text": "Say: Hello."}]}}
    return body


PIPELINES = """\
from google.adk import Workflow
from google.adk.agents import Agent, ParallelAgent, SequentialAgent
from google.adk.tools import FunctionTool
from .tools import order_status

def says(name, text, **more):
    return Agent(name=name, model="gemini-2.5-flash", instruction=f"Say: {text}", **more)

reviews = ParallelAgent(name="reviews", sub_agents=[says("b", "{draft} is short"), says("a", "{draft} is kind")])
steps = SequentialAgent(name="steps", sub_agents=[says("writer", "Hello", output_key="draft"), reviews])

def order(node_input: str):
    return {"order_id": node_input}

def report(node_input):
    return {"found": node_input}

graph = Workflow(name="graph", edges=[("START", says("reader", "A-17"), order, FunctionTool(order_status), report)])
"""


def test_agents_that_end_side_by_side_all_answer(project):
    project.write("shop/pipelines.py", PIPELINES)
    project.task("write", "Hello")
    assert run_only(project, "shop.pipelines:steps")["write"]["answer"] == "Hello is kind\n\nHello is short"


def test_a_workflow_answers_with_its_last_node_and_its_tool_has_a_stand_in(project):
    project.write("shop/pipelines.py", PIPELINES)
    project.task("own", "shipped")
    project.task("served", "lost", tools=TOOLS[:1])
    trials = run_only(project, "shop.pipelines:graph")
    assert json.loads(trials["own"]["answer"]) == {"found": "shipped"}, trials
    assert json.loads(trials["served"]["answer"]) == {"found": "lost"}
    assert calls_in(project, trials["served"]) == [("order_status", {"order_id": "A-17"}, "lost")]


def test_a_model_behind_litellm(project, upstream):
    def reply(body):
        last = body["messages"][-1]
        return last["content"] if last["role"] == "tool" else calls(tool_for(str(last["content"])))

    upstream.reply = reply
    edit(project, "shop/agent.py", '"gemini-2.5-flash"', 'LiteLlm("openai/gpt-4o")')
    edit(project, "shop/agent.py", "from .tools", "from google.adk.models.lite_llm import LiteLlm\nfrom .tools")
    done = project.json("run", "--task", "order_status")
    assert_traced(project, done.tasks["order_status"]["runs"][0])
    assert (done.code, done.codes, set(upstream.paths)) == (0, [], {"/v1/chat/completions"})
