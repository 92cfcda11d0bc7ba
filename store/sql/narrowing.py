"""The views, over some traces only."""

from collections.abc import Iterable
from datetime import datetime

import duckdb
import pyarrow as pa

from tracegrade.store.sql.text import literal, no_rows
from tracegrade.store.trace_tables import SPANS


def narrow(
    connection: duckdb.DuckDBPyConnection,
    *,
    trace_ids: Iterable[str] | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    spans: pa.Table | None = None,
) -> duckdb.DuckDBPyConnection:
    """A cursor whose views hold only some traces, each whole. Keep `connection` open meanwhile."""
    cursor = connection.cursor()
    if spans is not None:
        cursor.register("given", spans)
        cursor.execute(f"CREATE TEMP TABLE given_spans AS {no_rows(SPANS.schema)}")
        cursor.execute("INSERT INTO given_spans BY NAME FROM given")
        cursor.execute("SET VARIABLE narrowed_spans = 'FROM given_spans'")
        return cursor
    conditions = []
    if trace_ids is not None:
        conditions.append(f"trace_id IN ({', '.join(map(literal, trace_ids)) or 'NULL'})")
    for moment, sign in ((since, ">="), (until, "<")):
        if moment:
            conditions.append(
                "trace_id IN (SELECT trace_id FROM stored.spans "
                f"WHERE start_time {sign} '{moment.isoformat()}')"
            )
    if conditions:
        for name, source in (("spans", "*spans"), ("logs", "logs")):
            query = f"FROM query(tracegrade_source('{source}', txid_current()))"
            query += f" WHERE {' AND '.join(conditions)}"
            cursor.execute(f"SET VARIABLE narrowed_{name} = {literal(query)}")
    return cursor
