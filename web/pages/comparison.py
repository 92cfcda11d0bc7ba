"""Two runs side by side."""

from starlette.responses import Response

from tracegrade import evaluation
from tracegrade.errors import UsageError
from tracegrade.evaluation import Result
from tracegrade.web.diffs import LONGEST, word_diff
from tracegrade.web.rendering import readable
from tracegrade.web.visit import Visit, get

_FLIPS_A_PAGE = 20


def compare(visit: Visit) -> Response:
    visit.allow("base", "new")
    if not {"base", "new"} <= visit.query.keys():
        raise UsageError("Choose two runs to compare: a base and a new one.")
    paging = visit.paging(_FLIPS_A_PAGE)
    comparison = evaluation.compare_runs(
        visit.store,
        visit.query["base"],
        visit.query["new"],
        offset=paging.offset,
        limit=paging.size,
    )
    paging.check(comparison.flips_total)
    answers = [(_answer(flip.base), _answer(flip.new)) for flip in comparison.flips]
    return visit.render(
        "comparison.html",
        comparison=comparison,
        diffs=[word_diff(*pair) for pair in answers],
        are_cut=[max(map(len, pair)) > LONGEST for pair in answers],
        paging=paging,
    )


def _answer(result: Result) -> str:
    row = result.row
    return readable(row.output) if row.error is None else f"Error: {row.error}"


ROUTES = [get("/evaluate/compare", compare)]
