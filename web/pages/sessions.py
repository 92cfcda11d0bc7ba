"""Sessions, each of which reads as one conversation."""

from starlette.responses import Response

from tracegrade.errors import UsageError
from tracegrade.web.data import filters, listings
from tracegrade.web.data.records import records
from tracegrade.web.visit import Visit, found, get

_PAGE = 50


def session_list(visit: Visit) -> Response:
    visit.allow(*filters.GROUPS, *filters.TIMES)
    paging = visit.paging(_PAGE)
    with visit.site.index.cursor() as cursor:
        condition = filters.condition_of(cursor, visit.query)
        sessions, total = listings.session_page(cursor, condition, paging.offset, paging.size)
        suggestions = filters.suggestions(cursor)
    paging.check(total)
    return visit.render(
        "sessions.html",
        sessions=sessions,
        total=total,
        paging=paging,
        rows=listings.rows_by_trace(visit.store, sessions),
        suggestions=suggestions,
    )


def conversation(visit: Visit) -> Response:
    # In the query, because a path cannot hold every id: a browser drops `..` from it.
    visit.allow("id")
    if "id" not in visit.query:
        raise UsageError("Which session? Give its id, as in /sessions/conversation?id=s-42.")
    paging = visit.paging(_PAGE)
    with visit.site.index.cursor() as cursor:
        condition = found(filters.condition_of, cursor, {"session": visit.query["id"]})
        turns, total = listings.trace_page(cursor, condition, "oldest", paging.offset, paging.size)
        query = f"SELECT {listings.TOTALS} FROM traffic WHERE {condition.sql}"
        (totals,) = records(cursor, query, condition.values)
        verdicts = listings.verdicts_by_trace(cursor, turns)
    paging.check(total)
    return visit.render(
        "session.html",
        turns=turns,
        totals=totals,
        paging=paging,
        rows=listings.rows_by_trace(visit.store, turns),
        verdicts=verdicts,
    )


ROUTES = [get("/sessions", session_list), get("/sessions/conversation", conversation)]
