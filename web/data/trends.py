"""Traffic, errors, latency, tokens, cost and scores over time."""

from dataclasses import dataclass
from datetime import UTC, datetime

import duckdb

from tracegrade.web.data.filters import Condition
from tracegrade.web.data.listings import TOTALS
from tracegrade.web.data.records import Record, records

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_STEPS = (1, 5, 15, _MINUTE, 5 * _MINUTE, 15 * _MINUTE, _HOUR, 3 * _HOUR, 12 * _HOUR, _DAY)
_FEWEST_STEPS, _MOST_STEPS = 12, 72
_GROUPS_CHARTED = 6
_GROUPS_LISTED = 50
OTHERS, UNNAMED = "(others)", "(none)"

_MEASURES = f"{TOTALS}, quantile_cont(duration_ms, [0.5, 0.95]) AS latency"
_SCORE_MEASURES = """
    avg(score) AS mean, count(*) FILTER (verdict IN ('pass', 'fail', 'unknown')) AS scored,
    count(*) FILTER (verdict = 'error') AS errors, count(*) FILTER (verdict = 'skipped') AS skipped
"""


@dataclass(frozen=True)
class Trends:
    total: Record
    #: The busiest first, each with its `name`, and how many there are in all.
    groups: list[Record]
    group_count: int
    step_seconds: int
    #: The start of each step of time.
    moments: list[datetime]
    #: Each has its `step`, a place in `moments`, and its `series`.
    points: list[Record]
    score_points: list[Record]


def load_trends(cursor: duckdb.DuckDBPyConnection, condition: Condition, by: str) -> Trends | None:
    """`by` is a column of `traffic`. None if no trace matches."""
    chosen, values = f"(FROM traffic WHERE {condition.sql})", condition.values
    # A span sent without a start would stretch the axis back to 1970.
    first_and_last = ", ".join(
        f"{end}(epoch(start_time)) FILTER (start_time > '1971-01-01') AS {end}_seconds"
        for end in ("min", "max")
    )
    (total,) = records(
        cursor,
        f"SELECT {_MEASURES}, {first_and_last}, count(DISTINCT [{by}]) AS groups FROM {chosen}",
        values,
    )
    if not total["traces"]:
        return None
    groups = records(
        cursor,
        f"SELECT {by} AS name, {_MEASURES} FROM {chosen} "
        f"GROUP BY 1 ORDER BY traces DESC, 1 LIMIT {_GROUPS_LISTED}",
        values,
    )
    first, last = int(total["min_seconds"] or 0), int(total["max_seconds"] or 0)
    step = _step_for(last - first)
    end = last // step + 1
    start = min(first // step, end - _FEWEST_STEPS)
    place = (
        f"floor(epoch(start_time) / {step})::BIGINT - {start} AS step, "
        f"CASE WHEN list_contains($charted, coalesce({by}, '{UNNAMED}')) "
        f"THEN coalesce({by}, '{UNNAMED}') ELSE '{OTHERS}' END AS series"
    )
    charted = [UNNAMED if g["name"] is None else g["name"] for g in groups[:_GROUPS_CHARTED]]
    values = values | {"charted": charted}
    in_range = "GROUP BY ALL HAVING step >= 0"
    return Trends(
        total,
        groups,
        total["groups"],
        step,
        [datetime.fromtimestamp(number * step, UTC) for number in range(start, end)],
        records(cursor, f"SELECT {place}, {_MEASURES} FROM {chosen} {in_range}", values),
        records(
            cursor,
            f"SELECT metric, {place}, {_SCORE_MEASURES} "
            f"FROM {chosen} JOIN latest_scores USING (trace_id) {in_range} ORDER BY metric",
            values,
        ),
    )


def _step_for(seconds: int) -> int:
    days = seconds // (_DAY * _MOST_STEPS) + 1
    return next((step for step in _STEPS if seconds < step * _MOST_STEPS), days * _DAY)
