"""An MCP server that the built-in agent starts for one trial, and talks to on its standard streams."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
import subprocess
from typing import Any

from .command import in_checkout
from .isolation import CheckoutLayout
from .results import AgentFailed

McpObject = dict[str, Any]
_CLIENT = {"name": "agenteval", "version": "1"}
_HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": _CLIENT}
# Revision 2026-07-28 has no handshake. Each request carries this instead.
_STATELESS_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": _CLIENT,
}
_LONGEST_NAME = 64  # of a function, in the model APIs


class McpServer:
    """A running MCP server, and the tools that it offers.

    Its stderr is the worker's, whose end is shown with a crash or a timeout. It ends with the trial.
    """

    def __init__(self, command: list[str], layout: CheckoutLayout) -> None:
        self.name = " ".join(command)
        self._ids = itertools.count(1)
        pipes: McpObject = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process: Any = subprocess.Popen(in_checkout(command, layout, "builtin"), **pipes)
        self._in_each_request: McpObject = {}
        about = self._connect()
        self.instructions: str = about.get("instructions") or ""
        self._own_names: dict[str, str] = {}  # by the name that the model sees
        self.tools: list[McpObject] = []
        for tool in self._list_tools() if "tools" in about.get("capabilities", {}) else []:
            name = _function_name(tool["name"])
            if name in self._own_names:
                both = f"`{self._own_names[name]}` and `{tool['name']}`"
                raise AgentFailed(f"the MCP tools {both} would both be `{name}` to the model. Rename one.")
            self._own_names[name] = tool["name"]
            self.tools.append(_as_function(name, tool))

    def _connect(self) -> McpObject:
        """What the server says about itself.

        The handshake comes first, because an older server may never answer a method that it does not know.
        """
        hello = self._ask("initialize", _HELLO)
        if "error" not in hello:
            self._send({"method": "notifications/initialized"})
            return dict(hello["result"])
        self._in_each_request = {"_meta": _STATELESS_META}
        found = self._ask("server/discover", {})
        if "error" in found:
            refusals = f"initialize ({hello['error'].get('message')}) and server/discover"
            raise AgentFailed(f"the MCP server `{self.name}` refused {refusals} ({found['error'].get('message')})")
        return dict(found["result"])

    def _list_tools(self) -> list[McpObject]:
        """The tools of all pages.

        An empty cursor is a cursor like any other, but some servers mean by it that the list is over. They then refuse
        it, or start again.
        """
        page = self._result("tools/list", {})
        tools: dict[str, McpObject] = {}
        followed: list[str] = []
        while True:
            known = len(tools)
            tools.update((tool["name"], tool) for tool in page["tools"])
            cursor = page.get("nextCursor")
            is_stuck = cursor in followed and len(tools) == known
            if cursor is None or (is_stuck and "" in followed):
                return list(tools.values())
            if is_stuck:
                fix = "Leave out `nextCursor` on the last page."
                raise AgentFailed(f"the MCP server `{self.name}` repeats the cursor `{cursor}` in tools/list. {fix}")
            followed.append(cursor)
            if cursor == "":
                page = self._ask("tools/list", {"cursor": cursor}).get("result", {"tools": []})
            else:
                page = self._result("tools/list", {"cursor": cursor})

    def call(self, name: str, arguments: str) -> str:
        """The text of a tool message. A failure starts with `Error`, which is how a trace tells it."""
        try:
            params = {"name": self._own_names[name], "arguments": json.loads(arguments)}
        except ValueError:
            return "Error: the arguments are not JSON."
        while True:
            reply = self._ask("tools/call", params)
            if "error" in reply:
                return f"Error: {reply['error'].get('message')}"
            result = reply["result"]
            if result.get("resultType") != "input_required":
                break
            if result.get("inputRequests") or result.get("requestState") is None:
                return "Error: the tool asks for input from the client, and agenteval uses only tools."
            params["requestState"] = result["requestState"]  # the server wants to be asked again, with this
        text = "\n".join(map(_as_text, result.get("content") or [])) or json.dumps(result.get("structuredContent"))
        return f"Error: {text}" if result.get("isError") else text

    def _result(self, method: str, params: McpObject) -> McpObject:
        reply = self._ask(method, params)
        if "error" in reply:
            raise AgentFailed(f"the MCP server `{self.name}` refused {method}: {reply['error'].get('message')}")
        return dict(reply["result"])

    def _ask(self, method: str, params: McpObject) -> McpObject:
        number = next(self._ids)
        self._send({"id": number, "method": method, "params": {**params, **self._in_each_request}})
        for line in self._process.stdout:
            with contextlib.suppress(ValueError, AttributeError):  # a stray print, which clients pass over
                message: McpObject = json.loads(line)
                if message.get("method") is None and message.get("id") == number:
                    return message
                if "method" in message and "id" in message:
                    refusal = {"error": {"code": -32601, "message": "agenteval uses only tools"}}
                    self._send({"id": message["id"], **({"result": {}} if message["method"] == "ping" else refusal)})
        raise AgentFailed(f"the MCP server `{self.name}` exited with code {self._process.wait()} during {method}")

    def _send(self, message: McpObject) -> None:
        with contextlib.suppress(BrokenPipeError):  # the end of its output will say so
            self._process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self._process.stdin.flush()


def _function_name(name: str) -> str:
    """MCP allows dots and long names, which the model APIs refuse."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:_LONGEST_NAME]


def _as_function(name: str, tool: McpObject) -> McpObject:
    about = {"name": name, "description": tool.get("description") or "", "parameters": tool["inputSchema"]}
    return {"type": "function", "function": about}


def _as_text(part: McpObject) -> str:
    return str(part.get("resource", part).get("text", part.get("uri", f"({part.get('type')})")))
