"""Follows the replies that a provider holds under an id, which the agent may poll, resume or cancel later.

The agent's own polling runs as it does alone. Each poll is cached, so a replay shows it the same states in turn.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import unquote

from agenteval.gateway.providers.base import ApiFormat
from agenteval.gateway.requests import ModelRequest
from agenteval.gateway.upstream import UpstreamResponse

_BY_ID = {
    "GET": re.compile(r"(?:^|/)(?:responses|interactions)/([^/]+)$"),
    "POST": re.compile(r"(?:^|/)(?:responses|interactions)/([^/]+)/cancel$"),
}


@dataclass
class StartedReply:
    """A reply that a model call of this attempt started."""

    wire: ApiFormat
    request: ModelRequest
    position: int  # of that call among the attempt's requests
    # Puts the finished reply in the trace. It is None once that is done, or where the call itself brings the reply.
    record: Callable[[UpstreamResponse], None] | None = None


class StartedReplies(dict[str, StartedReply]):
    """An attempt's started replies, by their ids."""

    def fetched_by(self, method: str, path: str) -> StartedReply | None:
        """The reply that this request polls, resumes or cancels, if it does."""
        found = _BY_ID[method].search(path.partition("?")[0]) if method in _BY_ID else None
        return self.get(unquote(found[1])) if found else None
