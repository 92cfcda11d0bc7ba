"""The overview: charts over time, or how to send the first span."""

from collections.abc import Callable, Iterator
from itertools import groupby

from starlette.responses import Response

from tracegrade.evaluation.wording import number
from tracegrade.phrases import counted
from tracegrade.web import rendering
from tracegrade.web.charts import Chart, Series
from tracegrade.web.data import filters
from tracegrade.web.data.records import Record
from tracegrade.web.data.trends import OTHERS, UNNAMED, Trends, load_trends
from tracegrade.web.visit import Visit, get

_DAY = 86400


def overview(visit: Visit) -> Response:
    visit.allow(*filters.GROUPS, *filters.TIMES, "by")
    by = visit.query.get("by", "flow")
    filters.check_choice("grouping", by, filters.GROUPS)
    with visit.site.index.cursor() as cursor:
        trends = load_trends(cursor, filters.condition_of(cursor, visit.query), by)
        suggestions = filters.suggestions(cursor)
    if not trends and not visit.query.keys() - {"by"}:
        return visit.render("welcome.html")
    charts = [*_traffic_charts(trends), *_score_charts(trends)] if trends else []
    return visit.render(
        "overview.html", trends=trends, charts=charts, by=by, suggestions=suggestions
    )


def _traffic_charts(trends: Trends) -> Iterator[Chart]:
    def series(value: Callable[[Record], float | None]) -> Series:
        return _series(trends, trends.points, value)

    def tokens(point: Record) -> float | None:
        counts = point["input_tokens"], point["output_tokens"]
        return None if counts == (None, None) else sum(filter(None, counts))

    labels, each = _labels(trends), f"per {rendering.duration(trends.step_seconds * 1000)}"
    tokens_note, cost_note = (
        f"{each}; partial" if trends.total[f"{name}_partial"] else each
        for name in ("tokens", "cost")
    )
    yield Chart("Traces", "bars", labels, series(lambda p: p["traces"]), note=each)
    errors = series(lambda p: p["errors"] / p["traces"])
    yield Chart("Error rate", "lines", labels, errors, rendering.percent)
    for title, place in (("Median latency", 0), ("p95 latency", 1)):
        latency = series(lambda p, place=place: p["latency"] and p["latency"][place])  # type: ignore[misc]
        yield Chart(title, "lines", labels, latency, rendering.duration)
    yield Chart("Tokens", "bars", labels, series(tokens), note=tokens_note)
    cost = series(lambda p: p["cost_usd"])
    yield Chart("Cost", "bars", labels, cost, rendering.dollars, cost_note)


def _score_charts(trends: Trends) -> Iterator[Chart]:
    def counts(points: list[Record]) -> str:
        scored, errors, skipped = (
            sum(point[name] for point in points) for name in ("scored", "errors", "skipped")
        )
        return f"{scored:,} scored, {counted(errors, 'error')}, {skipped:,} skipped"

    labels = _labels(trends)
    for metric, group in groupby(trends.score_points, lambda point: point["metric"]):
        points = list(group)
        details = [counts([p for p in points if p["step"] == at]) for at in range(len(labels))]
        means = _series(trends, points, lambda point: point["mean"])
        yield Chart(f"Mean {metric}", "lines", labels, means, number, counts(points), details)


def _series(
    trends: Trends, points: list[Record], value: Callable[[Record], float | None]
) -> Series:
    """Every chart has the same series in the same order, so that each keeps its colour."""
    drawn = {point["series"] for point in trends.points}
    names = [UNNAMED if group["name"] is None else group["name"] for group in trends.groups]
    series: dict[str, list[float | None]] = {
        name: [None] * len(trends.moments) for name in [*names, OTHERS] if name in drawn
    }
    for point in points:
        if point["series"] in series and point["step"] < len(trends.moments):
            series[point["series"]][point["step"]] = value(point)
    return series


def _labels(trends: Trends) -> list[str]:
    step = trends.step_seconds
    form = "%Y-%m-%d" if step >= _DAY else "%b %d %H:%M" if step >= 60 else "%H:%M:%S"
    return [moment.strftime(form) for moment in trends.moments]


ROUTES = [get("/", overview)]
