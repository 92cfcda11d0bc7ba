"""The records of a file in any format, each with its place."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tracegrade.errors import UsageError
from tracegrade.evaluation.files.json_values import json_values
from tracegrade.evaluation.files.keys import canonical_key
from tracegrade.evaluation.files.tables import csv_records
from tracegrade.evaluation.files.workbooks import workbook_records

_READERS = {
    ".csv": csv_records,
    ".tsv": csv_records,
    ".xlsx": workbook_records,
    ".xlsm": workbook_records,
}
_UNREADABLE = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".gz", ".zip", ".yaml", ".yml")
_SUFFIXES = (".json", ".jsonl", ".ndjson", *_READERS, *_UNREADABLE)


def as_path(file: str | Path) -> Path:
    """`-` is standard input."""
    return Path("/dev/stdin" if str(file) == "-" else file)


def is_table(file: str | Path) -> bool:
    return Path(file).suffix.lower() in _READERS


def names_a_file(text: str) -> bool:
    """Whether an argument that may also be a dataset's name is a file's."""
    return text == "-" or text.lower().endswith(_SUFFIXES) or Path(text).name != text


def read_values(file: str | Path) -> Iterator[tuple[str, Any]]:
    """Each item of a file as it was written, with its place. A file with none is refused."""
    path = as_path(file)
    suffix = path.suffix.lower()
    if not path.exists():
        raise UsageError(f"The file {path} does not exist.")
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a JSON, JSON Lines, CSV or xlsx file.")
    if suffix in _UNREADABLE:
        raise UsageError(f"Cannot read {path}. Save it as JSON, JSON Lines, CSV or xlsx.")
    values: Iterator[tuple[str, Any]] = _READERS.get(suffix, json_values)(path)
    first = next(values, None)
    if first is None:
        raise UsageError(f"{path} holds no rows.")
    yield first
    yield from values


def read_records(file: str | Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row of a file, with its place (`line 3`) and with fields under their usual names."""
    spelling = Spelling(file)
    for place, value in read_values(file):
        if not isinstance(value, dict):
            raise UsageError(f'{file}, {place}: a row must be an object, such as {{"input": ...}}.')
        yield place, spelling.corrected(value, place)


class Spelling:
    """Renames `Input` to `input`, and so on. Rows of a file have few different sets of keys."""

    def __init__(self, file: str | Path) -> None:
        self._file = file
        self._right: set[str] = set()

    def corrected(self, record: dict[str, Any], place: str) -> dict[str, Any]:
        if self._right.issuperset(record):
            return record
        corrected = {}
        for name, value in record.items():
            key = canonical_key(name)
            if key == name:
                self._right.add(name)
            elif key in record or key in corrected:
                raise UsageError(f"{self._file}, {place}: has both {name!r} and {key!r}. Keep one.")
            corrected[key] = value
        return corrected
