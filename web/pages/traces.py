"""The list of traces, and putting some of them into a dataset."""

from starlette.responses import Response

from tracegrade import evaluation
from tracegrade.errors import UsageError
from tracegrade.web.data import app_questions, filters, listings
from tracegrade.web.pages.datasets import after_saving
from tracegrade.web.visit import FieldsError, Visit, get, post

#: What picks and orders the list. A trace's page keeps them, to show its neighbours.
LIST_PARAMETERS = (*filters.TRACE_FILTERS, "order")
_PAGE = 50


def trace_list(visit: Visit) -> Response:
    return _listed(visit, "traces.html")


def neighbours(visit: Visit) -> Response:
    """The same list, narrow, beside one trace."""
    return _listed(visit, "parts/neighbours.html")


def _listed(visit: Visit, template: str) -> Response:
    visit.allow(*LIST_PARAMETERS)
    order, paging = visit.query.get("order", "newest"), visit.paging(_PAGE)
    filters.check_choice("order", order, tuple(listings.TRACE_ORDERS))
    with visit.site.index.cursor() as cursor:
        condition = filters.condition_of(cursor, visit.query)
        traces, total = listings.trace_page(cursor, condition, order, paging.offset, paging.size)
        paging.check(total)
        verdicts = listings.verdicts_by_trace(cursor, traces)
        suggestions = filters.suggestions(cursor)
    return visit.render(
        template,
        traces=traces,
        total=total,
        paging=paging,
        rows=listings.rows_by_trace(visit.store, traces),
        verdicts=verdicts,
        suggestions=suggestions | {"status": filters.STATUSES, "verdict": filters.VERDICTS},
        orders=listings.TRACE_ORDERS,
        datasets=evaluation.list_datasets(store=visit.store),
    )


def add_to_dataset(visit: Visit) -> Response:
    name, trace_ids = visit.text("dataset").strip(), visit.texts("trace")
    if not trace_ids:
        raise UsageError("Select at least one trace.")
    if not name:
        raise FieldsError("Name a dataset.", {"dataset": ["Choose one, or name a new one."]})
    saved, notes = visit.site.app.ask(
        app_questions.add_traces, name, trace_ids, with_outputs=bool(visit.text("with_outputs"))
    )
    return after_saving(visit, saved, *notes)


ROUTES = [
    get("/traces", trace_list),
    get("/traces/neighbours", neighbours),
    post("/traces/to-dataset", add_to_dataset),
]
