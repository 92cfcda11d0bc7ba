"""Start a run, and cancel it."""

from starlette.responses import Response

from tracegrade import evaluation, jsontext
from tracegrade.errors import UsageError
from tracegrade.evaluation import RunOptions, ScoringOptions
from tracegrade.extractors import Selection
from tracegrade.web.data import app_questions, filters
from tracegrade.web.data.app_questions import Catalog
from tracegrade.web.data.jobs import Order
from tracegrade.web.visit import FieldsError, Visit, get, post

_KINDS = ("flow", "model", "traces")


def new_run(visit: Visit) -> Response:
    visit.allow("dataset", "kind", "flow", "label", "since", "until")
    catalog, app_problem = visit.catalog()
    datasets = evaluation.list_datasets(store=visit.store)
    chosen = None
    if "dataset" in visit.query:
        chosen = evaluation.list_versions(visit.query["dataset"], store=visit.store)[-1]
    usual_kind = "flow" if catalog and catalog.flows and datasets else "traces"
    kind = visit.query.get("kind") or (chosen.settings.type if chosen else usual_kind)
    filters.check_choice("kind", kind, _KINDS)
    with visit.site.index.cursor() as cursor:
        suggestions = filters.suggestions(cursor)
    return visit.render(
        "new_run.html",
        catalog=catalog,
        app_problem=app_problem,
        datasets=datasets,
        chosen=chosen,
        kind=kind,
        suggestions=suggestions,
    )


def start(visit: Visit) -> Response:
    job = visit.site.jobs.start(_order(visit, visit.site.app.ask(app_questions.catalog)))
    return visit.go(f"/evaluate/{job.run_id}")


def cancel(visit: Visit, run_id: str) -> Response:
    job = visit.site.jobs.get(run_id)
    if not job:
        raise UsageError("This run was not started here. Stop it where it runs, with Ctrl-C.")
    job.cancel()
    return visit.go(f"/evaluate/{run_id}")


def _order(visit: Visit, catalog: Catalog) -> Order:
    def given(field: str) -> str | None:
        return visit.text(field).strip() or None

    kind = visit.text("kind")
    filters.check_choice("kind", kind, _KINDS)
    for metric in visit.texts("metric"):
        filters.check_choice("metric", metric, tuple(each["key"] for each in catalog.metrics))
    scoring = ScoringOptions(
        evaluators=visit.texts("metric"),
        judge=given("judge"),
        name=given("name"),
        sample=visit.number("sample"),
        max_cost=visit.number("max_cost", float, least=0),
    )
    if kind == "traces":
        times = {name: given(name) for name in filters.TIMES}
        picked = Selection(given("traced_flow"), given("label"), times["since"], times["until"])
        return Order(scoring, traces=picked)

    for field in ("dataset", kind):
        if not given(field):
            raise FieldsError("Check the form.", {field: [f"Choose a {field}."]})
    # By its version, so that the name can only mean a dataset and never a file.
    dataset = evaluation.list_versions(visit.text("dataset"), store=visit.store)[-1]
    pinned = f"{dataset.dataset_id}@{dataset.version}"
    context = jsontext.typed_value(given("context"), "The context")
    if not isinstance(context, dict | None):
        raise FieldsError("Check the form.", {"context": ['Write an object: {"auth": …}.']})
    running = RunOptions(context=context, repeat=visit.number("repeat") or 1)
    if kind == "model":
        return Order(scoring, running, model=given("model"), dataset=pinned)
    filters.check_choice("flow", visit.text("flow"), tuple(catalog.flows))
    return Order(scoring, running, flow=visit.text("flow"), dataset=pinned)


ROUTES = [
    get("/evaluate/new", new_run),
    post("/evaluate", start),
    post("/evaluate/{run_id}/cancel", cancel),
]
