"""The rows of a run's attempts: extracted from their traces, like any others."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from tracegrade import jsontext
from tracegrade.credentials import REDACTED
from tracegrade.evaluation.inference.runner import Attempt
from tracegrade.extractors import Selection, extract_rows
from tracegrade.rows import Row
from tracegrade.store import Store

SCORED_REDACTED = "Part of the output was redacted, and is scored as it was stored."


def rows_of(
    attempts: list[Attempt], store: Store, extractors: Iterable[Any], flow: str | None
) -> list[Row]:
    """Exactly one row for each attempt, in their order, whatever became of its trace."""
    extracted: defaultdict[str | None, list[Row]] = defaultdict(list)
    if trace_ids := [attempt.trace_id for attempt in attempts if attempt.trace_id]:
        for row in extract_rows(store, Selection(flow, trace_ids=trace_ids), extractors).rows():
            extracted[row.trace_id].append(row)
    return [_row(attempt, extracted.get(attempt.trace_id, [])) for attempt in attempts]


def _row(attempt: Attempt, extracted: list[Row]) -> Row:
    example = attempt.example
    row = extracted[0] if len(extracted) == 1 else _stand_in(attempt, extracted)
    row.test_case_id, row.reference, row.extra = (
        example.test_case_id,
        example.reference,
        example.extra,
    )
    if row.input is None:
        row.input = example.input
    if attempt.error is not None:
        # The stored error comes first: it is redacted, and a service's says more than "HTTP 500".
        error = None if attempt.timed_out else row.error
        row.output, row.error = None, error or attempt.error
    elif row.output is None and row.error is None and attempt.output is not None:
        row.output = attempt.output
        row.warnings.append("The trace holds no output, so this is the reply itself.")
    elif row.output != attempt.output and _was_redacted(row.output, attempt.output):
        row.warnings.append(SCORED_REDACTED)
    return row


def _stand_in(attempt: Attempt, extracted: list[Row]) -> Row:
    row = Row("", trace_ids=[attempt.trace_id] if attempt.trace_id else [])
    row.usage = dict.fromkeys(("durationMs", "inputTokens", "outputTokens", "costUsd"))
    row.usage["durationMs"] = attempt.duration_ms
    row.output = attempt.output
    if extracted:
        known = [part.context for part in extracted if part.context is not None]
        row.context = [entry for context in known for entry in context] if known else None
        row.warnings.append(
            f"The request ran {len(extracted)} flows, so the output is the reply itself. "
            "Name one of them as FLOW to grade that."
        )
    elif attempt.error is None:
        row.warnings.append("No spans to extract came back, so the output is the reply itself.")
    return row


def _was_redacted(stored: Any, real: Any) -> bool:
    return REDACTED in jsontext.as_text(stored) and REDACTED not in jsontext.as_text(real)
