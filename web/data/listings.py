"""Pages of traces and of sessions."""

from collections import defaultdict

import duckdb

from tracegrade.extractors import Selection, extract_rows
from tracegrade.rows import Row
from tracegrade.store import Store, parquet
from tracegrade.web.data.filters import Condition
from tracegrade.web.data.records import Record, records

TRACE_ORDERS = {
    "newest": "start_time DESC",
    "oldest": "start_time",
    "slowest": "duration_ms DESC",
    "costliest": "cost_usd DESC",
}
#: Totals of any group of traces. A total that leaves something out says so.
TOTALS = """
    count(*) AS traces, count(*) FILTER (status = 'error') AS errors,
    sum(input_tokens)::DOUBLE AS input_tokens, sum(output_tokens)::DOUBLE AS output_tokens,
    sum(cost_usd) AS cost_usd,
    bool_or(tokens_partial) AS tokens_partial, bool_or(cost_partial) AS cost_partial
"""
#: A list reads no more spans than this to show its inputs and outputs.
_SPANS_PREVIEWED = 12_000
_FEW_ROW_GROUPS = 4


def trace_page(
    cursor: duckdb.DuckDBPyConnection, condition: Condition, order: str, offset: int, limit: int
) -> tuple[list[Record], int]:
    """Some traces, and how many match in all."""
    # Once only, because the condition may search the text of every span.
    cursor.execute(
        "CREATE TEMP TABLE matching AS SELECT trace_id, start_time, duration_ms, cost_usd "
        f"FROM traffic WHERE {condition.sql}",
        condition.values,
    )
    ordered = f"ORDER BY {TRACE_ORDERS[order]} NULLS LAST, trace_id"
    page = f"SELECT trace_id FROM matching {ordered} LIMIT {limit} OFFSET {offset}"
    found = records(cursor, f"FROM traffic WHERE trace_id IN ({page}) {ordered}")
    return found, cursor.execute("SELECT count(*) FROM matching").fetchall()[0][0]


def session_page(
    cursor: duckdb.DuckDBPyConnection, condition: Condition, offset: int, limit: int
) -> tuple[list[Record], int]:
    """Whole sessions in which some trace matches, the latest first."""
    matching = f"FROM traffic WHERE session_id IS NOT NULL AND {condition.sql}"
    found = records(
        cursor,
        f"""
        SELECT session_id, arg_min(trace_id, start_time) AS trace_id,
            arg_min(span_count, start_time) AS span_count,
            max(start_time) AS last_time, {TOTALS}
        FROM traffic
        WHERE session_id IN (
            SELECT session_id {matching} GROUP BY 1
            ORDER BY max(start_time) DESC, 1 LIMIT {limit} OFFSET {offset}
        )
        GROUP BY session_id ORDER BY last_time DESC, session_id
        """,
        condition.values,
    )
    count = cursor.execute(f"SELECT count(DISTINCT session_id) {matching}", condition.values)
    return found, count.fetchall()[0][0]


def are_far_apart(cursor: duckdb.DuckDBPyConnection, traces: list[Record]) -> bool:
    """Whether reading these traces would decode much of the store, as each costs a row group."""
    starts = [trace["start_time"] for trace in traces if trace["start_time"]]
    if len(starts) < _FEW_ROW_GROUPS:
        return False
    query = "SELECT sum(span_count) FROM indexed WHERE start_time BETWEEN ? AND ?"
    ((between,),) = cursor.execute(query, [min(starts), max(starts)]).fetchall()
    return (between or 0) > _FEW_ROW_GROUPS * parquet.ROW_GROUP_ROWS


def rows_by_trace(store: Store, traces: list[Record]) -> dict[str, list[Row]]:
    """What goes in and comes out of each trace, by the default extractors."""
    wanted, room = [], _SPANS_PREVIEWED
    for trace in sorted(traces, key=lambda trace: trace["span_count"]):
        room -= trace["span_count"]
        if room >= 0:
            wanted.append(trace["trace_id"])
    rows = defaultdict(list)
    for row in extract_rows(store, Selection(trace_ids=wanted)).rows() if wanted else ():
        rows[row.trace_ids[0]].append(row)
    return dict(rows)


def verdicts_by_trace(
    cursor: duckdb.DuckDBPyConnection, traces: list[Record]
) -> dict[str, list[Record]]:
    query = (
        "FROM latest_scores WHERE trace_id IN (SELECT unnest($ids::VARCHAR[])) "
        "AND verdict <> 'skipped' ORDER BY metric"
    )
    verdicts = defaultdict(list)
    for score in records(cursor, query, {"ids": [trace["trace_id"] for trace in traces]}):
        verdicts[score["trace_id"]].append(score)
    return dict(verdicts)
