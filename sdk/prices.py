"""What a model call costs: the list prices bundled with genai-prices, and the user's own."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from tracegrade.errors import UsageError

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_DAY_SECONDS = 86_400
_MILLION = 1_000_000
_SNAPSHOT_DATE = re.compile(r"[-@]20\d\d-?\d\d-?\d\d$")
#: These serve open models on the user's own machines, where no list price applies.
_SELF_HOSTED = re.compile(r"ollama|vllm|llama.?cpp|lm.?studio", re.IGNORECASE)
_SIZE_TAG = re.compile(r":(latest|[0-9.x]+b)\b")  # Ollama's, as in deepseek-r1:8b
#: Often only the client that was used, such as OpenAI's for Gemini.
_PROTOCOLS = {"openai", "anthropic"}


@dataclass(frozen=True)
class Price:
    """The user's price for a model name or a `*` pattern, in dollars a million tokens."""

    model: str
    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None

    def __post_init__(self) -> None:
        if not self.model.strip():
            raise UsageError("A price needs a model name.")
        for amount in (self.input, self.output, self.cached_input, self.cache_write):
            if amount is not None and not 0 <= amount < math.inf:
                raise UsageError(f"A price must be a number from 0 up, not {amount}.")


@dataclass(frozen=True)
class Rate:
    """Dollars a million tokens, and the calls that they apply to. A model's last match wins."""

    input: float
    output: float
    cached_input: float
    cache_write: float
    request: float = 0.0  # dollars a call
    min_input_tokens: int = 0
    since: float = -math.inf  # seconds since 1970
    daily_start: int = 0  # seconds after midnight UTC
    daily_seconds: int = _DAY_SECONDS
    is_own: bool = False

    # Both methods take numbers or NumPy arrays: the SQL views price whole columns with them.

    def applies(self, input_tokens: Any, at: Any) -> Any:
        return (
            (input_tokens >= self.min_input_tokens)
            & (at >= self.since)
            & ((at - self.daily_start) % _DAY_SECONDS < self.daily_seconds)
        )

    def cost(self, input_tokens: Any, output_tokens: Any, cached: Any, written: Any) -> Any:
        fresh = input_tokens - cached - written
        per_million = (
            fresh * (fresh > 0) * self.input
            + cached * self.cached_input
            + written * self.cache_write
            + output_tokens * self.output
        )
        return per_million / _MILLION + self.request


class Prices:
    """Looks up rates. Never uses the network."""

    def __init__(self, overrides: Iterable[Price] = ()) -> None:
        # An exact name beats a pattern, and a longer pattern a shorter one.
        self.overrides = sorted(overrides, key=lambda own: ("*" in own.model, -len(own.model)))
        self._rates: dict[tuple[str, str | None], list[Rate]] = {}

    def cost(
        self,
        model: str,
        input_tokens: int,
        output_tokens: int,
        *,
        cached_input_tokens: int = 0,
        cache_write_tokens: int = 0,
        provider: str | None = None,
        at: datetime | None = None,
    ) -> float | None:
        """Dollars for one call, or None for an unknown model. Input includes cached tokens."""
        rate = self.rate(model, provider, input_tokens, (at or datetime.now(UTC)).timestamp())
        if rate is None:
            return None
        return rate.cost(input_tokens, output_tokens, cached_input_tokens, cache_write_tokens)

    def rate(self, model: str, provider: str | None, input_tokens: int, at: float) -> Rate | None:
        latest_first = reversed(self.rates(model, provider))
        return next((rate for rate in latest_first if rate.applies(input_tokens, at)), None)

    def rates(self, model: str, provider: str | None = None) -> list[Rate]:
        """Every rate of a model, by date, time of day and prompt size; none if it is unknown."""
        if (model, provider) not in self._rates:
            self._rates[model, provider] = self._find_rates(model.strip().lower(), provider)
        return self._rates[model, provider]

    def _find_rates(self, model: str, provider: str | None) -> list[Rate]:
        undated = _SNAPSHOT_DATE.sub("", model)
        # A price for gpt-4o also covers gpt-4o-2024-08-06 and openai/gpt-4o.
        names = [model, model.rpartition("/")[2], undated, undated.rpartition("/")[2]]
        for own in self.overrides:
            pattern = own.model.lower().replace("[", "[[]")
            if any(fnmatchcase(name, pattern) for name in names):
                return [
                    _rate(own.input, own.output, own.cached_input, own.cache_write, is_own=True)
                ]
        # A snapshot that is newer than the list costs what its model does.
        listed = _listed_model(model, provider) or _listed_model(undated, provider)
        return list(_listed_rates(listed)) if listed else []


