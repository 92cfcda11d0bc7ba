"""The filters in a page's URL, checked and turned into a condition on `traffic`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import duckdb

from tracegrade.errors import UnknownNameError, UsageError
from tracegrade.moments import parse_moment

STATUSES = ("ok", "error")
VERDICTS = ("pass", "fail", "unknown", "error", "skipped")
GROUPS = ("service", "flow", "label")
TIMES = ("since", "until")
TRACE_FILTERS = ("text", *GROUPS, "status", "session", *TIMES, "metric", "verdict")

_COLUMNS = {**{name: name for name in GROUPS}, "session": "session_id"}
_SUGGESTIONS = 200
_LONGEST_TEXT = 500


@dataclass(frozen=True)
class Condition:
    sql: str
    values: dict[str, Any]


def condition_of(cursor: duckdb.DuckDBPyConnection, filters: Mapping[str, str]) -> Condition:
    """Raises a UsageError for a value that no trace could have."""
    tests: list[str] = []
    values: dict[str, Any] = {}
    for name, column in _COLUMNS.items():
        if name in filters:
            _check_known(cursor, name, filters[name], column, "traffic")
            tests.append(f"{column} = ${name}")
            values[name] = filters[name]
    for name, sign in (("since", ">="), ("until", "<")):
        if name in filters:
            tests.append(f"start_time {sign} ${name}::TIMESTAMPTZ")
            values[name] = parse_moment(filters[name]).isoformat()
    if len(values.keys() & TIMES) == 2 and values["since"] >= values["until"]:
        raise UsageError("No time is both after `since` and before `until`. Swap them.")
    if "status" in filters:
        check_choice("status", filters["status"], STATUSES)
        tests.append("status = 'error'" if filters["status"] == "error" else "status <> 'error'")
    if "metric" in filters:
        _check_known(cursor, "metric", filters["metric"], "metric", "scores")
    if "verdict" in filters:
        check_choice("verdict", filters["verdict"], VERDICTS)
    if scored := {name: filters[name] for name in ("metric", "verdict") if name in filters}:
        wanted = " AND ".join(f"{name} = ${name}" for name in scored)
        tests.append(f"trace_id IN (SELECT trace_id FROM latest_scores WHERE {wanted})")
        values |= scored
    if "text" in filters:
        if len(filters["text"]) > _LONGEST_TEXT:
            raise UsageError(f"Search for at most {_LONGEST_TEXT} characters.")
        tests.append(
            "trace_id IN (SELECT trace_id FROM search($text) UNION ALL SELECT lower($text))"
        )
        values["text"] = filters["text"]
    return Condition(" AND ".join(tests) or "true", values)


def suggestions(cursor: duckdb.DuckDBPyConnection) -> dict[str, list[str]]:
    """The latest services, flows and labels, and every metric that scored a trace."""
    queries = {
        name: f"SELECT {name} FROM traffic WHERE {name} IS NOT NULL "
        f"GROUP BY 1 ORDER BY max(start_time) DESC LIMIT {_SUGGESTIONS}"
        for name in GROUPS
    }
    queries["metric"] = "SELECT DISTINCT metric FROM scores WHERE trace_id IS NOT NULL ORDER BY 1"
    return {
        name: [value for (value,) in cursor.execute(query).fetchall()]
        for name, query in queries.items()
    }


def check_choice(kind: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UnknownNameError(kind, value, choices)


def _check_known(
    cursor: duckdb.DuckDBPyConnection, kind: str, value: str, column: str, view: str
) -> None:
    if not cursor.execute(f"SELECT 1 FROM {view} WHERE {column} = ? LIMIT 1", [value]).fetchall():
        nearest = cursor.execute(
            f"SELECT {column} FROM {view} WHERE {column} IS NOT NULL GROUP BY 1 "
            f"ORDER BY jaro_winkler_similarity(lower({column}), lower(?)) DESC LIMIT 50",
            [value],
        )
        raise UnknownNameError(kind, value, [name for (name,) in nearest.fetchall()])
