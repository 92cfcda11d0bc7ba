"""Genkit's own trace files (`.genkit/traces/<traceId>`), as OTLP JSON."""

from decimal import Decimal
from typing import Any

from tracegrade.collector.refusals import MalformedError
from tracegrade.collector.values import as_otlp_pairs


def is_genkit_trace(document: Any) -> bool:
    return (
        isinstance(document, dict)
        and "traceId" in document
        and isinstance(document.get("spans"), dict)
    )


def as_otlp_request(trace: dict[str, Any]) -> dict[str, Any]:
    try:
        scopes = [
            {"scope": span.get("instrumentationLibrary"), "spans": [_span(span)]}
            for span in trace["spans"].values()
        ]
    except KeyError as error:
        raise MalformedError(f"A span of this Genkit trace has no {error}.") from None
    except (TypeError, AttributeError, ArithmeticError, ValueError):
        raise MalformedError("A span of this Genkit trace is not as Genkit writes it.") from None
    return {"resourceSpans": [{"scopeSpans": scopes}]}


def _span(span: dict[str, Any]) -> dict[str, Any]:
    return {
        "traceId": span["traceId"],
        "spanId": span["spanId"],
        "parentSpanId": span.get("parentSpanId"),
        "name": span["displayName"],
        "kind": f"SPAN_KIND_{span.get('spanKind') or 'INTERNAL'}",
        "startTimeUnixNano": _nanoseconds(span["startTime"]),
        "endTimeUnixNano": _nanoseconds(span.get("endTime")),
        "attributes": _attributes(span),
        "status": span.get("status"),
        "events": [_event(event) for event in (span.get("timeEvents") or {}).get("timeEvent", [])],
        "links": [
            {**(link.get("context") or {}), "traceState": None, "attributes": _attributes(link)}
            for link in span.get("links") or []
        ],
    }


def _event(event: dict[str, Any]) -> dict[str, Any]:
    return {
        "timeUnixNano": _nanoseconds(event["time"]),
        "name": event["annotation"].get("description"),
        "attributes": _attributes(event["annotation"]),
    }


def _attributes(owner: dict[str, Any]) -> list[dict[str, Any]]:
    return as_otlp_pairs(owner.get("attributes") or {})


def _nanoseconds(milliseconds: float | None) -> int:
    return int(Decimal(str(milliseconds or 0)) * 10**6)
