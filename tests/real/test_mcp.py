"""MCP both ways, with the official SDK."""

import shutil

import pytest

from tests.harness import ROOT
from tests.harness.upstream import calls
from tests.real.installs import virtualenv_with

CLIENT = """\
import os
from mcp import Client

async def answer(message):
    async with Client(os.environ["AGENTEVAL_MCP_URL"]) as client:
        [tool] = (await client.list_tools()).tools
        results = [await client.call_tool(tool.name, {"amount": amount}) for amount in ("five", 5)]
    return f"{tool.description} {[result.is_error for result in results]} {results[1].content[0].text}"
"""


@pytest.fixture(autouse=True)
def with_the_sdk(monkeypatch, own_environment):
    monkeypatch.setenv("VIRTUAL_ENV", str(virtualenv_with("mcp", ["mcp"])))


def test_the_sdks_client_uses_the_tasks_tools(project):
    project.write("agent.py", CLIENT)
    tool = 'def pay(state, amount: int):\n    """Pays."""\n    state["paid"] = amount\n    return "Sent."'
    project.write("tasks/_support/tools.py", tool)
    project.task("pays", tools="pay", expected={"paid": 5}, evaluation={"equals": "Pays. [True, False] Sent."})
    trial = project.only_trial()
    assert trial["passed"], trial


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
