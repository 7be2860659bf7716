"""How an agent in a Python worker calls the task's tools."""

from __future__ import annotations

import asyncio
import http.client
import json
from typing import Any
from urllib.parse import quote, urlsplit


class Toolbox:
    """The `tools` argument of a Python agent.

    A Python agent declares the parameter `tools`. It offers `tools.schemas` to the model, and runs a call with
    `tools.call(name, arguments)` or `await tools.acall(…)`, which return the text for a tool message. Any other program
    can `GET` the schemas from `AGENTEVAL_TOOLS_URL`, and `POST` a call's arguments to that address and `/NAME`.
    """

    def __init__(self, url: str, schemas: list[dict[str, Any]]) -> None:
        self.url = url
        self.schemas = schemas  # for Chat Completions' `tools=`

    def call(self, name: str, arguments: dict[str, Any] | str | None = None) -> str:
        """Run a tool with a dict, or with the JSON that the model wrote. Returns the text of a tool message."""
        text = self._post(name, arguments)
        result = json.loads(text)
        return result if isinstance(result, str) else text

    async def acall(self, name: str, arguments: dict[str, Any] | str | None = None) -> str:
        return await asyncio.to_thread(self.call, name, arguments)

    def result(self, name: str, arguments: dict[str, Any] | str | None = None) -> Any:
        """As `call`, but it returns data."""
        return json.loads(self._post(name, arguments))

    def _post(self, name: str, arguments: dict[str, Any] | str | None) -> str:
        body = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
        address = urlsplit(self.url)
        connection = http.client.HTTPConnection(address.netloc)
        try:
            connection.request("POST", f"{address.path}/{quote(name, safe='')}", body.encode(errors="replace"))
            return connection.getresponse().read().decode()
        finally:
            connection.close()
