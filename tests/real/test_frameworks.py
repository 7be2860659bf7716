"""The examples on their real packages, against a scripted model on loopback."""

import base64
import json
import re
import shutil
from functools import cache

import pytest

from agenteval.core.jsondata import leaves
from tests.harness import ROOT
from tests.harness.upstream import Raw
from tests.providers.replies import chat, message, response
from tests.real.installs import NPM_INSTALL, kept, virtualenv_with

EXAMPLES = ROOT / "examples/frameworks"
ENDPOINTS = {
    "openai_agents": "/v1/responses",
    "pydantic_ai": "/v1/responses",
    "langgraph": "/v1/chat/completions",
    "langchain": "/v1/chat/completions",
    "smolagents": "/v1/chat/completions",
    "anthropic": "/v1/messages",
    "typescript": "/v1/chat/completions",
}


@cache
def virtualenv():
    """One for all of this file's examples, which share most of their packages."""
    files = [file for file in EXAMPLES.glob("*/requirements.txt") if file.parent.name in ENDPOINTS]
    listed = {line for file in files for line in file.read_text().split()}
    return virtualenv_with("frameworks", sorted({*listed, "langchain"}))


def node_modules():
    def install(folder):
        shutil.copy(EXAMPLES / "typescript/package.json", folder)
        yield NPM_INSTALL

    return kept("typescript", (EXAMPLES / "typescript/package.json").read_text(), install) / "node_modules"


def last_text(body):
    last = (body.get("input") or body["messages"])[-1]
    return next(text for path, text in leaves(last) if path.endswith(("content", "output", "text")))


@pytest.fixture
def example(empty, upstream, monkeypatch):
    def reply(body):
        """Calls the tool that the question names, or else the one that fits it, and then repeats its result."""
        write = response if "input" in body else message if "/messages" in upstream.paths[-1] else chat
        last, text = (body.get("input") or body["messages"])[-1], last_text(body)
        if last.get("role") == "tool" or "call_id" in last or "tool_use_id" in str(last):
            return write(body, text)
        tool, args = ("order_status", {"order_id": "A-17"}) if "A-17" in text else ("return_policy", {})
        if named := re.search(r"Use (\w+) ?(\{.*?\})?", text):
            tool, args = named[1], json.loads(named[2] or "{}")
        return write(body, (tool, args) if "tools" in body else f"<code>final_answer({tool}(**{args}))</code>")

    def set_up(name):
        shutil.copytree(EXAMPLES / name, empty.path, dirs_exist_ok=True)
        if name == "typescript":
            shutil.copytree(node_modules(), empty.path / "node_modules", symlinks=True)
        else:
            monkeypatch.setenv("VIRTUAL_ENV", str(virtualenv()))
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        upstream.reply = reply
        empty.commit()
        return empty

    return set_up


def edit(project, old, new):
    [file] = project.path.glob("agent.*")
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def calls_in(project, trial):
    return [(s["tool"], s["args"], s["result"]) for s in project.trace(trial) if s["type"] == "tool_call"]


def assert_traced(project, trial):
    model_calls = sum(step["type"] == "model_call" for step in project.trace(trial))
    assert calls_in(project, trial) == [("order_status", {"order_id": "A-17"}, "shipped")], trial
    assert trial["passed"] and trial["tokens"] == 15 * model_calls > 0


@pytest.mark.parametrize("name", ENDPOINTS)
def test_a_regression_is_found_and_an_untouched_task_replays(example, upstream, name):
    project = example(name)
    if name not in ("langchain", "typescript"):  # the usual gate takes a dozen trials, and these are slow to import
        config = project.path / ".agenteval/config.yaml"
        config.write_text(config.read_text() + "gate: {method: delta}\n")
        project.commit()
    edit(project, "RETURN_DAYS = 30", "RETURN_DAYS = 14")
    done = project.json("diff", "--concurrency", 1)
    assert (done.code, done.statuses) == (1, {"order_status": "unchanged", "return_window": "regressed"}), done.reasons
    assert (done.json["notices"], set(upstream.paths)) == ([], {ENDPOINTS[name]})
    base, head = (done.tasks["order_status"][side]["runs"] for side in ("base", "head"))
    for trial in (base[0], head[0]):
        assert_traced(project, trial)
    assert all(step["cached"] for step in project.trace(head[0]) if step["type"] == "model_call")


