"""Runs: the list, one run's summary and rows, and one row in full."""

from starlette.convertors import IntegerConvertor, register_url_convertor
from starlette.responses import Response

from tracegrade import evaluation
from tracegrade.evaluation import Run
from tracegrade.evaluation.runs.exports import as_exported
from tracegrade.evaluation.runs.pages import FILTERS
from tracegrade.evaluation.runs.records import get_run
from tracegrade.evaluation.runs.summary import MetricSummary
from tracegrade.evaluation.verdicts import tables
from tracegrade.phrases import excerpt
from tracegrade.web.charts import Chart
from tracegrade.web.data.filters import check_choice
from tracegrade.web.pages.trace import verdict_of
from tracegrade.web.visit import Visit, download, found, get, json_download, post

_RUNS_A_PAGE = 50
_ROWS_A_PAGE = 50
_LABELS_CHARTED = 12
_FORMATS = ("json", "csv")


class _Position(IntegerConvertor):
    """Python refuses to read a number of thousands of digits."""

    regex = "[0-9]{1,40}"


register_url_convertor("position", _Position())


def run_list(visit: Visit) -> Response:
    visit.allow()
    paging, runs = visit.paging(_RUNS_A_PAGE), evaluation.list_runs(visit.store)
    paging.check(len(runs))
    shown = runs[paging.offset : paging.offset + paging.size]
    return visit.render("runs.html", runs=shown, total=len(runs), paging=paging)


def run_page(visit: Visit, run_id: str) -> Response:
    visit.allow("metric", "only", "order")
    order = visit.query.get("order", "worst")
    check_choice("order", order, ("worst", "input"))
    job = visit.site.jobs.get(run_id)
    is_running = bool(job and job.is_running)
    if job and not get_run(visit.store, run_id):
        return visit.render("run.html", run_id=run_id, job=job, is_running=is_running, run=None)
    run: Run = found(evaluation.find_run, visit.store, run_id)
    summary, paging = evaluation.summarize_run(visit.store, run), visit.paging(_ROWS_A_PAGE)
    page = evaluation.result_page(
        visit.store,
        run,
        offset=paging.offset,
        limit=paging.size,
        metric=visit.query.get("metric"),
        only=visit.query.get("only"),
        worst_first=order == "worst",
    )
    paging.check(page.total)
    return visit.render(
        "run.html",
        run_id=run.run_id,
        job=job,
        is_running=is_running or run.state == "running",
        run=run,
        summary=summary,
        notes=[
            line
            for block in tables.summary_blocks(summary)
            if isinstance(block, list)
            for line in block
        ],
        charts={key: _distribution(metric) for key, metric in summary.metrics.items()},
        page=page,
        paging=paging,
        marks={m.position: m for m in evaluation.list_marks(visit.store, run_id=run.run_id)},
        others=[r for r in evaluation.list_runs(visit.store, limit=100) if r.run_id != run.run_id],
        filters=FILTERS,
        formats=_FORMATS,
    )


def progress_part(visit: Visit, run_id: str) -> Response:
    job, run = visit.site.jobs.get(run_id), get_run(visit.store, run_id)
    is_running = job.is_running if job else bool(run and run.state == "running")
    return visit.render("parts/progress.html", job=job, run=run, is_running=is_running)


def result_page(visit: Visit, run_id: str, position: int) -> Response:
    visit.allow()
    run: Run = found(evaluation.find_run, visit.store, run_id)
    result = found(evaluation.get_result, visit.store, run, position)
    marks = evaluation.list_marks(visit.store, run_id=run.run_id)
    own = [mark for mark in marks if mark.position == position]
    return visit.render("result.html", run=run, result=result, marks=own)


def result_file(visit: Visit, run_id: str, position: int) -> Response:
    run: Run = found(evaluation.find_run, visit.store, run_id)
    result = found(evaluation.get_result, visit.store, run, position)
    return json_download(f"{run.run_id}-{position}.json", as_exported(run, result))


def mark(visit: Visit, run_id: str, position: int) -> Response:
    run: Run = found(evaluation.find_run, visit.store, run_id)
    if visit.text("verdict") == "remove":
        evaluation.remove_mark(visit.store, visit.text("mark_id"))
    else:
        metric = visit.text("metric") or None
        if metric:
            check_choice("metric", metric, tuple(run.metric_keys))
        passed, note = verdict_of(visit), visit.text("note")
        evaluation.mark_result(visit.store, run, position, passed, note, metric=metric)
    return visit.go(f"/evaluate/{run.run_id}/rows/{position}")


def export(visit: Visit, run_id: str, ending: str) -> Response:
    check_choice("format", ending, _FORMATS)
    run: Run = found(evaluation.find_run, visit.store, run_id)
    return download(
        f"{run.run_id}.{ending}", lambda path: evaluation.export_run(visit.store, run, path)
    )


def delete(visit: Visit, run_id: str) -> Response:
    run = evaluation.delete_run(visit.store, run_id)
    visit.site.jobs.forget(run.run_id)
    return visit.go("/evaluate", f"Deleted the run {run.title}.")


def _distribution(metric: MetricSummary) -> Chart | None:
    bins = {f"{low:.3g}–{high:.3g}": count for low, high, count in metric.histogram}
    if metric.labels:
        commonest = list(metric.labels.items())[:_LABELS_CHARTED]
        labels, counts = [excerpt(label, 20) for label, _ in commonest], [n for _, n in commonest]
    elif len(bins) == len(metric.histogram):
        labels, counts = list(bins), list(bins.values())
    else:  # All scores are too close together to be told apart.
        labels, counts = [next(iter(bins))], [sum(each[2] for each in metric.histogram)]
    return Chart("Distribution", "bars", labels, {"rows": counts}) if labels else None


ROUTES = [
    get("/evaluate", run_list),
    get("/evaluate/{run_id}", run_page),
    get("/evaluate/{run_id}/progress", progress_part),
    get("/evaluate/{run_id}/export.{ending}", export),
    post("/evaluate/{run_id}/delete", delete),
    get("/evaluate/{run_id}/rows/{position:position}", result_page),
    get("/evaluate/{run_id}/rows/{position:position}.json", result_file),
    post("/evaluate/{run_id}/rows/{position:position}/mark", mark),
]
