"""A DuckDB connection with the views of one store."""

import os
from dataclasses import asdict, fields
from importlib import resources
from typing import Any

import duckdb

from tracegrade.prices import Rate
from tracegrade.store import run_tables
from tracegrade.store.price_table import load_prices
from tracegrade.store.sql import nesting
from tracegrade.store.sql.sources import EVERY_SPAN, Sources
from tracegrade.store.sql.text import identifier, literal
from tracegrade.store.store import Store

_SETTINGS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


def connect(
    store: Store | str | os.PathLike[str] | None = None, **settings: Any
) -> duckdb.DuckDBPyConnection:
    """Open the views of a store: by default $TRACEGRADE_STORE, or else .tracegrade.

    Each query sees the latest commit. Tables that you create live in memory, and never touch the
    store. Keywords are DuckDB settings, such as `memory_limit="1GB"`.
    """
    store = Store.open(store)
    connection = duckdb.connect(config=_SETTINGS | settings)
    connection.execute("SET GLOBAL TimeZone = 'UTC'; CREATE SCHEMA stored; CREATE SCHEMA internal")
    tables = store.tables()
    sources = Sources(store, tables)

    def rates(model: str, provider: str) -> list[dict[str, Any]]:
        return [asdict(rate) for rate in load_prices(store).rates(model, provider or None)]

    rate_type = f"STRUCT({', '.join(f'{field.name} DOUBLE' for field in fields(Rate))})[]"
    connection.create_function("tracegrade_source", sources.sql, ["VARCHAR", "UBIGINT"], "VARCHAR")
    connection.create_function("tracegrade_repeats", nesting.repeats, ["VARCHAR"], "VARCHAR")
    connection.create_function("tracegrade_rates", rates, ["VARCHAR", "VARCHAR"], rate_type)

    for name in (table.spec.name for table in tables):
        connection.execute(f"CREATE VIEW stored.{identifier(name)} AS FROM query({_source(name)})")
    for name, source in (("spans", EVERY_SPAN), ("logs", "logs")):
        connection.execute(
            f"CREATE VIEW internal.{name} AS "
            f"FROM query(coalesce(getvariable('narrowed_{name}'), {_source(source)}))"
        )
    for script in ("calls.sql", "views.sql"):
        connection.execute(resources.files(__package__).joinpath(script).read_text())
    for name, query in getattr(run_tables, "SQL_VIEWS", {}).items():
        connection.execute(f"CREATE VIEW {name} AS {query}")
    sources.is_live = True
    return connection


def _source(name: str) -> str:
    return f"tracegrade_source({literal(name)}, txid_current())"
