"""A running service as the target of a run."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2
from opentelemetry.context import get_current
from opentelemetry.trace import SpanKind, get_current_span, use_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from tracegrade import jsontext
from tracegrade.credentials import REDACTED
from tracegrade.errors import UsageError
from tracegrade.evaluation.inference.options import RunOptions, Service
from tracegrade.evaluation.inference.runner import Target
from tracegrade.phrases import excerpt
from tracegrade.scopes import scope_in, uninstrumented
from tracegrade.step_formats import Attributes, StepFormat
from tracegrade.steps import Step

CONTEXT_HEADER = "Tracegrade-Context"

_ERROR_TEXT_SHOWN = 500
_SHORTEST_SECRET = 4


class ServiceError(Exception):
    """An answer whose status is not 2xx."""


class _Request(StepFormat):
    """Marks the trace, but as no step: input and output are for the service's spans to say."""

    def opening(self, name: str) -> Attributes:
        return {"http.request.method": "POST"}


@contextmanager
def service_target(service: Service, options: RunOptions) -> Iterator[Target]:
    url = _checked_url(service.url)
    # Credentials hide in both, and this name is stored.
    name = str(url.copy_with(userinfo=b"", query=None, fragment=None))
    own_headers = {**_context_headers(options.context), **(service.headers or {})}
    secrets = [*own_headers.values(), url.password, *url.params.values()]
    secrets += _texts_in((options.context or {}).get("auth"))
    has_answered = False

    def call(value: Any) -> Any:
        nonlocal has_answered
        body = jsontext.dumps({service.body_key: value} if service.body_key else value)
        with Step(f"POST {url.path}", _Request("request"), kind=SpanKind.CLIENT), uninstrumented():
            parent: dict[str, str] = {}
            TraceContextTextMapPropagator().inject(parent)
            response = client.post(url, content=body.encode(), headers=parent)
            has_answered = True
            if not response.is_success:
                said = _without(secrets, response.headers.get("location") or response.text)
                status = f"HTTP {response.status_code} {excerpt(said, _ERROR_TEXT_SHOWN)}"
                raise ServiceError(status.strip())
        _join_genkits_trace(response.headers)
        is_json = "json" in response.headers.get("content-type", "")
        return jsontext.parse_or_text(response.text) if is_json else response.text

    def fatal_cause(error: BaseException) -> str | None:
        if isinstance(error, httpx2.ConnectError) and not has_answered:
            return f"Cannot reach {name}: {error}."
        return None

    with httpx2.Client(
        headers=_checked_headers({"Content-Type": "application/json", **own_headers}),
        # Rows must not share a session by way of a cookie.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=options.concurrency),
        # The runner's time-out comes first. This one frees the thread that it leaves behind.
        timeout=options.timeout and options.timeout + 1,
    ) as client:
        yield Target(name, call, fatal_cause)


def _join_genkits_trace(headers: Mapping[str, str]) -> None:
    """Genkit's flow server ignores `traceparent`, and names the trace that it began instead.

    A span of ours in that trace makes it the row's, with the run's label and origin.
    """
    trace_id, span_id = headers.get("x-genkit-trace-id"), headers.get("x-genkit-span-id")
    case = scope_in(get_current()).case
    if not case or trace_id in (None, case.trace_id):
        return
    named = TraceContextTextMapPropagator().extract({"traceparent": f"00-{trace_id}-{span_id}-01"})
    if (flow := get_current_span(named)).get_span_context().is_valid:
        case.step = None
        with use_span(flow), Step("eval:flow", _Request("request")):
            pass


def _checked_url(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text)
    except httpx2.InvalidURL as error:
        raise UsageError(f"The URL is not valid: {error}.") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise UsageError("The URL must start with http:// or https:// and a host.")
    return url


def _context_headers(context: Mapping[str, Any] | None) -> dict[str, str]:
    if not context:
        return {}
    headers = {CONTEXT_HEADER: json.dumps(dict(context), separators=(",", ":"))}
    auth = context.get("auth")
    token = auth.get("token") if isinstance(auth, dict) else auth
    if isinstance(token, str):
        headers["Authorization"] = token if " " in token else f"Bearer {token}"
    return headers


def _checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """The client's own complaint would quote the value, which may be a key, in a stored row."""
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise UsageError("A header's name may hold only letters, digits and dashes.")
        if not re.fullmatch(r"[\t -~]*", value.strip()):
            raise UsageError(f"The value of the header {name} must be ASCII text on one line.")
    return {name.lower(): value.strip() for name, value in headers.items()}


def _texts_in(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _texts_in(item)]
    return [value] if isinstance(value, str) else []


def _without(secrets: list[str], text: str) -> str:
    """Error pages like to quote the request."""
    for secret in secrets:
        for part in (secret, secret.rpartition(" ")[2]):
            if len(part) >= _SHORTEST_SECRET:
                text = text.replace(part, REDACTED)
    return text
