"""What a model call costs: by the config's `price`, or else by the list in genai-prices."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

# At a host that the price list does not know, an open model may be self-hosted and free. These models cannot be
# self-hosted, so their vendor's price applies at any host.
_PROPRIETARY = re.compile(r"gpt-\d|o\d|claude-|gemini-|grok-|text-embedding-")
_LOCAL = re.compile(r"(localhost|127\.[\d.]+|\[::1\])(:\d+)?|")
_NOW = datetime.now(UTC)  # one time for both sides, since some providers are cheaper at night


class Tokens(NamedTuple):
    """The token counts of a model call, by how they are priced."""

    input: int  # includes `cached` and `cache_write`
    output: int  # includes reasoning tokens
    cached: int = 0
    cache_write: int = 0


Rates = Callable[[Tokens], float]  # gives the cost in dollars


def free(tokens: Tokens) -> float:
    return 0


@cache
def listed_rates(host: str, model: str) -> Rates | None:
    """The listed price of a model at this host, as a function of the tokens. It is None if no price is known."""
    is_local, is_proprietary = _LOCAL.fullmatch(host), _PROPRIETARY.match(model)
    if is_local and not is_proprietary:
        return None
    import genai_prices

    def find(**provider: Any) -> Rates | None:
        try:
            found = genai_prices.calc_price(genai_prices.Usage(), model, genai_request_timestamp=_NOW, **provider)
        except LookupError:
            return None

        def rates(tokens: Tokens) -> float:
            usage = genai_prices.Usage(
                input_tokens=max(tokens.input, tokens.cached + tokens.cache_write),
                output_tokens=tokens.output,
                cache_read_tokens=tokens.cached,
                cache_write_tokens=tokens.cache_write,
            )
            return float(found.model_price.calc_price(usage)["total_price"])

        return rates

    vendor = "openai" if model.startswith("text-embedding-") else None  # the list cannot tell that by the name
    return find(provider_api_url=f"https://{host}/") or (find(provider_id=vendor) if is_proprietary else None)