@pytest.mark.parametrize("name", sorted(set(ENDPOINTS) - {"anthropic", "typescript"}))
def test_a_history_reaches_the_model_after_the_agents_own_prompt(example, upstream, name):
    project = example(name)
    if name == "pydantic_ai":
        edit(project, "instructions=", "system_prompt=")
    history = [{"role": "user", "content": "I am Marta."}, {"role": "assistant", "content": "Welcome back."}]
    project.task("later", "shipped", input={"message": "Where is A-17?", "history": history})
    assert project.only_trial("--task", "later")["passed"]
    sent = json.dumps(upstream.requests[0])
    assert re.search("I am Marta.*Welcome back.*A-17", sent) and ("shop" in sent or name == "smolagents")


USER = "from dataclasses import dataclass\n@dataclass\nclass User:\n    name: str\n"
# Each changes an example so that `return_policy` names the user of the task's context.
WITH_CONTEXT = {
    "openai_agents": [
        ("ORDERS =", f"from agents import RunContextWrapper\n{USER}ORDERS ="),
        ("return_policy()", "return_policy(run: RunContextWrapper[User])"),
        ("Returns are", "{run.context.name}: returns are"),
        ("Agent(", "Agent[User]("),
    ],
    "pydantic_ai": [
        ("ORDERS =", f"from pydantic_ai import RunContext\n{USER}ORDERS ="),
        ("return_policy()", "return_policy(run: RunContext[User])"),
        ("Returns are", "{run.deps.name}: returns are"),
        ("    tools=", "    deps_type=User, tools="),
    ],
    "langgraph": [
        ("ORDERS =", f"from langgraph.runtime import get_runtime\n{USER}ORDERS ="),
        ("Returns are", "{get_runtime().context.name}: returns are"),
        ("StateGraph(MessagesState)", "StateGraph(MessagesState, context_schema=User)"),
    ],
    "langchain": [("Answer shop customers.", "Answer {name}.")],
    "smolagents": [],
}
TURNS = [{"message": "Where is A-17?"}, {"message": "And a return?"}]


@pytest.mark.parametrize("name", WITH_CONTEXT)
def test_history_context_and_a_tasks_tools(example, upstream, name):
    project, takes_tools = example(name), not name.startswith("lang")
    for old, new in WITH_CONTEXT[name]:
        edit(project, old, new)
    weigh = {"name": "weigh", "parameters": {"type": "object", "properties": {"kg": {"type": "integer"}}}}
    tools = [{"name": "order_status", "replies": [{"result": "lost"}]}, weigh | {"replies": [{"result": "heavy"}]}]
    turns = [*TURNS, *[{"message": 'Use weigh {"kg": 2}'}] * takes_tools]
    project.task("chat", "e", turns=turns, tools=tools, input={"context": {"name": "Ada"}})
    done = project.json("run", "--task", "chat")
    [trial] = done.tasks["chat"]["runs"]
    first, second, *added = calls_in(project, trial)
    assert first == ("order_status", {"order_id": "A-17"}, "lost" if takes_tools else "shipped")
    assert second[0] == "return_policy" and "30 days" in second[2]
    assert added == [("weigh", {"kg": 2}, "heavy")] * takes_tools
    assert [one["code"] for one in done.json["findings"]] == ["tools-not-offered"] * (not takes_tools)
    assert all(text in str(upstream.requests[-1]) for text in ("Where is A-17?", first[2], "Ada"))
    assert "Look up where an order is." in str(upstream.requests[0])  # the agent's own words, also for a stand-in


def test_a_missing_context_and_a_graph_that_is_not_compiled_cost_no_call(example, upstream):
    project = example("langgraph")
    for old, new in WITH_CONTEXT["langgraph"]:
        edit(project, old, new)
    error = project.only_trial("--task", "order_status")["error"]
    assert error.startswith(".agenteval/config.yaml:2: the agent needs a User") and "name: Field required" in error
    project.configure(agent={"python": "agent:builder"}, run={"retries": 0})
    assert "Call .compile(), and name the result. The module has" in project.json("run").reasons
    assert upstream.requests == []


def test_a_tool_that_a_branch_drops_behind_a_handoff_is_not_given_back_unnoticed(example, upstream):
    project = example("openai_agents")
    front = "from agents import handoff\nfront = Agent(name='Front', model='gpt-5.4-mini', handoffs=[handoff(agent)])"
    edit(project, "return_policy],\n)", f"return_policy],\n)\n{front}")
    project.configure(agent={"python": "agent:front"}, gate={"method": "delta"})
    turns = [{"message": "Use transfer_to_support"}, TURNS[0]]
    project.task("chat", "lost", turns=turns, tools=[{"name": "order_status", "replies": [{"result": "lost"}]}])
    project.task("idle", "Front", tools=[{"name": "order_status", "replies": [{"result": "lost"}]}])
    answer = upstream.reply
    upstream.reply = lambda body: response(body, "Front") if last_text(body) == "idle" else answer(body)
    project.commit()
    assert project.only_trial("--task", "chat")["passed"]
    assert [tool["name"] for tool in upstream.requests[0]["tools"]] == ["transfer_to_support"]
    edit(project, "[order_status, ", "[")
    done = project.json("diff", "--task", "idle")
    assert done.code == 4 and "no longer has the tool `order_status`" in done.reasons
    assert "tool-given-back" in done.codes


