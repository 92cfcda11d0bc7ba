"""SQL over a store: a DuckDB connection with the views, and the ways of running a user's query."""

from tracegrade.store.sql.connection import connect
from tracegrade.store.sql.narrowing import narrow

__all__ = ["connect", "narrow"]
