"""One request, as a page's function sees it, and the kinds of answer that it can give."""

import shutil
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlencode

from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from tracegrade import jsontext
from tracegrade.errors import UnknownNameError, UsageError
from tracegrade.web.data import app_questions
from tracegrade.web.guard import MOST_BODY_BYTES
from tracegrade.web.rendering import TEMPLATES
from tracegrade.web.site import Site

_NOTICE = "tracegrade_notice"


class NotFoundError(UsageError):
    """An id in a page's path that names nothing."""


class FieldsError(UsageError):
    """A form that is refused, with what is wrong beside each field."""

    def __init__(self, message: str, fields: dict[str, list[str]]) -> None:
        super().__init__(message)
        self.fields = fields


@dataclass(frozen=True)
class Paging:
    page: int
    size: int
    parameter: str

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.size

    def check(self, total: int) -> None:
        if self.page > 1 and self.offset >= total:
            last = max(1, -(-total // self.size))
            raise UsageError(f"There is no page {self.page:,}. The last is {last:,}.")


class Visit:
    def __init__(self, request: Request, form: FormData | None = None) -> None:
        self.request = request
        self.site: Site = request.app.state.site
        self.store = self.site.store
        self.form = form or FormData()
        #: The URL's parameters that have a value.
        self.query = {name: value for name, value in request.query_params.items() if value.strip()}

    def allow(self, *names: str) -> None:
        """A mistyped parameter must not pass for a filter that was applied."""
        for name in self.query.keys() - {*names, "page"}:
            raise UnknownNameError("parameter", name, [*names, "page"])

    def paging(self, size: int, parameter: str = "page") -> Paging:
        page = self.query.get(parameter, "1")
        if not (page.isdecimal() and len(page) < 10 and int(page)):
            raise UsageError(f"{page!r} is not a page number.")
        return Paging(int(page), size, parameter)

    def catalog(self) -> tuple[app_questions.Catalog | None, str | None]:
        """What the app defines, or else why it does not load."""
        try:
            return self.site.app.ask(app_questions.catalog), None
        except UsageError as error:
            return None, str(error)

    def text(self, field: str) -> str:
        """A field of the form, with the line ends that were typed."""
        value = self.form.get(field)
        return value.replace("\r\n", "\n") if isinstance(value, str) else ""

    def texts(self, field: str) -> list[str]:
        return [value for value in self.form.getlist(field) if isinstance(value, str)]

    def number(self, field: str, kind: Callable[[str], Any] = int, *, least: float = 1) -> Any:
        text = self.text(field).strip()
        try:
            if not text or least <= kind(text) < 2**53:
                return kind(text) if text else None
        except ValueError:
            pass
        raise FieldsError("Check the form.", {field: [f"Give a number from {least}."]})

    def link(
        self, path: str | None = None, keep: Collection[str] | None = None, **changes: Any
    ) -> str:
        """This page's URL with some parameters changed. None drops one; the page starts over."""
        kept = {k: v for k, v in self.query.items() if (k != "page" if keep is None else k in keep)}
        query = urlencode({k: v for k, v in (kept | changes).items() if v is not None})
        return (path or quote(self.request.url.path)) + (f"?{query}" if query else "")

    def render(self, template: str, status: int = 200, **context: Any) -> Response:
        """A page. A template in parts/ comes bare when a script asks for it, or else framed."""
        self.site.note_visit()
        is_bare = self.request.headers.get("accept") == "text/x-fragment"
        if template.startswith("parts/") and not is_bare:
            template, context["part"] = "framed.html", template
        notice = "" if is_bare else unquote(self.request.cookies.get(_NOTICE, ""))
        page = TEMPLATES.get_template(template).render(visit=self, notice=notice, **context)
        response = HTMLResponse(page.encode(errors="replace"), status)
        if notice:
            response.delete_cookie(_NOTICE)
        return response

    def go(self, path: str, notice: str = "") -> Response:
        """After a change: on to a page, which says once what was done."""
        # A form sent by script would follow a redirect unseen, and use up the notice.
        response: Response = RedirectResponse(path, 303)
        if self.is_scripted:
            response = Response(jsontext.dumps({"location": path}), media_type="application/json")
        if notice:
            response.set_cookie(_NOTICE, quote(notice[:400]), httponly=True, samesite="strict")
        return response

    @property
    def is_scripted(self) -> bool:
        return self.request.headers.get("accept") == "application/json"


def download(name: str, write: Callable[[Path], object]) -> Response:
    """A file that `write` makes, to be saved and never shown."""
    folder = Path(tempfile.mkdtemp(prefix="tracegrade-download-"))
    path = folder / f"download{Path(name).suffix}"
    try:
        write(path)
    except BaseException:
        shutil.rmtree(folder)
        raise
    return FileResponse(path, filename=name, background=BackgroundTask(shutil.rmtree, folder))


def json_download(name: str, value: Any) -> Response:
    return download(name, lambda path: path.write_text(jsontext.dumps(value, indent=2), "utf-8"))


def get(path: str, handle: Callable[..., Response]) -> Route:
    def endpoint(request: Request) -> Response:
        return handle(Visit(request), **request.path_params)

    return Route(path, endpoint)


def post(path: str, handle: Callable[..., Response]) -> Route:
    async def endpoint(request: Request) -> Response:
        async with request.form(max_files=1, max_part_size=MOST_BODY_BYTES) as form:
            return await run_in_threadpool(handle, Visit(request, form), **request.path_params)

    return Route(path, endpoint, methods=["POST"])


def found(look_up: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Look up what a page's path names."""
    try:
        return look_up(*arguments, **keywords)
    except UsageError as error:
        raise NotFoundError(str(error)) from None
