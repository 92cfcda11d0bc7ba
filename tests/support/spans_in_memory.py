"""Traces and rows from spans that never touch a disk, for tests that need many of them."""

import pyarrow as pa

from tests.support import otlp
from tracegrade.collector import decode
from tracegrade.dialects import span_facts
from tracegrade.extractors.reading import Loaded
from tracegrade.extractors.rows import row_of


def traces_of(spans):
    facts = span_facts(spans)
    columns = {name: table[name] for table in (spans, facts) for name in table.schema.names}
    (batch,) = pa.table(columns | {"received_at": spans["end_time"]}).combine_chunks().to_batches()
    return list(Loaded(batch["trace_id"].unique(), batch, None).traces())


def rows_of(trace):
    rows = [row_of(run, "id", {}, ()) for run in trace.runs()]
    assert not any("could not read" in (row.error or "") for row in rows)
    return rows


def only_row(spans, scope="app"):
    (trace,) = traces_of(decode([otlp.request(spans, scope=scope)]))
    (row,) = rows_of(trace)
    return row
