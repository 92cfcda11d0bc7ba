"""What Linux knows of a running process."""

from contextlib import suppress
from pathlib import Path


def peak_mb(pid: int | str = "self") -> float:
    # Unlike getrusage, this does not start from the peak of the process that started this one.
    return _megabytes(Path(f"/proc/{pid}/status"), "VmHWM:")


def family_peak_mb(pid: int) -> float:
    """Exact for one process. For several it errs low: shared pages count once, and only now."""
    members = family(pid)
    now = sum(_megabytes(Path(f"/proc/{member}/smaps_rollup"), "Pss:") for member in members)
    return max(now, *map(peak_mb, members))


def family(pid: int) -> list[int]:
    """A process and all its descendants."""
    children: list[int] = []
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # A thread may end meanwhile.
            children += map(int, (thread / "children").read_text().split())
    return [pid, *(member for child in children for member in family(child))]


def _megabytes(file: Path, field: str) -> float:
    return int(file.read_text().partition(field)[2].split()[0]) * 1024 / 10**6
