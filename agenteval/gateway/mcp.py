"""The task's tools as an MCP server: streamable HTTP, with no sessions and with every reply as plain JSON.

For an MCP client, `AGENTEVAL_MCP_URL` serves the same tools over streamable HTTP, with their state and faults. A call
is in the trace under the tool's own name, whatever prefix the client gives it. Each task has its own tools, so list
them during a turn, and not while the agent starts.
"""

from agenteval.core.jsondata import Json, as_text, encode
from agenteval.core.trace.records import reports_failure
from agenteval.gateway.attempt import Attempt

# Tools work the same way in all revisions of the protocol. The older ones begin with `initialize`. The newer one has no
# handshake: each request names its revision in `_meta`.
_HANDSHAKE_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_STATELESS_VERSION = "2026-07-28"
_VERSIONS = (_STATELESS_VERSION, *_HANDSHAKE_VERSIONS)
_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_SERVER = {"name": "agenteval", "version": "1"}
_INVALID_REQUEST, _NO_SUCH_METHOD, _UNSUPPORTED_VERSION = -32600, -32601, -32022


async def answer(message: Json | None, attempt: Attempt | None) -> tuple[int, Json | None]:
    """The HTTP status and the reply to a JSON-RPC message. The reply is None if the message wants none.

    A client may connect before its trial has begun, but gets no tools until then.
    """
    if message is not None and not {"id", "method"} <= message.keys():
        return 202, None
    params = (message or {}).get("params") or {}
    if message is None or not isinstance(params, dict):
        return 200, {"jsonrpc": "2.0", "id": None} | _error(_INVALID_REQUEST, "send one JSON-RPC request as an object")
    method, meta, reply = message["method"], params.get("_meta"), {"jsonrpc": "2.0", "id": message["id"]}
    version = meta.get(_VERSION_KEY) if isinstance(meta, dict) else None
    if method == "initialize" or version is None or version in _HANDSHAKE_VERSIONS:
        return 200, reply | await _outcome(method, params, attempt)
    outcome = await _stateless_outcome(version, method, params, attempt)
    if "error" in outcome:
        return 404 if outcome["error"]["code"] == _NO_SUCH_METHOD else 400, reply | outcome
    return 200, reply | outcome


async def _stateless_outcome(version: object, method: str, params: Json, attempt: Attempt | None) -> Json:
    if version != _STATELESS_VERSION:
        versions = {"supported": _VERSIONS, "requested": version}
        return _error(_UNSUPPORTED_VERSION, "agenteval does not speak this revision of MCP", data=versions)
    if method == "server/discover":
        outcome: Json = {"result": {"supportedVersions": _VERSIONS, "capabilities": {"tools": {}}}}
    else:
        outcome = await _outcome(method, params, attempt)
    if "result" in outcome:
        outcome["result"] |= {"resultType": "complete", "_meta": {"io.modelcontextprotocol/serverInfo": _SERVER}}
        if method in ("server/discover", "tools/list"):  # the next task has other tools, so no client may keep these
            outcome["result"] |= {"ttlMs": 0, "cacheScope": "private"}
    return outcome


async def _outcome(method: str, params: Json, attempt: Attempt | None) -> Json:
    if method == "initialize":
        asked = params.get("protocolVersion")
        version = asked if asked in _HANDSHAKE_VERSIONS else _HANDSHAKE_VERSIONS[0]
        return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": _SERVER}}
    if method == "ping":
        return {"result": {}}
    if method not in ("tools/list", "tools/call"):
        return _error(_NO_SUCH_METHOD, "agenteval serves only tools")
    if attempt is None or attempt.call_tool is None:
        return _error(_INVALID_REQUEST, "agenteval: each task has its own tools, so ask for them in a turn")
    if method == "tools/list":
        attempt.listed_tools = True
        functions = (schema["function"] for schema in attempt.tool_schemas)
        return {"result": {"tools": [_tool(**function) for function in functions]}}
    result = await attempt.serve_tool(str(params.get("name")), encode(params.get("arguments") or {}))
    return {"result": {"content": [{"type": "text", "text": as_text(result)}], "isError": reports_failure(result)}}


def _tool(name: str, description: str, parameters: Json) -> Json:
    return {"name": name, "description": description, "inputSchema": {"type": "object"} | parameters}


def _error(code: int, message: str, **more: Json) -> Json:
    return {"error": {"code": code, "message": message, **more}}
