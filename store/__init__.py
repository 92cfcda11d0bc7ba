"""Tables, commits, upkeep and the SQL views."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tracegrade.store.erasure import delete_traces
    from tracegrade.store.maintenance import compact, info
    from tracegrade.store.spec import TableSpec
    from tracegrade.store.sql import connect
    from tracegrade.store.store import Store
    from tracegrade.store.table import Added, Table
    from tracegrade.store.upkeep import Upkeep
    from tracegrade.store.verification import verify

__all__ = [
    "Added",
    "Store",
    "Table",
    "TableSpec",
    "Upkeep",
    "compact",
    "connect",
    "delete_traces",
    "info",
    "verify",
]

# Loaded on first use, so that a writer never imports DuckDB.
_MODULES = {
    "Added": "table",
    "Store": "store",
    "Table": "table",
    "TableSpec": "spec",
    "Upkeep": "upkeep",
    "compact": "maintenance",
    "connect": "sql",
    "delete_traces": "erasure",
    "info": "maintenance",
    "verify": "verification",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
