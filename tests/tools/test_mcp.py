"""MCP both ways, against small peers. tests/real/test_mcp.py has the official SDK."""

import pytest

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