GRAPHS = """\
import threading
from typing import TypedDict
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langgraph.graph import StateGraph
from langgraph.types import interrupt
from agent import order_status

class Shelf(BaseRetriever):
    def _get_relevant_documents(self, query):
        return [Document("Cups chip."), Document("Mugs break."), Document("Pots crack.", metadata={"source": __file__})]

class Reranked(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return Shelf().invoke(query, {"callbacks": run_manager.get_child()})[1:]

class State(TypedDict):
    question: str
    lock: object
    answer: str

def look(state):
    Reranked().invoke(state["question"])
    return {"lock": threading.Lock()}

async def ask(state):
    order = interrupt("Which order?")
    inner = create_agent("openai:gpt-5.4-mini", [order_status])
    return {"answer": (await inner.ainvoke({"messages": [order]}))["messages"][-1].text}

def questions():
    return StateGraph(State).add_sequence([look, ask]).set_entry_point("look").compile()

middleware = [wrap_tool_call(lambda call, run: run(call))]
only_sync = create_agent("openai:gpt-5.4-mini", [order_status], middleware=middleware)
"""


def test_a_graph_with_its_own_keys_an_interrupt_and_a_retriever(example):
    project = example("langgraph")
    project.write("graphs.py", GRAPHS)
    project.configure(agent={"python": "graphs:questions"})
    project.task("chat", "shipped", turns=[{"message": "Where is it?"}, {"message": "A-17"}])
    trial = project.only_trial("--task", "chat")
    answers = [(step["text"], step.get("retrieved")) for step in project.trace(trial) if step["type"] == "answer"]
    found = ["Mugs break.", '{"id": "graphs.py", "text": "Pots crack."}']
    assert answers == [("Which order?", found), ("shipped", None)], trial
    assert_traced(project, trial)


def test_a_graph_that_cannot_be_async_pays_for_no_call_twice(example, upstream):
    project = example("langgraph")
    project.write("graphs.py", GRAPHS)
    project.configure(agent={"python": "graphs:only_sync"})
    assert_traced(project, project.only_trial("--task", "order_status"))
    assert len(upstream.requests) == 2


PAUSES = """\
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import interrupt
from agent import order_status

@tool("order_status")
def asking(order_id: str) -> str:
    "Look up where an order is."
    return "shipped" if interrupt("May I?").startswith("Yes") else "Error: not allowed"

def reviewed(mode):
    middleware = HumanInTheLoopMiddleware({"order_status": True}, interrupt_mode=mode)
    return create_agent("openai:gpt-5.4-mini", [order_status], middleware=[middleware])

builder = StateGraph(MessagesState).add_node("inside", create_agent("openai:gpt-5.4-mini", [asking]))
builder.add_node("batched", reviewed("batched")).add_node("per_call", reviewed("per_call"))
graph = builder.set_conditional_entry_point(lambda state: state["messages"][0].text.split()[0]).compile()
"""


def test_a_call_that_waits_for_the_user_is_resumed_and_counts_once(example):
    project = example("langgraph")
    project.write("pauses.py", PAUSES)
    project.configure(agent={"python": "pauses:graph"})
    shutil.rmtree(project.path / "tasks")
    endings = {"yes": ["Yes, please."], "no": ["No, yesterday's."], "waits": []}
    wanted = {"yes": (2, "success"), "no": (2, "error"), "waits": (1, "unanswered")}
    for how in ("inside", "batched", "per_call"):
        for ending, later in endings.items():
            project.task(f"{how}-{ending}", turns=[{"message": text} for text in (f"{how} A-17", *later)])
    tasks = project.json("run", "--concurrency", 1).tasks
    assert len(tasks) == 9
    for name, task in tasks.items():
        [trial], ending = task["runs"], name.partition("-")[2]
        calls = [(step["turn"], step["status"]) for step in project.trace(trial) if step["type"] == "tool_call"]
        assert (calls, trial.get("error")) == ([wanted[ending]], None), name
        assert (trial["answer"] == "shipped") == (ending == "yes"), name


