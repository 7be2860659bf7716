"""LlamaIndex's objects on the real package, against a scripted model on loopback."""

import json
import re
import shutil
import zlib

import pytest

from tests.harness import ROOT
from tests.harness.upstream import Raw, calls
from tests.real.installs import virtualenv_with

PACKAGES = ["llama-index-core>=0.14", "llama-index-embeddings-openai", "llama-index-llms-openai"]
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


OBJECTS = """\
from llama_index.core import Document, Settings, SimpleDirectoryReader, VectorStoreIndex
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent, ReActAgent
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.workflow import (
    Context, HumanResponseEvent, InputRequiredEvent, StartEvent, StopEvent, Workflow, step
)
from llama_index.llms.openai import OpenAI
from pydantic import BaseModel

Settings.llm = OpenAI("gpt-5.4-mini")

class FirstOnly(BaseNodePostprocessor):
    def _postprocess_nodes(self, nodes, query_bundle=None):
        return nodes[:1]

def index():
    named = Document(text="Gift cards never expire.", id_="faq-7")
    return VectorStoreIndex.from_documents([*SimpleDirectoryReader("./data").load_data(), named])

def query_engine():
    return index().as_query_engine(streaming=True, node_postprocessors=[FirstOnly()])

def chat_engine():
    return index().as_chat_engine(chat_mode="condense_question")

def retriever():
    return index().as_retriever(similarity_top_k=3)

def function(message):
    return index().as_query_engine().query(message)

async def search(query: str) -> str:
    "Search the shop's documents."
    return str(await index().as_query_engine(node_postprocessors=[FirstOnly()]).aquery(query))

def order_status(order_id: str) -> str:
    "Look up where an order is."
    return "shipped"

async def refund(ctx: Context) -> str:
    "Pay a refund."
    question = InputRequiredEvent(prefix="Sure?", user_name="Ada")
    reply = await ctx.wait_for_event(
        HumanResponseEvent, waiter_id="sure", waiter_event=question, requirements={"user_name": "Ada"}
    )
    return f"paid on {reply.response}"

agent = FunctionAgent(system_prompt="Serve the shop.", tools=[search, order_status, refund])
react = ReActAgent(tools=[order_status])
front = FunctionAgent(name="Front", description="Greets.")
back = FunctionAgent(name="Back", description="Knows orders.", tools=[order_status])
team = AgentWorkflow([front, back], root_agent="Front", initial_state={"name": "nobody"})

class Verdict(BaseModel):
    days: int

structured = FunctionAgent(output_cls=Verdict)

class Flow(Workflow):
    @step
    async def look(self, event: StartEvent) -> StopEvent:
        nodes = await retriever().aretrieve(event.query)
        return StopEvent(result=nodes[0].text)

flow = Flow()
"""


def llama_index_virtualenv():
    return virtualenv_with("llamaindex", [*PACKAGES, "llama-index-readers-file"])


def vector(text):
    """A bag of words, which is enough to rank three documents."""
    places = {zlib.crc32(word.encode()) % 256 for word in re.findall(r"[a-z]+", text.lower())}
    return [float(place in places) for place in range(256)]


def reply(body):
    """Calls the tool that the message names, or else repeats the last message."""
    if "input" in body:
        rows = [{"index": n, "embedding": vector(text)} for n, text in enumerate(body["input"])]
        return Raw({"data": rows, "model": body["model"], "usage": {"prompt_tokens": 1, "total_tokens": 1}})
    last, offered = body["messages"][-1], [tool["function"]["name"] for tool in body.get("tools") or ()]
    text = last["content"] if isinstance(last["content"], str) else last["content"][-1]["text"]
    if "Thought:" in str(body["messages"][0]):
        action = 'Action: order_status\nAction Input: {"order_id": "A-17"}'
        return f"Thought: So.\n{f'Answer: {text}' if 'Observation' in text else action}"
    if "response_format" in body or "Verdict" in offered:
        return "no" if "nonsense" in text else calls(("Verdict", {"days": 30})) if offered else '{"days": 30}'
    if "forever" in str(body["messages"]):
        return calls(("order_status", {"order_id": str(len(body["messages"]))}))
    if "is now handling" in text:
        return calls(("order_status", {"order_id": "A-17"}))
    named = re.search(r"Use (\w+) ?(\{.*?\})?", text)
    return calls((named[1], named[2] or "{}")) if named and offered and last["role"] == "user" else text


