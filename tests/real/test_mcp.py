"""MCP both ways, with the official SDK."""

import shutil

import pytest

from tests.harness import ROOT
from tests.harness.upstream import calls, script
from tests.real.installs import virtualenv_with

CLIENT = """\
import os
from mcp import Client

async def answer(message):
    async with Client(os.environ["AGENTEVAL_MCP_URL"], mode=MODE) as client:
        assert client.protocol_version == VERSION
        [tool] = (await client.list_tools()).tools
        results = [await client.call_tool(tool.name, {"amount": amount}) for amount in ("five", 5)]
    return f"{tool.description} {[result.is_error for result in results]} {results[1].content[0].text}"
"""
# The SDK's own server speaks both kinds of revision. Each of these two loops of it speaks only one.
SERVER = """\
import anyio
from mcp.server import MCPServer, runner
from mcp.server.stdio import stdio_server

server = MCPServer("shop", instructions="Be brief.")

@server.tool(name="stats.errors")
def errors(day: str) -> str:
    return f"Error rate on {day}: 2%%"

async def main():
    async with stdio_server() as streams:
        await runner.%s(server._lowlevel_server, *streams, lifespan_state={}, raise_exceptions=False)

anyio.run(main)
"""


@pytest.fixture(autouse=True)
def with_the_sdk(monkeypatch, own_environment):
    monkeypatch.setenv("VIRTUAL_ENV", str(virtualenv_with("mcp", ["mcp"])))


@pytest.mark.parametrize(
    ("mode", "version"), [("legacy", "2025-11-25"), ("auto", "2026-07-28"), ("2026-07-28", "2026-07-28")]
)
def test_the_sdks_client_uses_the_tasks_tools(project, mode, version):
    project.write("agent.py", f"MODE, VERSION = {mode!r}, {version!r}\n{CLIENT}")
    tool = 'def pay(state, amount: int):\n    """Pays."""\n    state["paid"] = amount\n    return "Sent."'
    project.write("tasks/_support/tools.py", tool)
    project.task("pays", tools="pay", expected={"paid": 5}, evaluation={"equals": "Pays. [True, False] Sent."})
    trial = project.only_trial()
    assert trial["passed"], trial


@pytest.mark.parametrize("loop", ["serve_loop", "_serve_modern_stream"])
def test_the_builtin_agent_uses_a_server_of_one_revision(project, upstream, loop):
    project.write("server.py", SERVER % loop)
    agent = {"builtin": {"prompt": "prompt.txt", "mcp": ["python server.py"]}}
    project.configure(agent=agent, models=[{"model": "small"}])
    project.task("rate", evaluation={"trajectory": {"calls": [{"tool": "stats_errors", "succeeded": True}]}})
    upstream.reply = script(calls(("stats_errors", {"day": "Monday"})), "Low.")
    trial = project.only_trial()
    assert trial["passed"], trial
    sent = [message["content"] for message in upstream.requests[-1]["messages"]]
    assert (sent[1], sent[-1]) == ("Be brief.", "Error rate on Monday: 2%")


def by_description(body):
    """It finds a tool only by what its description says."""
    last = body["messages"][-1]
    if last["role"] == "tool":
        return last["content"]
    wanted, args = ("Where an order", {"order_id": "A-17"}) if "A-17" in last["content"] else ("How long", {})
    tools = [tool["function"]["name"] for tool in body["tools"] if wanted in tool["function"]["description"]]
    return calls((tools[0], args)) if tools else "I cannot look that up."


@pytest.mark.parametrize(
    ("old", "new", "line"), [("Where an order is now.", "Internal.", 11), ("ORDERS.get(", "ORDERS.gte(", 12)]
)
def test_an_edit_to_the_example_server_is_caught_and_blamed(empty, upstream, old, new, line):
    shutil.copytree(ROOT / "examples/mcp_server", empty.path, dirs_exist_ok=True)
    upstream.reply = by_description
    empty.branch()
    empty.write(
        "server.py", (empty.path / "server.py").read_text().replace(old, new).replace("under test", "of a shop")
    )
    empty.commit()
    done = empty.json("diff", "main..HEAD", "--blame", "--concurrency", 2)
    assert (done.code, done.statuses) == (1, {"order_status": "regressed", "return_window": "unchanged"}), done.reasons
    assert f"server.py:{line} " in empty.cli("report").out
