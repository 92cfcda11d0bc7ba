"""`all_traces` kept in memory as the table `indexed`, so that no page groups every span again."""

import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import duckdb

from tracegrade.store import Store
from tracegrade.store.price_table import PRICES
from tracegrade.store.snapshot import SHRUNK
from tracegrade.store.sql import connect, narrow

#: Rows received this lately are read again next time. It sets the cost, never the result.
_SETTLING = timedelta(seconds=5)

_ARRIVALS = """
    SELECT trace_id, start_time, received_at FROM stored.spans
    UNION ALL SELECT trace_id, start_time, received_at FROM stored.open_spans
    UNION ALL SELECT trace_id, NULL, received_at FROM stored.logs
"""
# The start of the earliest trace that changed, and of the earliest that overlaps it: two
# instrumentors may describe one call in two traces, which must be read together to count it once.
_CHANGED_SINCE = f"""
    WITH recent AS (FROM ({_ARRIVALS}) WHERE received_at > $settled::TIMESTAMPTZ),
    changed AS (
        SELECT min(start_time) AS since FROM (
            SELECT start_time FROM recent
            UNION ALL SELECT start_time FROM indexed SEMI JOIN recent USING (trace_id)
        )
    )
    SELECT since::VARCHAR, least(since, (
        SELECT min(start_time) FROM indexed WHERE end_time >= since
    ))::VARCHAR
    FROM changed
"""
_VIEWS = """
    CREATE VIEW traffic AS FROM indexed WHERE origin IS DISTINCT FROM 'evaluator';
    -- A trace that was scored in several runs counts once, as it was scored last.
    CREATE VIEW latest_scores AS
    SELECT trace_id, metric, unnest(arg_max(
        {'score': score, 'verdict': lower(coalesce(status, outcome))}, scored_at
    ))
    FROM scores WHERE trace_id IS NOT NULL GROUP BY trace_id, metric
"""


@dataclass(frozen=True)
class _Built:
    versions: tuple[int, ...]
    #: What else decides every row: deletions, prices and the version of the fact columns.
    basis: object
    settled: str
    #: Rows received up to `settled`. Another count means that one was committed late.
    settled_rows: int


class TraceIndex:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._connection = connect(store)
        self._lock = threading.Lock()
        self._built: _Built | None = None

    def views(self) -> duckdb.DuckDBPyConnection:
        """A cursor for the usual views, which waits for nothing."""
        return self._connection.cursor()

    def cursor(self) -> duckdb.DuckDBPyConnection:
        """A cursor on which `indexed`, `traffic` and `latest_scores` hold the latest commit."""
        with self._lock, self.views() as cursor:
            self._refresh(cursor)
        return self.views()

    def _refresh(self, cursor: duckdb.DuckDBPyConnection) -> None:
        store, built = self._store, self._built
        spans, open_spans, logs, prices = (
            table.snapshot()
            for table in (store.spans, store.open_spans, store.logs, store.table(PRICES))
        )
        versions = spans.version, open_spans.version, logs.version, prices.version
        if built and built.versions == versions:
            return
        revisions = {file.revision for file in spans.files}
        basis = [each.marks.get(SHRUNK) for each in (spans, open_spans, logs)], prices.version
        settled = (datetime.now(UTC) - _SETTLING).isoformat()
        settled_rows = _rows_up_to(cursor, settled)
        if (
            built
            and built.basis == (basis, revisions)
            and built.settled_rows == _rows_up_to(cursor, built.settled)
        ):
            self._catch_up(cursor, built.settled)
        else:
            cursor.execute("CREATE OR REPLACE TABLE indexed AS FROM all_traces")
        if not built:
            cursor.execute(_VIEWS)
        self._built = _Built(versions, (basis, revisions), settled, settled_rows)

    def _catch_up(self, cursor: duckdb.DuckDBPyConnection, settled: str) -> None:
        ((since, overlapping),) = cursor.execute(_CHANGED_SINCE, {"settled": settled}).fetchall()
        if since is None:
            return
        with narrow(self._connection, since=overlapping) as recent:
            recent.execute(
                "CREATE TEMP TABLE fresh AS FROM all_traces WHERE start_time >= ?", [since]
            )
            recent.begin()
            recent.execute(
                "DELETE FROM indexed WHERE trace_id IN (SELECT trace_id FROM fresh);"
                "INSERT INTO indexed FROM fresh"
            )
            recent.commit()


def _rows_up_to(cursor: duckdb.DuckDBPyConnection, moment: str) -> int:
    query = f"SELECT count(*) FROM ({_ARRIVALS}) WHERE received_at <= ?::TIMESTAMPTZ"
    return cursor.execute(query, [moment]).fetchall()[0][0]
