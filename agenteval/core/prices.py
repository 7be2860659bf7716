"""A model call is priced by the config's `price`, or else offline by the package genai-prices. Upgrade it for new
models.

Prompt caching, service tiers and the searches of Anthropic, Google and OpenAI have their own rates. Other fees and free
allowances are left out. A call is priced as the model that its reply names. So an Azure deployment has a cost, but
`run.max_cost`, which is checked before the call, needs a `price` for it. At an unknown address, such as a proxy, only
the closed models of OpenAI, Anthropic, Google and xAI are priced. Any other cost is shown as unknown.
"""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from agenteval.core.jsondata import to_text
from agenteval.core.trace.steps import Charge

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

# At a host that the price list does not know, an open model may be self-hosted and free. These models cannot be
# self-hosted, so their vendor's price applies at any host.
_PROPRIETARY = re.compile(r"gpt-\d|o\d|claude-|gemini-|grok-|text-embedding-")
_LOCAL = re.compile(r"(localhost|127\.[\d.]+|\[::1\])(:\d+)?|")
_NOW = datetime.now(UTC)  # one time for both sides, since some providers are cheaper at night
# genai-prices' names for the counts of `Tokens`, in their order.
_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "output_reasoning_tokens")


class Tokens(NamedTuple):
    """The token counts of a model call, and the charges that they sum up."""

    input: int  # includes `cached` and `cache_write`
    output: int  # includes `reasoning`
    cached: int = 0  # read from the provider's prompt cache
    cache_write: int = 0  # written to the provider's prompt cache
    reasoning: int = 0  # also 0 if the provider does not count them separately
    charges: tuple[Charge, ...] = ()  # empty where only the counts are known, as in an estimate

    @classmethod
    def of(cls, *charges: Charge) -> "Tokens":
        input, output, cached, cache_write, reasoning = (
            int(sum(charge["usage"].get(name, 0) for charge in charges)) for name in _COUNTS
        )
        return cls(input, output, cached, cache_write, reasoning, charges)


Rates = Callable[[Tokens], float]  # gives the cost in dollars


def free(tokens: Tokens) -> float:
    return 0


def listed_rates(host: str, model: str) -> Rates | None:
    """The listed price of a model at this host, as a function of the tokens. It is None if no price is known.

    A charge that names another listed model is priced as that one, since that is the model that answered.
    """
    if _listing(host, model) is None:
        return None

    def rates(tokens: Tokens) -> float:
        charges = tokens.charges or (Charge(model=model, usage=_plain_usage(tokens), tier={}),)
        return sum(_price(host, model, to_text(charge)) for charge in charges)

    return rates


def rates_of_reply(host: str, tokens: Tokens | None) -> Rates | None:
    """The listed price of the model that a reply names. It serves where the request named an alias or a deployment."""
    return listed_rates(host, tokens.charges[0]["model"]) if tokens and tokens.charges else None


def load_price_list() -> None:
    """Loads the list ahead of the first model call, which would otherwise wait for it."""
    from genai_prices.data_snapshot import get_snapshot

    get_snapshot()


@cache
def _listing(host: str, model: str) -> "PriceCalculation | None":
    model = model.removeprefix("models/")  # Gemini's long form of a name
    is_proprietary = _PROPRIETARY.match(model)
    if not model or (_LOCAL.fullmatch(host) and not is_proprietary):
        return None
    import genai_prices  # it is slow to import, so it waits until a price is needed

    def find(**provider: Any) -> "PriceCalculation | None":
        try:
            return genai_prices.calc_price(genai_prices.Usage(), model, genai_request_timestamp=_NOW, **provider)
        except LookupError:
            return None

    vendor = "openai" if model.startswith("text-embedding-") else None  # the list cannot tell that by the name
    return find(provider_api_url=f"https://{host}/") or (find(provider_id=vendor) if is_proprietary else None)


@lru_cache(maxsize=1024)  # it is slow, and one call is priced for the budget, for its trial and for the checks
def _price(host: str, asked: str, charge_json: str) -> float:
    import genai_prices

    charge: Charge = json.loads(charge_json)
    listing = _listing(host, charge["model"]) or _listing(host, asked)
    assert listing

    def total(usage: dict[str, float]) -> float:
        price = listing.model.calc_price(
            genai_prices.Usage(**usage), listing.provider, genai_request_timestamp=_NOW, price_context=charge["tier"]
        )
        return float(price.total_price)

    try:
        return total(charge["usage"])
    except ValueError:  # the finer counts contradict each other, or do not say how they overlap
        fees = {name: number for name, number in charge["usage"].items() if not name.endswith("_tokens")}
        return total(_plain_usage(Tokens.of(charge)) | fees)


def _plain_usage(tokens: Tokens) -> dict[str, float]:
    """The four main counts, in a form that can always be priced."""
    return {
        "input_tokens": max(tokens.input, tokens.cached + tokens.cache_write),
        "output_tokens": tokens.output,
        "cache_read_tokens": tokens.cached,
        "cache_write_tokens": tokens.cache_write,
    }
