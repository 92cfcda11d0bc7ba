"""Prices for whole columns of calls. DuckDB calls this only if a query asks for a cost."""

from functools import lru_cache
from typing import ClassVar

import numpy as np
import pyarrow as pa

from tracegrade.prices import Prices
from tracegrade.store.price_table import PRICES, load_prices
from tracegrade.store.store import Store


class Costs:
    PARAMETERS: ClassVar = ["VARCHAR", *["DOUBLE"] * 5, "UBIGINT"]

    def __init__(self, store: Store) -> None:
        # The log is looked at once a query, and the table read once a change.
        @lru_cache(maxsize=1)
        def of_version(version: int) -> Prices:
            return load_prices(store)

        @lru_cache(maxsize=64)
        def in_transaction(transaction: int) -> Prices:
            return of_version(store.table(PRICES).snapshot().version)

        self._prices = in_transaction

    def of_calls(
        self,
        names: pa.ChunkedArray,
        seconds: pa.ChunkedArray,
        input_tokens: pa.ChunkedArray,
        output_tokens: pa.ChunkedArray,
        cached: pa.ChunkedArray,
        written: pa.ChunkedArray,
        transaction: pa.ChunkedArray,
    ) -> pa.Array:
        """Dollars for each call, or NaN. A name is the model, U+001F and the provider."""
        prices = self._prices(transaction[0].as_py())
        distinct = names.combine_chunks().dictionary_encode()
        which = np.from_dlpack(distinct.indices)
        at, *counts = (
            np.from_dlpack(column.combine_chunks())
            for column in (seconds, input_tokens, output_tokens, cached, written)
        )
        costs = np.full(len(which), np.nan)
        for number, name in enumerate(distinct.dictionary.to_pylist()):
            model, _, provider = name.rpartition("\x1f")
            for rate in prices.rates(model, provider or None) if model else ():
                rows = (which == number) & rate.applies(counts[0], at)
                costs = np.where(rows, rate.cost(*counts), costs)
        return pa.Array.from_buffers(pa.float64(), len(costs), [None, pa.py_buffer(costs)])