def _rate(
    input: float, output: float, cached: float | None, written: float | None, **conditions: Any
) -> Rate:
    return Rate(
        input,
        output,
        input if cached is None else cached,
        input if written is None else written,
        **conditions,
    )


def _listed_model(model: str, provider: str | None) -> "ModelInfo | None":
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    prefix, _, bare = model.rpartition("/")
    if _SELF_HOSTED.search(f"{provider} {prefix}") or _SIZE_TAG.search(model):
        return None
    listing = get_snapshot()
    named = (find_provider_by_id(listing.providers, name) for name in (provider or "", prefix))
    hosts: list[str | None] = [host.id for host in named if host]
    # Otherwise the model's name decides. Another host's price would be a wrong guess.
    if set(hosts) <= _PROTOCOLS:
        hosts += [None, "openai"]
    for host in hosts:
        for name in (model, bare):
            with suppress(LookupError):
                return listing.find_provider_model(name, None, host, None)[1]
    return None


def _listed_rates(listed: "ModelInfo") -> Iterator[Rate]:
    from genai_prices.types import ConditionalPrice, StartDateConstraint, TimeOfDateConstraint

    periods = listed.prices
    if not isinstance(periods, list):
        periods = [ConditionalPrice(prices=periods)]
    for number, period in enumerate(periods):
        conditions: dict[str, Any] = {}
        # The first period is the fallback, whatever its condition.
        if number and isinstance(period.constraint, StartDateConstraint):
            conditions["since"] = _seconds(period.constraint.start_date, time())
        elif number and isinstance(period.constraint, TimeOfDateConstraint):
            start = int(_seconds(date(1970, 1, 1), period.constraint.start_time))
            end = int(_seconds(date(1970, 1, 1), period.constraint.end_time))
            conditions["daily_start"] = start % _DAY_SECONDS
            conditions["daily_seconds"] = (end - start) % _DAY_SECONDS
        amounts = {key: value for key, value in vars(period.prices).items() if value is not None}
        # A model that is billed by the hour or the page has no price in tokens; a free one has 0.
        if not amounts or amounts.keys() & {"input_mtok", "output_mtok"}:
            yield from _tiers(amounts, conditions)


def _tiers(amounts: dict[str, Any], conditions: dict[str, Any]) -> Iterator[Rate]:
    def amount(key: str, input_tokens: int) -> float | None:
        price = amounts.get(key)
        if price is not None and hasattr(price, "tiers"):
            passed = [tier.price for tier in price.tiers if input_tokens > tier.start]
            price = passed[-1] if passed else price.base
        return None if price is None else float(price)

    steps = {tier.start + 1 for price in amounts.values() for tier in getattr(price, "tiers", ())}
    for tokens in sorted({0, *steps}):
        yield _rate(
            amount("input_mtok", tokens) or 0.0,
            amount("output_mtok", tokens) or 0.0,
            amount("cache_read_mtok", tokens),
            amount("cache_write_mtok", tokens),
            request=(amount("requests_kcount", tokens) or 0.0) / 1000,
            min_input_tokens=tokens,
            **conditions,
        )


def _seconds(day: date, clock: time) -> float:
    return datetime.combine(day, clock, clock.tzinfo or UTC).timestamp()
