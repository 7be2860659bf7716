"""MCP both ways, against small peers. tests/real/test_mcp.py has the official SDK."""

import asyncio
import json
import sys

import pytest

from agenteval.core.trace.records import reports_failure
from agenteval.gateway import mcp
from agenteval.worker import mcp_client
from agenteval.worker.results import AgentFailed
from tests.harness.upstream import calls, script

CLIENT = """\
import json, os, urllib.request
from llm import chat

def rpc(method, **params):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    return json.load(urllib.request.urlopen(os.environ["AGENTEVAL_MCP_URL"], body))

assert rpc("initialize", protocolVersion="2025-03-26")["result"]["protocolVersion"] == "2025-03-26"
assert "ask for them in a turn" in rpc("tools/list")["error"]["message"]

def answer(message):
    [tool] = rpc("tools/list")["result"]["tools"]
    messages = [{"role": "user", "content": f"{tool['description']} {tool['inputSchema']['required']}"}]
    while (reply := chat(messages)).get("tool_calls"):
        [call] = reply["tool_calls"]
        result = rpc("tools/call", name="pay", arguments=json.loads(call["function"]["arguments"]))["result"]
        messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)}]
    return json.dumps(messages)
"""
SERVER = """\
import json, sys, time
{at_start}
for request in map(json.loads, sys.stdin):
    method, params = request.get("method"), request.get("params")
    if method == "initialize":
        print("a stray line")
        result = {{"capabilities": {{"tools": {{}}}}, "instructions": "Prices are in euros."}}
    elif method == "tools/list":
        tool = {{"name": params.get("cursor", "other"), "description": "Finds.", "inputSchema": {{"type": "object"}}}}
        result = {{"tools": [tool], "nextCursor": None if params else "price"}}
    elif method == "tools/call":
        {at_call}
        result = {{"content": [{{"type": "text", "text": "45"}}], "isError": not params["arguments"]}}
    else:
        continue
    print(json.dumps({{"jsonrpc": "2.0", "id": request["id"], "result": result}}), flush=True)
"""


def tool_calls(project, trial):
    return [(step["tool"], step["status"]) for step in project.trace(trial) if step["type"] == "tool_call"]


def test_the_tasks_tools_keep_their_state_faults_and_trace(project, upstream):
    pay = calls(("mcp__shop__pay", {"amount": 5}))
    upstream.reply = script(pay, pay, "Paid.")
    project.write("agent.py", CLIENT)
    project.write("tasks/_support/t.py", 'def pay(state, amount: int):\n    """Pays."""\n    state["paid"] = amount')
    faults = {"pay": {"fail_first": 1}}
    project.task("pays", "Pays. ['amount']", 'isError\\": true', tools="pay", faults=faults, expected={"paid": 5})
    trial = project.only_trial()
    assert (trial["failures"], tool_calls(project, trial)) == ([], [("pay", "fault"), ("pay", "success")])


@pytest.fixture
def served(project, upstream):
    def set_up(at_start="", at_call=""):
        project.write("server.py", SERVER.format(at_start=at_start, at_call=at_call))
        return project

    agent = {"builtin": {"prompt": "prompt.txt", "mcp": ["python server.py"]}}
    project.configure(agent=agent, models=[{"model": "small"}], run={"timeout": 3, "retries": 0})
    project.task("price", evaluation={"trajectory": {"calls": [{"tool": "price", "succeeded": True}]}})
    upstream.reply = script(calls(("price", {})), calls(("price", {"item": "mug"})), "It is 45.")
    return set_up


def test_a_servers_tools_and_instructions_reach_the_model(served, upstream):
    project = served()
    trial = project.only_trial()
    assert trial["passed"] and tool_calls(project, trial) == [("price", "error"), ("price", "success")]
    first = upstream.requests[0]
    assert [tool["function"]["name"] for tool in first["tools"]] == ["other", "price"]
    assert [one["content"] for one in first["messages"]] == ["good", "Prices are in euros.", "price"]


