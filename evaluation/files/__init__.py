"""The one reader of users' files: JSON, JSON Lines, CSV and xlsx."""

from tracegrade.evaluation.files.examples import Example, as_examples, read_examples
from tracegrade.evaluation.files.identity import input_key
from tracegrade.evaluation.files.json_values import read_object
from tracegrade.evaluation.files.records import names_a_file, read_records
from tracegrade.evaluation.files.rows import read_rows

__all__ = [
    "Example",
    "as_examples",
    "input_key",
    "names_a_file",
    "read_examples",
    "read_object",
    "read_records",
    "read_rows",
]