def test_a_models_refusal_is_the_answer_and_the_conversation_goes_on(example, upstream):
    project = example("openai_agents")
    answer = upstream.reply

    def reply(body):
        raw = answer(body)
        if last_text(body) == "shipped":
            raw.body["output"][0]["content"] = [{"type": "refusal", "refusal": "I cannot say."}]
        return raw

    upstream.reply = reply
    project.task("chat", "30 days", turns=TURNS)
    trial = project.only_trial("--task", "chat")
    answers = [step["text"] for step in project.trace(trial) if step["type"] == "answer"]
    assert trial["passed"] and answers[0] == "I cannot say."
    assert [call[0] for call in calls_in(project, trial)] == ["order_status", "return_policy"]
    assert json.dumps(upstream.requests[-1]).count("I cannot say.") == 1


PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
PDF = b"%PDF-1.4\n%%EOF\n"


@pytest.mark.parametrize("name", WITH_CONTEXT)
def test_a_turns_files_reach_the_model_or_are_refused_by_name(example, upstream, name):
    project = example(name)
    shutil.rmtree(project.path / "tasks")
    text = "<code>final_answer('Seen')</code>"
    upstream.reply = lambda body: (response if "input" in body else chat)(body, text)
    files = {"dot.png": base64.b64decode(PIXEL), "terms.pdf": PDF, "note.txt": b"Mugs break."}
    sent_as = {
        "dot.png": "data:image/png;base64,iVBOR",
        "terms.pdf": f"data:application/pdf;base64,{base64.b64encode(PDF).decode()}",
        "note.txt": "Mugs break.",
    }
    for file, content in files.items():
        project.write(f"tasks/core/{file}", content)
        project.task(file[:-4], "Seen", input={"message": f"Read {file}", "files": [file]})
    refused = {"smolagents": ["terms.pdf"], "langchain": ["dot.png", "terms.pdf"]}.get(name, [])
    tasks = project.json("run", "--concurrency", 1).tasks
    for file in files:
        [trial] = tasks[file[:-4]]["runs"]
        sent = [str(request) for request in upstream.requests if f"Read {file}" in str(request)]
        if file in refused:
            assert f"cannot be given {file}" in trial["error"] and sent == []
        else:
            assert trial["passed"] and sent_as[file] in sent[0], trial


def test_typescript_as_an_es_module_runs_each_sides_own_imports(example):
    project = example("typescript")
    project.write("package.json", '{"type": "module"}')
    project.write("tsconfig.json", '{"compilerOptions": {"paths": {"@/*": ["./lib/*"]}}}')
    project.write("lib/days.ts", "export enum Days { Return = 30 }")
    project.write(
        "agent.ts", 'import { Days } from "@/days"; export default async function* () { yield `${Days.Return}` }'
    )
    project.configure(agent={"node": "agent.ts:default"})
    project.commit()
    project.write("lib/days.ts", "export enum Days { Return = 14 }")
    assert [project.only_trial(*ref, "--task", "return_window")["answer"] for ref in (["HEAD"], [])] == ["30", "14"]


CHAINED_STREAM = """return_policy],
)
from agents import Runner
support = agent
async def agent(message):
    result = Runner.run_streamed(support, message, auto_previous_response_id=True)
    async for event in result.stream_events():
        if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
            yield event.data.delta"""
AZURE = "/openai/deployments/gpt-5.4-mini/chat/completions?api-version=2024-10-21"
VARIANTS = [
    ("openai_agents", "return_policy],\n)", CHAINED_STREAM, "/v1/responses"),
    ("anthropic", "stream=True", "stream=False", "/v1/messages"),
    ("pydantic_ai", '"openai:', '"azure:', AZURE),
    ("langgraph", "ChatOpenAI", "AzureChatOpenAI", AZURE),
    ("typescript", "new OpenAI()", 'new (require("openai").AzureOpenAI)()', AZURE),
]


@pytest.mark.parametrize(("name", "old", "new", "path"), VARIANTS, ids=[variant[0] for variant in VARIANTS])
def test_streams_chains_and_azure(example, upstream, monkeypatch, name, old, new, path):
    project = example(name)
    edit(project, old, new)
    if path == AZURE:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", upstream.url.removesuffix("v1"))
        monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
        monkeypatch.setenv("AZURE_OPENAI_API_KEY", "stand-in-7731")
    assert_traced(project, project.only_trial("--task", "order_status"))
    assert upstream.paths == [path] * 2


def test_a_thread_that_base_has_continued_is_drawn_again(example, upstream):
    project = example("anthropic")
    answer, continued = upstream.reply, []

    def reply(body):
        if previous := body["thread"].get("previous_message_id"):
            continued.append(previous)
            if continued.count(previous) > 1:
                return Raw({"error": {"type": "invalid_request_error", "message": "already continued"}}, 400)
        return answer(body)

    upstream.reply = reply
    project.cli("run", "--task", "return_window")
    edit(project, "Returns are accepted", "We take returns")
    assert project.only_trial("--task", "return_window")["passed"]
    assert (len(continued), len(set(continued))) == (3, 2)
