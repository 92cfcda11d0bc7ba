"""The records in a table: CSV with any usual separator, or a sheet of a workbook."""

import ast
import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

from tracegrade import jsontext
from tracegrade.errors import UsageError
from tracegrade.evaluation.files.keys import canonical_key
from tracegrade.evaluation.files.text import open_text
from tracegrade.spreadsheet import from_cell

#: A line's or row's place, and its cells as text.
Cells = tuple[str, list[str]]

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_ROWS = 50
_HEADER_NAMES = frozenset({"testCaseId", "input", "output", "reference"})
_JSON_COLUMNS = frozenset(
    {
        "input",
        "output",
        "reference",
        "context",
        "traceIds",
        "tools",
        "messages",
        "usage",
        "warnings",
    }
)
_PADDING = " \t\xa0"


def csv_records(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    csv.field_size_limit(2**31 - 1)
    with open_text(path) as file:
        top = list(islice(file, _HEADER_WITHIN_ROWS))
        if top and top[0].startswith("```"):
            raise UsageError(f"{path}, line 1: remove the Markdown code fence (```).")

        def best_header(separator: str) -> int:
            lines = csv.reader(top, delimiter=separator, skipinitialspace=True)
            return max(map(header_score, lines), default=0)

        separator = max(_SEPARATORS, key=best_header)
        yield from table_records(_csv_cells(chain(top, file), separator, path), path)


def _csv_cells(lines: Iterable[str], separator: str, path: Path) -> Iterator[Cells]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield f"line {line}", cells
            line = reader.line_num + 1
    except csv.Error:
        raise UsageError(
            f"{path}, line {line}: a quoted cell is not closed properly. "
            'Put the whole cell in quotes, and write a quote inside it as "".'
        ) from None


def header_score(cells: list[str]) -> int:
    """How many of the cells name a field."""
    return len(_HEADER_NAMES.intersection(_column(cell)[0] for cell in cells if len(cell) < 100))


def _column(cell: str) -> tuple[str, str]:
    """The field that a column fills, and the key within it: `input.question` has both."""
    name, dot, key = cell.strip().partition(".")
    if dot and canonical_key(name) in ("input", "output", "reference"):
        return canonical_key(name), key
    return canonical_key(cell.strip()), ""


def table_records(rows: Iterator[Cells], path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """One record for each row below the header. Titles above it and empty rows are passed over."""
    filled = (row for row in rows if any(map(str.strip, row[1])))
    top = list(islice(filled, _HEADER_WITHIN_ROWS))
    if not top:
        return
    header_at = max(range(len(top)), key=lambda index: header_score(top[index][1]))
    header_place, header = top[header_at]
    if not header_score(header):
        widest = max((cells for _, cells in top), key=lambda cells: sum(map(bool, cells)))
        found = ", ".join(repr(cell[:40]) for cell in widest[:8] if cell)
        raise UsageError(
            f"{path} has no header that names an `input` column. Found: {found}. "
            "Name the columns input, output, reference, context and testCaseId."
        )
    columns = _columns(header, f"{path}, {header_place}")
    width = columns[-1][0] + 1
    for place, cells in chain(top[header_at + 1 :], filled):
        if len(cells) > width and any(map(str.strip, cells[width:])):
            raise UsageError(
                f"{path}, {place}: more cells than the header has names ({width}). "
                "Name every column, and put text that holds the separator in quotes."
            )
        if cells != header:
            cells.extend([""] * (width - len(cells)))
            yield place, _record(columns, cells)


def _columns(header: list[str], where: str) -> list[tuple[int, str, str]]:
    columns = [(index, *_column(cell)) for index, cell in enumerate(header) if cell.strip()]
    keys: dict[str, set[str]] = {}
    for index, name, key in columns:
        taken = keys.setdefault(name, set())
        if taken and (not key or key in taken or "" in taken):
            raise UsageError(f"{where}: two columns fill {header[index].strip()!r}. Keep one.")
        taken.add(key)
    return columns


def _record(columns: list[tuple[int, str, str]], cells: list[str]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for index, name, key in columns:
        value: Any = normalize("NFC", cells[index].strip(_PADDING))
        if not value:
            # An empty answer is an answer, to be scored and not skipped.
            if name == "output" and not key:
                record[name] = ""
            continue
        if value[0] in "[{" and name in _JSON_COLUMNS:
            value = jsontext.parse_or_text(value)
            if name == "context" and isinstance(value, str):
                value = _python_list(value) or value
        elif value[0] == "'":
            value = from_cell(value)
        if key:
            record.setdefault(name, {})[key] = value
        else:
            record[name] = value
    if "error" in record and record.get("output") == "":
        del record["output"]
    return record


def _python_list(text: str) -> list[str] | None:
    """pandas writes a list of passages as `['a', 'b']`."""
    try:
        items = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
    return items if isinstance(items, list) and all(type(i) is str for i in items) else None
