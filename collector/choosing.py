"""Pick the traces to export."""

from collections.abc import Sequence
from datetime import datetime

from tracegrade.errors import UnknownNameError, UsageError
from tracegrade.moments import parse_moment
from tracegrade.store import Store


def choose_traces(
    store: Store,
    *,
    trace_ids: Sequence[str],
    label: str | None,
    since: str | datetime | None,
    until: str | datetime | None,
) -> list[str] | None:
    """The ids of the traces that meet every condition given; None if none is given."""
    named = [text.strip().lower() for text in trace_ids]
    given = {
        "trace_id IN ?": named or None,
        "bool_or(label = ?)": label,
        "min(start_time) >= ?": None if since is None else parse_moment(since),
        "min(start_time) < ?": None if until is None else parse_moment(until),
    }
    conditions = {sql: value for sql, value in given.items() if value is not None}
    if not conditions:
        return None
    from tracegrade.store import connect

    with connect(store) as connection:

        def column(query: str, *parameters: object) -> list[str]:
            return [value for (value,) in connection.execute(query, parameters).fetchall()]

        if named:
            known = column("SELECT DISTINCT trace_id FROM spans WHERE trace_id IN ?", named)
            if missing := sorted(set(named) - set(known)):
                raise UsageError(f"There is no trace {missing[0]} in {store.location}.")
        chosen = column(
            f"SELECT trace_id FROM spans GROUP BY trace_id HAVING {' AND '.join(conditions)}",
            *conditions.values(),
        )
        if label is not None and not chosen:
            labels = column("SELECT DISTINCT label FROM spans WHERE label IS NOT NULL")
            if label not in labels:
                raise UnknownNameError("label", label, labels)
    return chosen
