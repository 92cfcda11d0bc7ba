"""The list of traces, and putting some of them into a dataset."""

from starlette.responses import JSONResponse, Response

from tracegrade import evaluation
from tracegrade.errors import UsageError
from tracegrade.phrases import excerpt
from tracegrade.web.data import app_questions, filters, listings
from tracegrade.web.data.records import records
from tracegrade.web.pages.datasets import after_saving
from tracegrade.web.visit import FieldsError, Visit, get, post

#: What picks and orders the list. A trace's page keeps them, to show its neighbours.
LIST_PARAMETERS = (*filters.TRACE_FILTERS, "order")
_PAGE = 50


def trace_list(visit: Visit) -> Response:
    return _listed(visit, "traces.html", may_defer=True)


def neighbours(visit: Visit) -> Response:
    """The same list, narrow, beside one trace."""
    return _listed(visit, "parts/neighbours.html", may_defer=False)


def _listed(visit: Visit, template: str, *, may_defer: bool) -> Response:
    visit.allow(*LIST_PARAMETERS)
    order, paging = visit.query.get("order", "newest"), visit.paging(_PAGE)
    filters.check_choice("order", order, tuple(listings.TRACE_ORDERS))
    with visit.site.index.cursor() as cursor:
        condition = filters.condition_of(cursor, visit.query)
        traces, total = listings.trace_page(cursor, condition, order, paging.offset, paging.size)
        paging.check(total)
        verdicts = listings.verdicts_by_trace(cursor, traces)
        suggestions = filters.suggestions(cursor)
        defers_previews = may_defer and listings.are_far_apart(cursor, traces)
    return visit.render(
        template,
        traces=traces,
        total=total,
        paging=paging,
        rows={} if defers_previews else listings.rows_by_trace(visit.store, traces),
        defers_previews=defers_previews,
        verdicts=verdicts,
        suggestions=suggestions | {"status": filters.STATUSES, "verdict": filters.VERDICTS},
        orders=listings.TRACE_ORDERS,
        datasets=evaluation.list_datasets(store=visit.store),
    )


def previews(visit: Visit) -> Response:
    """The input and outcome of each trace, for a list that did not wait for them."""
    wanted = {"ids": visit.query.get("ids", "").split(",")[:_PAGE]}
    with visit.site.index.cursor() as cursor:
        traces = records(cursor, "FROM indexed WHERE list_contains($ids, trace_id)", wanted)
    return JSONResponse(
        {
            trace_id: [excerpt(value, 140) for value in (row.input, row.error or row.output)]
            for trace_id, (row, *_) in listings.rows_by_trace(visit.store, traces).items()
        }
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
    get("/traces/previews", previews),
    post("/traces/to-dataset", add_to_dataset),
]