@pytest.fixture
def shop(empty, upstream, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(llama_index_virtualenv()))
    upstream.reply = reply
    empty.write("data/returns.txt", "A mug may be returned within 30 days.")
    empty.write("data/shipping.txt", "Parcels leave on Mondays.")
    empty.write("objects.py", OBJECTS)
    return empty


def run(project, name):
    """Each task's one trial, and its steps by type."""
    project.configure(agent={"python": f"objects:{name}"}, run={"retries": 0})
    project.commit()
    done = project.json("run", "--concurrency", 1)
    assert done.tasks, done.reasons
    return {task: {**one["runs"][0], "steps": project.trace(one["runs"][0])} for task, one in done.tasks.items()}


def calls_in(trial):
    return [(step["tool"], step["args"], step["result"]) for step in trial["steps"] if step["type"] == "tool_call"]


def answers_in(trial):
    return [step["text"] for step in trial["steps"] if step["type"] == "answer"]


def ids_in(trial):
    [*_, answer] = (step for step in trial["steps"] if step["type"] == "answer")
    return [json.loads(document)["id"] for document in answer["retrieved"]]


QUESTION = "Within how many days may a mug be returned?"
HISTORY = [{"role": "user", "content": "I am Marta."}, {"role": "assistant", "content": "Welcome back."}]
FINDS = {"must_contain": ["30 days"], "retrieved": {"relevant": "data/returns.txt", "k": 1}}


@pytest.mark.parametrize(("name", "found"), [("query_engine", 1), ("retriever", 3), ("function", 2), ("flow", 3)])
def test_what_is_found_is_retrieved_under_its_files_name(shop, name, found):
    shop.task("mug", input={"message": QUESTION}, evaluation=FINDS)
    trial = run(shop, name)["mug"]
    assert trial["passed"], trial
    assert len(ids_in(trial)) == found and ("faq-7" in ids_in(trial) or found < 3)


def test_a_chat_engine_keeps_a_history(shop):
    turns = [{"message": "Hello."}, {"message": QUESTION, "evaluation": {"must_contain": ["Marta", "Hello."]}}]
    shop.task("chat", "30 days", input={"history": HISTORY}, turns=turns)
    trials = run(shop, "chat_engine")
    assert trials["chat"]["passed"] and "data/returns.txt" in ids_in(trials["chat"]), trials["chat"]


def test_an_agent_with_history_a_tasks_tools_a_search_and_a_question(shop, upstream):
    weigh = {"name": "weigh", "parameters": {"type": "object", "properties": {"kg": {"type": "integer"}}}}
    tools = [{"name": "order_status", "replies": [{"result": "lost"}]}, weigh | {"replies": [{"result": "heavy"}]}]
    turns = [{"message": 'Use order_status {"order_id": "A-17"}'}, {"message": 'Use weigh {"kg": 2}'}]
    shop.task("tools", "heavy", input={"history": HISTORY}, turns=turns, tools=tools)
    shop.task("search", input={"message": f'Use search {{"query": "{QUESTION}"}}'}, evaluation=FINDS)
    shop.task("asks", "paid", turns=[{"message": "Use refund"}, {"message": "yes"}])
    shop.task("forever", "x")
    trials = run(shop, "agent")
    assert calls_in(trials["tools"]) == [("order_status", {"order_id": "A-17"}, "lost"), ("weigh", {"kg": 2}, "heavy")]
    last = next(json.dumps(body) for body in upstream.requests if "heavy" in str(body))
    assert re.search("Serve the shop.*I am Marta.*lost.*heavy", last) and "Look up where" in last and '"kg": {' in last
    assert trials["search"]["passed"] and ids_in(trials["search"]) == ["data/returns.txt"], trials["search"]
    assert answers_in(trials["asks"]) == ["Sure?", "paid on yes"], trials["asks"]
    assert calls_in(trials["asks"]) == [("refund", {}, "paid on yes")]
    assert "max_steps_reached" in str(trials["forever"]) and not trials["forever"]["passed"]


