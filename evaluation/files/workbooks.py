"""The records in an xlsx workbook. Cells are read as text, as they are from its CSV."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

from tracegrade.errors import UsageError
from tracegrade.evaluation.files.tables import Cells, header_score, table_records

MAX_UNPACKED_BYTES = 2**30
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"


def workbook_records(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    content = path.read_bytes()
    if content.startswith(_OLE_SIGNATURE):
        raise UsageError(f"{path} has a password or is in the old xls format. Save it anew.")
    try:
        parts = zipfile.ZipFile(BytesIO(content)).infolist()
        if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
            raise UsageError(f"{path} unpacks to more than 1 GB. Save it as CSV.")
        yield from table_records(_cells(content, path), path)
    except UsageError:
        raise
    except Exception as error:  # openpyxl passes on whatever zip and XML parsing raise.
        raise UsageError(f"{path} is not a readable xlsx workbook: {error}.") from None


def _sheets(content: bytes, *, computed: bool) -> dict[str, Any]:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # about styles and extensions
        workbook = openpyxl.load_workbook(BytesIO(content), read_only=True, data_only=computed)
    sheets = {sheet.title: sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"}
    for sheet in sheets.values():
        sheet.reset_dimensions()  # Some writers state a wrong size, which would cut rows off.
    return sheets


def _data_sheet(sheets: dict[str, Any], path: Path) -> Any:
    with_header = [title for title, sheet in sheets.items() if _has_header(sheet)]
    if len(with_header) > 1:
        names = " and ".join(map(repr, with_header))
        raise UsageError(f"{path}: the sheets {names} each hold rows. Hide or delete all but one.")
    return sheets[(with_header or list(sheets))[0]]


def _has_header(sheet: Any) -> bool:
    top = islice(sheet.iter_rows(values_only=True), 200)
    return any(header_score([cell for cell in row if isinstance(cell, str)]) for row in top)


def _cells(content: bytes, path: Path) -> Iterator[Cells]:
    from openpyxl.utils.escape import unescape

    def text_of(cell: Any) -> str:
        if cell.data_type == "e":
            raise UsageError(f"{path}, cell {cell.coordinate}: holds the error {cell.value}.")
        if isinstance(cell.value, str):
            return unescape(cell.value).replace("\r\n", "\n")
        return "" if cell.value is None else _as_shown(cell.value, cell.number_format)

    sheet = _data_sheet(_sheets(content, computed=False), path)
    # openpyxl gives formulas or their results, never both. A missing result would read as blank.
    results: Iterator[tuple[int, Any]] | None = None
    for number, row in enumerate(sheet.iter_rows(), 1):
        if formulas := [index for index, cell in enumerate(row) if cell.data_type == "f"]:
            results = results or enumerate(_sheets(content, computed=True)[sheet.title].rows, 1)
            row = next(computed for at, computed in results if at == number)
            for index in formulas:
                if row[index].value is None and row[index].data_type == "n":
                    raise UsageError(
                        f"{path}, cell {row[index].coordinate}: a formula with no saved result. "
                        "Open and save the workbook, or store the cell as text."
                    )
        yield f"row {number}", [text_of(cell) for cell in row]


def _as_shown(value: Any, number_format: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, int | float):
        if number_format.endswith("%"):
            return f"{value * 100:.15g}%"
        text = str(value) if isinstance(value, int) else f"{value:.15g}"
        return text.zfill(len(number_format)) if re.fullmatch("0+", number_format) else text
    return str(value)
