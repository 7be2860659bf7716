"""OpenAI Embeddings: cached like any call, but never the model's answer."""

from agenteval.wire.base import BadReply, Body, Reply, Wire, count


class Embeddings(Wire):
    converses = False

    def parse(self, raw: Body) -> Reply:
        if not all(row["embedding"] for row in raw["data"]):
            raise BadReply("the reply holds an empty embedding")
        return Reply(None, input_tokens=count((raw.get("usage") or {}).get("prompt_tokens")))
