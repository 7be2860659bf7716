"""The requests that poll, resume or cancel a reply by its id."""

from agenteval.gateway.providers.base import ApiFormat, Body, ModelReply


class Fetch(ApiFormat):
    """A request for a reply that an earlier model call started. It is no model call itself, and costs nothing."""

    converses = False
    billed = False

    def __init__(self, wire: ApiFormat) -> None:
        self._wire = wire

    def assemble(self, content: bytes) -> Body:
        return self._wire.assemble(content)

    def parse(self, raw: Body) -> ModelReply:
        return self._wire.parse(raw)
