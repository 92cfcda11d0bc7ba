"""Keep what users' code prints out of the data on standard output."""

import os
import sys
from typing import TextIO

_reserved: TextIO | None = None


def reserve_stdout() -> None:
    """For the rest of the process, only `data_stream()` writes to standard output.

    The descriptor itself is pointed at standard error, which also catches C code, child
    processes, and threads and exit handlers that outlive the run.
    """
    global _reserved
    if _reserved is None:
        sys.stdout.flush()
        _reserved = open(os.dup(1), "w", encoding="utf-8", newline="")  # noqa: SIM115
        os.dup2(2, 1)
        sys.stdout = sys.stderr


def data_stream() -> TextIO:
    return _reserved or sys.stdout
