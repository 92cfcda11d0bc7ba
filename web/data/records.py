"""A query's rows as dictionaries."""

from collections.abc import Mapping
from typing import Any

import duckdb

Record = dict[str, Any]


def records(
    cursor: duckdb.DuckDBPyConnection, query: str, values: Mapping[str, Any] | None = None
) -> list[Record]:
    rows = cursor.execute(query, values).fetchall()
    names = [column[0] for column in cursor.description or ()]
    return [dict(zip(names, row, strict=True)) for row in rows]
