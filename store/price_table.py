"""The user's own prices. They live in the store, so that every reader of it sees the same costs."""

import os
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
    table = store.table(PRICES)
    rows = table.scan().to_pylist() if table.snapshot().files else []
    return Prices(Price(**row) for row in rows)


def set_price(store: Store | str | os.PathLike[str] | None, price: Price) -> None:
    """Use this price for every call of the model, past ones included."""
    row = asdict(price) | {"model": price.model.strip().lower()}
    Store.open(store, create=True).table(PRICES).upsert([row])


def unset_price(store: Store | str | os.PathLike[str] | None, model: str) -> None:
    """Go back to the list price, if there is one."""
    store = Store.open(store)
    if not store.table(PRICES).delete(pc.field("model") == model.strip().lower()):
        raise UnknownNameError("price", model, (own.model for own in load_prices(store).overrides))
