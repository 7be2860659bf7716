"""Each provider's endpoint that counts a prompt's tokens: cached like any call, and free."""

from agenteval.wire.base import Body, Reply, Wire


class TokenCount(Wire):
    converses = False
    billed = False

    def parse(self, raw: Body) -> Reply:
        return Reply(raw)
