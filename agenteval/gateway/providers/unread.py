"""What agenteval recognises but cannot read: some model APIs, and replies that failed part of the way."""

import re
from typing import Any

from agenteval.core.jsondata import decode_object, decode_or_keep
from agenteval.gateway.providers.base import ApiFormat, BadReply, Body, ModelReply, events_in, failure

# How a tool call starts in each format. A model's own text cannot match, since its quotes are escaped.
_TOOL_CALL = re.compile(
    rb'"type": ?"(\w+_call|(server_|mcp_)?tool_use|program)"|"tool_calls": ?\[\s*\{'
    rb'|"(functionCall|toolCall|executableCode|toolUse)": ?\{'
)


def unread_in_failed(content: bytes) -> list[str]:
    """For the `unread_parts` of a reply that ended in an error. A tool that it called before then may have run."""
    return ["a reply that failed after it called a tool"] if _TOOL_CALL.search(content) else []


class Unread(ApiFormat):
    """A format whose calls are sent as they are, and cached. Their tool calls and tokens are not seen."""

    def __init__(self, name: str, *, converses: bool = True) -> None:
        self.unread_format = name
        self.converses = converses

    def prompt(self, body: Body) -> Any:
        return body

    def read(self, content: bytes, streamed: bool) -> ModelReply:
        """An error inside a 200 must not be cached, so the usual shapes of one are looked for."""
        if not content or b"\x0f:exception-type\x07" in content:  # a header of Amazon's binary event stream
            raise BadReply(f"the reply is empty, or ends in an error: {content[-200:].decode(errors='replace')}")
        if streamed and (events := list(events_in(content))):
            return ModelReply({"events": events})
        for part in filter(None, map(decode_object, [content, content.strip().rpartition(b"\n")[2]])):
            if part.get("error"):
                raise failure(part["error"])
        return ModelReply(decode_or_keep(content.decode(errors="replace")))

    def parse(self, raw: Body) -> ModelReply:
        return ModelReply(raw)
