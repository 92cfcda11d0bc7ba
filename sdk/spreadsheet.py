"""CSV whose text stays text in a spreadsheet, which would run a cell such as `=HYPERLINK(…)`."""

import csv
import re
from collections.abc import Iterable, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, TextIO
from uuid import UUID

from tracegrade import jsontext

# Text that already looks guarded is guarded again, so that `from_cell` is an exact inverse.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@＝＋－＠])")
_PLAIN_NUMBER = re.compile(r"-[0-9]+(?:\.[0-9]+)?")


def as_cell(value: Any) -> str:
    """None is blank, a list or an object is JSON, and a would-be formula gets a leading `'`."""
    if value is None:
        return ""
    if isinstance(value, str):
        return f"'{value}" if _needs_guard(value) else value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID | timedelta):
        return str(value)
    return jsontext.dumps(value).strip('"')


def from_cell(text: str) -> str:
    """The text that `as_cell` was given."""
    return text[1:] if text.startswith("'") and _needs_guard(text[1:]) else text


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write rows as they come. Open `file` with `newline=""`."""
    writer = csv.writer(file)
    writer.writerow(map(as_cell, header))
    writer.writerows(map(as_cell, row) for row in rows)


def _needs_guard(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _PLAIN_NUMBER.fullmatch(text)
