"""What requests cost. docs/cost.md gives the method."""

from dataclasses import dataclass

from vivid_exp.config.settings import ModelSettings
from vivid_exp.core.requests import FIRST_TOKEN_ROOM, FREE, Price, Reply, Request

_BYTES_PER_TOKEN = 4
# These are numbers of tokens.
_PER_MESSAGE = 8
_PER_IMAGE = 1_000
_MOST_PER_IMAGE = 50_000  # gpt-4o-mini counts up to 48,169 tokens for one image.
_UNLIMITED_REPLY = 128_000
TIER_FACTORS = {"priority": 2.0, "flex": 0.5}  # A service tier multiplies the standard price by about this much.


def find_price(model: ModelSettings, price_list: str | None) -> Price | None:
    if model.price_in is not None and model.price_out is not None:
        cached = model.price_in if model.price_cached is None else model.price_cached
        written = model.price_in if model.price_cache_write is None else model.price_cache_write
        return Price(model.price_in, model.price_out, cached, written)
    if not price_list:  # Another host may charge any price for a model with a known name.
        return None
    import genai_prices

    def per_million(**tokens: int) -> float:
        found = genai_prices.calc_price(genai_prices.Usage(**tokens), str(model.name), provider_id=price_list)
        return float(found.total_price * 1000)

    try:  # Rates are looked up for a thousand tokens, which is below any price tier for long prompts.
        price_in = per_million(input_tokens=1000)
        price_out = per_million(output_tokens=1000)
        if not (price_in and price_out):
            return None
        cached = per_million(input_tokens=1000, cache_read_tokens=1000)
        written = per_million(input_tokens=1000, cache_write_tokens=1000)
    except LookupError:
        return None
    return Price(price_in, price_out, cached, written)


def cost_of(reply: Reply, price: Price | None) -> float | None:
    if reply.usd is not None:
        return reply.usd
    if price == FREE:
        return 0.0
    if not price or reply.input_tokens is None or reply.output_tokens is None:
        return None
    cached, written = reply.cached_tokens or 0, reply.cache_write_tokens or 0
    factor = 1.0 if reply.batched else TIER_FACTORS.get(reply.service_tier or "", 1.0)
    return factor * price.of(reply.input_tokens, reply.output_tokens, reply.batched, cached, written)


def likely_input_tokens(request: Request) -> int:
    size, images = _bytes_and_images(request)
    return size // _BYTES_PER_TOKEN + _PER_MESSAGE * len(request.messages) + _PER_IMAGE * images


def most_output_tokens(request: Request) -> int:
    if request.reads_first_token:
        return FIRST_TOKEN_ROOM
    if request.continuation is not None:
        return 1
    return request.max_tokens or _UNLIMITED_REPLY


def highest_cost(request: Request, price: Price, batched: bool) -> float:
    """An upper bound on the request's cost, since no token is shorter than a byte."""
    size, images = _bytes_and_images(request)
    most_input = size + 4 * _PER_MESSAGE * len(request.messages) + _MOST_PER_IMAGE * images
    written = most_input if price.cache_write > price.input else 0
    return price.of(most_input, most_output_tokens(request), batched, written=written)


def _bytes_and_images(request: Request) -> tuple[int, int]:
    text = request.text + (request.continuation or "")
    return len(text.encode(errors="replace")), sum(len(message.images) for message in request.messages)


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if amount >= 0.1 or not amount:
        return f"${amount:,.2f}"
    if amount >= 0.0001:
        return f"${amount:.4f}"
    return "under $0.0001"


@dataclass
class Usage:
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0  # These are counted among the input tokens too.
    requests_without_token_counts: int = 0
    usd: float | None = 0.0  # The cost is None once any part of it is unknown.
    lost_requests: int = 0  # These gave no reply, but may be billed. `usd` has them at their highest cost.

    def __add__(self, other: "Usage") -> "Usage":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Usage(*(None if None in pair else sum(pair) for pair in pairs))  # type: ignore[arg-type]

    def add(self, reply: Reply, price: Price | None) -> None:
        self._add_cost(cost_of(reply, price))
        self.cached_tokens += reply.cached_tokens or 0
        self.requests += 1
        self.input_tokens += reply.input_tokens or 0
        self.output_tokens += reply.output_tokens or 0
        self.requests_without_token_counts += reply.output_tokens is None

    def add_lost(self, highest_cost: float | None) -> None:
        self._add_cost(highest_cost)
        self.lost_requests += 1

    def _add_cost(self, cost: float | None) -> None:
        self.usd = None if cost is None or self.usd is None else self.usd + cost
