"""Datasets, as a log of changes in one table, so that each version is one atomic commit."""

import pyarrow as pa

from tracegrade.store.spec import TableSpec
from tracegrade.store.wire import TIMESTAMP

#: One for each version, with the dataset's settings. Those of a deleted dataset are NULL.
VERSION = "version"
#: An example that a version added or rewrote.
EXAMPLE = "example"
#: The end of the example at a position. A rewrite has one too, so that erasing the new text with
#: its trace does not bring the old text back.
REMOVAL = "removal"

DATASET_LOG = TableSpec(
    "datasets",
    pa.schema(
        [
            ("dataset_id", pa.string()),
            ("version", pa.int64()),
            ("kind", pa.string()),
            ("created_at", TIMESTAMP),
            ("change", pa.string()),  # what the version did, in words
            ("settings", pa.string()),  # JSON, as are input, reference and extra
            ("position", pa.int64()),
            ("test_case_id", pa.string()),
            ("input", pa.string()),
            ("reference", pa.string()),
            ("extra", pa.string()),
            ("trace_ids", pa.list_(pa.string())),
        ]
    ),
    trace_column="trace_ids",
    ranged=("dataset_id",),
)


SQL_VIEWS = {
    "dataset_examples": f"""
        select dataset_id, position, test_case_id, input, reference, extra, trace_ids
        from stored.{DATASET_LOG.name}
        where kind != '{VERSION}'
        qualify kind = '{EXAMPLE}' and row_number() over (
            partition by dataset_id, position order by version desc, kind = '{EXAMPLE}' desc
        ) = 1
    """,
}
