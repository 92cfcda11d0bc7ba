"""The prices that a store's costs rest on."""

import os
import time
from dataclasses import dataclass
from typing import Literal

from tracegrade.store.price_table import load_prices
from tracegrade.store.sql.connection import connect
from tracegrade.store.store import Store


@dataclass(frozen=True)
class ListedPrice:
    """Dollars a million tokens: now, and for a short prompt."""

    model: str
    provider: str | None
    source: Literal["yours", "genai-prices", "unknown"]
    input: float | None = None
    output: float | None = None
    cached_input: float | None = None
    cache_write: float | None = None


def list_prices(store: Store | str | os.PathLike[str] | None = None) -> list[ListedPrice]:
    """The user's own prices, then those of the other models that were called."""
    store = Store.open(store)
    prices = load_prices(store)
    own_names = [own.model for own in prices.overrides]
    with connect(store) as connection:
        called = connection.execute(
            "SELECT DISTINCT model, provider FROM internal.calls "
            "WHERE model IS NOT NULL ORDER BY ALL"
        ).fetchall()
    listed = []
    for model, provider in [
        *((name, None) for name in sorted(own_names)),
        *(pair for pair in called if pair[0].lower() not in own_names),
    ]:
        if rate := prices.rate(model, provider, 0, time.time()):
            amounts = rate.input, rate.output, rate.cached_input, rate.cache_write
            source: Literal["yours", "genai-prices"] = "yours" if rate.is_own else "genai-prices"
            listed.append(ListedPrice(model, provider, source, *amounts))
        else:
            listed.append(ListedPrice(model, provider, "unknown"))
    return listed
