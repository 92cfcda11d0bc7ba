"""The records in an xlsx workbook. Cells are read as text, as they are from its CSV."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from tracegrade.errors import UsageError
from tracegrade.evaluation.files.tables import Cells, header_score, table_records

MAX_UNPACKED_BYTES = 2**30
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"


def workbook_records(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    with path.open("rb") as file:
        if file.read(4) == _OLE_SIGNATURE:
            raise UsageError(f"{path} has a password or is in the old xls format. Save it anew.")
        try:
            sheet = _data_sheet(file, path)
            yield from table_records(_cells(sheet, path), path)
        except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError, OSError) as error:
            raise UsageError(f"{path} is not a readable xlsx workbook: {error}.") from None


def _data_sheet(file: Any, path: Path) -> Any:
    import openpyxl

    if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
        raise UsageError(f"{path} unpacks to more than 1 GB. Save it as CSV.")
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
    sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    for sheet in sheets:
        sheet.reset_dimensions()  # Some writers state a wrong size, which would cut rows off.
    with_header = [sheet for sheet in sheets if _has_header(sheet)]
    if len(with_header) > 1:
        names = " and ".join(repr(sheet.title) for sheet in with_header)
        raise UsageError(f"{path}: the sheets {names} each hold rows. Hide or delete all but one.")
    return (with_header or sheets or workbook.worksheets)[0]


def _has_header(sheet: Any) -> bool:
    top = islice(sheet.iter_rows(values_only=True), 200)
    return any(header_score([cell for cell in row if isinstance(cell, str)]) for row in top)


def _cells(sheet: Any, path: Path) -> Iterator[Cells]:
    from openpyxl.utils.escape import unescape

    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = []
        for cell in row:
            value = cell.value
            if cell.data_type == "e":
                raise UsageError(f"{path}, cell {cell.coordinate}: holds the error {value}.")
            if isinstance(value, str):
                cells.append(unescape(value).replace("\r\n", "\n"))
            else:
                cells.append("" if value is None else _as_shown(value, cell.number_format))
        yield f"row {number}", cells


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
