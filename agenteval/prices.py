"""What a model call costs: by the config's `price`, or else by the list in genai-prices."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

# At an address that the list does not know, an open model may be one's own, and free. These can only be bought.
_SOLD_ONLY = re.compile(r"gpt-\d|o\d|claude-|gemini-|grok-|text-embedding-")
_LOCAL = re.compile(r"(localhost|127\.[\d.]+|\[::1\])(:\d+)?|")
_NOW = datetime.now(UTC)  # one time for both sides, since some providers are cheaper at night


class Tokens(NamedTuple):
    input: int  # with the cached ones, and those written to the cache
    output: int  # with those of reasoning
    cached: int = 0
    cache_write: int = 0


Rates = Callable[[Tokens], float]  # dollars


def free(tokens: Tokens) -> float:
    return 0


@cache
def listed_rates(host: str, model: str) -> Rates | None:
    is_local, is_sold = _LOCAL.fullmatch(host), _SOLD_ONLY.match(model)
    if is_local and not is_sold:
        return None
    import genai_prices

    def find(url: str | None) -> Rates | None:
        try:
            found = genai_prices.calc_price(
                genai_prices.Usage(), model, provider_api_url=url, genai_request_timestamp=_NOW
            )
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

    return find(f"https://{host}/") or (find(None) if is_sold else None)
