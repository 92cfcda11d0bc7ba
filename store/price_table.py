"""The user's own prices. They live in the store, so that every reader of it sees the same costs."""

from dataclasses import asdict

import pyarrow as pa
import pyarrow.compute as pc

from tracegrade.errors import UnknownNameError
from tracegrade.prices import Price, Prices
from tracegrade.store import Store, TableSpec

PRICES = TableSpec(
    "prices",
    pa.schema(
        [
            ("model", pa.string()),  # lower case; a name or a `*` pattern
            ("input", pa.float64()),  # dollars a million tokens, as are the others
            ("output", pa.float64()),
            ("cached_input", pa.float64()),
            ("cache_write", pa.float64()),
        ]
    ),
    key=("model",),
)


def load_prices(store: Store) -> Prices:
    """The list prices, with this store's own before them."""
    return Prices(Price(**row) for row in store.table(PRICES).scan().to_pylist())


def set_price(store: Store, price: Price) -> None:
    """Use this price for every call of the model, past ones included."""
    store.table(PRICES).upsert([asdict(price) | {"model": price.model.strip().lower()}])


def unset_price(store: Store, model: str) -> None:
    """Go back to the list price, if there is one."""
    if not store.table(PRICES).delete(pc.field("model") == model.strip().lower()):
        raise UnknownNameError("price", model, (own.model for own in load_prices(store).overrides))
