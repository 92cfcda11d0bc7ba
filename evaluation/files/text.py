"""Open a user's text file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from tracegrade.errors import UsageError


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """UTF-8, with or without a byte-order mark and with any line ends."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise UsageError(
            f"{path}{_undecodable_line(path)} is not UTF-8 text. "
            "Save the file as UTF-8 (in a spreadsheet, as CSV UTF-8 or xlsx)."
        ) from None


def _undecodable_line(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8", errors="replace") as file:
        return next((f", line {n}" for n, line in enumerate(file, 1) if "\ufffd" in line), "")
