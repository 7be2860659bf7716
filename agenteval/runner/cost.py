"""What the model calls of a trace cost."""

from agenteval.core.prices import Tokens, rates_of_reply
from agenteval.core.trace.records import Trace
from agenteval.suite.config.models import Model


def cost_of(trace: Trace, entry: Model | None) -> float | None:
    """The cost in dollars, or None if there is no price or the model calls do not account for all tokens."""
    answered = [call for call in trace.model_calls if call.status != "rejected"]
    if entry is None or not answered:
        return 0 if entry and entry.price and trace.tokens == 0 else None
    total = 0.0
    for call in answered:
        if call.input_tokens is None:
            return None
        tokens = Tokens(call.input_tokens, call.output_tokens or 0, call.cached_tokens, call.cache_write_tokens)
        tokens = tokens._replace(charges=tuple(call.charges or ()))
        rates = entry.for_model(call.requested_model).rates(call.host, call.model) or rates_of_reply(call.host, tokens)
        if rates is None:
            return None
        total += rates(tokens)
    return total
