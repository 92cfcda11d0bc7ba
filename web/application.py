"""The routes, the guard around them, and the page for an error."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from tracegrade.errors import UsageError
from tracegrade.web.guard import Doorkeeper, Guard
from tracegrade.web.pages import (
    comparison,
    console,
    datasets,
    launching,
    overview,
    runs,
    sessions,
    sign_in,
    trace,
    traces,
)
from tracegrade.web.site import Site
from tracegrade.web.visit import FieldsError, NotFoundError, Visit

_PARTS = (
    overview,
    traces,
    trace,
    sessions,
    datasets,
    launching,
    comparison,
    runs,
    console,
    sign_in,
)


def make_application(site: Site) -> ASGIApp:
    static = StaticFiles(directory=Path(__file__).parent / "static", follow_symlink=True)
    application = Starlette(
        routes=[*(route for part in _PARTS for route in part.ROUTES), Mount("/static", static)],
        exception_handlers=dict.fromkeys((UsageError, OSError, HTTPException, Exception), _explain),
    )
    application.state.site = site
    application.state.doorkeeper = Doorkeeper(site.settings)
    return Guard(application, site.settings, application.state.doorkeeper)


def _explain(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException(status_code=404):
            status, message = 404, "There is no such page."
        case HTTPException():
            status, message = error.status_code, error.detail
        case UsageError():
            status, message = 404 if isinstance(error, NotFoundError) else 400, str(error)
        case OSError():
            status, message = 503, f"The store cannot be used just now: {error}"
        case _:
            status, message = 500, "tracegrade failed at this. Its log has the details."
    fields = error.fields if isinstance(error, FieldsError) else {}
    visit = Visit(request)
    if visit.is_scripted:
        # A browser logs any other status as an error of the page, which a refused form is not.
        return JSONResponse({"message": message, "fields": fields}, 200 if status < 500 else status)
    return visit.render("parts/problem.html", status, message=message, fields=fields)