@pytest.mark.parametrize("when", ["at_start", "at_call"])
@pytest.mark.parametrize(("then", "outcome"), [("sys.exit(3)", "crashed"), ("time.sleep(600)", "timeout")])
def test_a_server_that_dies_or_hangs_costs_its_trial_and_shows_its_stderr(served, when, then, outcome):
    trial = served(**{when: f"print('no database', file=sys.stderr, flush=True); {then}"}).only_trial()
    assert trial["outcome"] == outcome and "no database" in trial["error"]


def test_a_ban_under_a_name_that_the_model_never_saw_does_not_pass(served, upstream):
    project = served()
    project.write("server.py", (project.path / "server.py").read_text().replace('"price"', '"shop.price"'))
    project.task("price", evaluation={"trajectory": {"forbidden_calls": [{"tool": "shop.price"}]}})
    upstream.reply = script(calls(("shop_price", {"item": "mug"})), "It is 45.")
    done = project.cli("run")
    assert done.code == 4 and "shop_price" in done.out + done.err


STATELESS_SERVER = """\
import json, sys
pages = json.loads(sys.argv[1])
for request in map(json.loads, sys.stdin):
    method, params, result = request["method"], request["params"], None
    if method == "server/discover":
        result = {"capabilities": {"tools": {}}}
    elif method == "tools/list" and params.get("cursor", "first") in pages:
        names, cursor = pages[params.get("cursor", "first")]
        result = {"tools": [{"name": name, "inputSchema": {}} for name in names], "nextCursor": cursor}
    elif method == "tools/call" and "requestState" in params:
        result = {"content": [{"type": "text", "text": params["name"] + params["requestState"]}]}
    elif method == "tools/call":
        result = {"resultType": "input_required", "requestState": " resumed", "inputRequests": params["arguments"]}
    reply = {"result": result} if result and "_meta" in params else {"error": {"code": -32602, "message": "no"}}
    print(json.dumps({"id": request["id"], **reply}), flush=True)
"""


@pytest.fixture
def connect(monkeypatch):
    started = []

    def start(pages):
        started.append(server := mcp_client.McpServer.__new__(mcp_client.McpServer))
        server.__init__(["server"], json.dumps(pages))
        return server

    monkeypatch.setattr(
        mcp_client, "in_checkout", lambda _, pages, kind: [sys.executable, "-c", STATELESS_SERVER, pages]
    )
    yield start
    for server in started:
        server._process.communicate()


@pytest.mark.parametrize(
    "pages",
    [
        {"first": (["a"], ""), "": (["b"], None)},
        {"first": (["a", "b"], "")},
        {"first": (["a"], "2"), "2": (["b"], ""), "": (["a"], "2")},
    ],
)
def test_an_empty_cursor_loses_no_tool_whatever_the_server_means_by_it(connect, pages):
    assert [tool["function"]["name"] for tool in connect(pages).tools] == ["a", "b"]


@pytest.mark.parametrize(
    ("pages", "cause"),
    [
        ({"first": (["a"], "2"), "2": (["a"], "2")}, "repeats the cursor `2`"),
        ({"first": (["a.b", "a_b"], None)}, "`a.b` and `a_b` would both be"),
    ],
)
def test_a_list_of_tools_that_cannot_be_used_is_named(connect, pages, cause):
    with pytest.raises(AgentFailed, match=cause):
        connect(pages)


def test_a_call_is_resumed_under_the_tools_own_name_unless_it_needs_input(connect):
    server = connect({"first": (["a.b"], None)})
    assert server.call("a_b", "{}") == "a.b resumed"
    assert server.call("a_b", '{"confirm": {}}').startswith("Error: the tool asks for input")


def test_an_unknown_revision_is_refused_with_those_that_are_spoken():
    params = {"_meta": {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}}
    status, reply = asyncio.run(mcp.answer({"id": 1, "method": "server/discover", "params": params}, None))
    assert (status, reply["error"]["code"]) == (400, -32022) and "2026-07-28" in reply["error"]["data"]["supported"]


def test_a_result_about_errors_is_no_failure():
    assert not any(map(reports_failure, ["Error rate: 2%", "error logs for Monday", "Errors: 0"]))
    assert all(map(reports_failure, ["Error: no", "Error 404", "Error logging in", "Error rate limit exceeded"]))