def test_an_agent_gets_files_and_an_engine_refuses_a_picture(shop, upstream):
    shop.write("tasks/core/mug.png", PNG)
    shop.write("tasks/core/terms.pdf", b"%PDF-1.4 terms")
    shop.write("tasks/core/note.txt", "Fragile.")
    shop.task("files", "See", input={"message": "See these.", "files": ["mug.png", "terms.pdf", "note.txt"]})
    assert run(shop, "agent")["files"]["passed"]
    sent = next(str(body) for body in upstream.requests if "See these." in str(body))
    assert all(
        part in sent for part in ("data:image/png;base64,iVBOR", "data:application/pdf;base64,JVBER", "Fragile.")
    )
    assert "a query engine cannot be given mug.png, terms.pdf" in run(shop, "index")["files"]["error"]


def test_a_react_agents_calls_are_seen(shop):
    shop.task("where", "shipped")
    trial = run(shop, "react")["where"]
    assert trial["passed"] and calls_in(trial) == [("order_status", {"order_id": "A-17"}, "shipped")], trial


def test_a_team_gets_the_context_as_state_and_stand_ins_behind_a_handoff(shop, upstream):
    given = {"message": 'Use handoff {"to_agent": "Back", "reason": "order"}', "context": {"name": "Ada"}}
    shop.task("where", "lost", input=given, tools=[{"name": "order_status", "replies": [{"result": "lost"}]}])
    trial = run(shop, "team")["where"]
    assert trial["passed"] and [call[0] for call in calls_in(trial)] == ["handoff", "order_status"], trial
    assert "Ada" in str(upstream.requests[0]) and len(upstream.requests[0]["tools"]) == 1


def test_a_structured_answer_is_json_and_its_failure_is_no_answer(shop):
    shop.task("days", evaluation={"json": {"fields": {"days": 30}}})
    shop.task("nonsense", "nonsense")
    trials = run(shop, "structured")
    assert trials["days"]["passed"], trials["days"]
    assert "could not make its structured output" in trials["nonsense"]["error"]


def test_a_folder_is_read_under_a_hidden_cache_and_both_sides_send_the_same_text(shop, upstream, monkeypatch, tmp_path):
    """SimpleDirectoryReader skips any path with a hidden part, and sends each file's path with its text."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    shop.configure(agent={"python": "objects:function"}, gate={"method": "delta"})
    shop.task("mug", input={"message": QUESTION}, evaluation=FINDS)
    shop.branch()
    shop.write("objects.py", OBJECTS.replace("def function(message):", "def function(message, history):"))
    done = shop.json("diff", "--concurrency", 1)
    assert (done.code, done.statuses) == (0, {"mug": "unchanged"}), done.reasons
    [head] = done.tasks["mug"]["head"]["runs"]
    assert head["passed"] and all(step["cached"] for step in shop.trace(head) if step["type"] == "model_call")
    assert "file_path: data/returns.txt" in str(upstream.requests) and "checkouts/" not in str(upstream.requests)


def test_the_example_catches_a_regression(shop, upstream):
    shutil.copytree(ROOT / "examples/frameworks/llama_index", shop.path, dirs_exist_ok=True)
    shop.configure(agent={"python": "agent:agent"}, gate={"method": "delta"})
    shop.branch()

    def use_a_tool(body):
        last = body["messages"][-1]
        request = ("order_status", {"order_id": "A-17"}) if "A-17" in last["content"] else ("return_policy", {})
        return last["content"] if last["role"] == "tool" else calls(request)

    upstream.reply = use_a_tool
    shop.write("agent.py", (shop.path / "agent.py").read_text().replace("= 30", "= 14"))
    done = shop.json("diff", "--concurrency", 1)
    assert (done.code, done.statuses) == (1, {"order_status": "unchanged", "return_window": "regressed"}), done.reasons
