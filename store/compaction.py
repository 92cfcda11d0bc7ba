"""Merge a table's small files into larger ones, and bring outdated files up to date.

Files are merged with others of about their size, so a row is copied only a few times in its life,
and with their neighbours in time, so that ranges stay narrow.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from tracegrade.store.delta_log import Change
from tracegrade.store.snapshot import DataFile, Snapshot
from tracegrade.store.spec import TableSpec
from tracegrade.store.table import Table

TARGET_BYTES = 128 << 20
#: A tier is merged once it has this many files.
FAN_IN = 16
#: The top of the first tier.
TINY_BYTES = 64 << 10
_TIER_RATIO = 8
_MOST_FILES_AT_ONCE = 500
_LOOK_EVERY_SECONDS = 0.5


class _OvertakenError(Exception):
    """Another writer has replaced a file that is being merged."""


def merge(
    table: Table,
    files: Sequence[DataFile],
    *,
    refill: bool = False,
    on_part: Callable[[], None] = lambda: None,
) -> list[DataFile]:
    """Put one file in the place of `files`. Nothing if another writer changed one of them first."""
    before, looked_at = table.snapshot(), time.monotonic()
    names = {file.name for file in files}

    def go_on() -> None:
        nonlocal looked_at
        on_part()
        if time.monotonic() > looked_at + _LOOK_EVERY_SECONDS:
            if not names.issubset(table.snapshot().by_name):
                raise _OvertakenError
            looked_at = time.monotonic()

    if not names.issubset(before.by_name):
        return []
    try:
        merged = table.rewrite(files, refill=refill, on_part=go_on)
    except _OvertakenError:
        return []
    except OSError as error:
        table.raise_unless_swept(error, before)
        return []
    return merged if table.commit(Change(merged, files, changes_rows=False)) else []


def due(snapshot: Snapshot, spec: TableSpec) -> list[list[DataFile]]:
    """The merges that are worth their cost now, cheapest first."""
    tiers: dict[int, list[DataFile]] = defaultdict(list)
    for file in snapshot.files:
        if not _is_full(file):
            tiers[_tier(file)].append(file)
    return [
        group
        for _, files in sorted(tiers.items())
        if len(files) >= FAN_IN or sum(file.size for file in files) >= TARGET_BYTES
        for group in groups(files, spec)
        if len(group) >= FAN_IN or sum(file.size for file in group) >= TARGET_BYTES // 2
    ]


def possible(snapshot: Snapshot, spec: TableSpec) -> list[list[DataFile]]:
    """The merges that leave the fewest files."""
    small = [file for file in snapshot.files if not _is_full(file)]
    return [group for group in groups(small, spec) if len(group) > 1]


def outdated(snapshot: Snapshot, spec: TableSpec) -> list[list[DataFile]]:
    """Files that lack a column or have derived columns of an earlier version, newest first."""
    files = [f for f in snapshot.files if f.revision < spec.revision or f.width < len(spec.schema)]
    return list(groups(files, spec))[::-1]


def _is_full(file: DataFile) -> bool:
    return file.size >= TARGET_BYTES // 2


def _tier(file: DataFile) -> int:
    return math.ceil(math.log(max(file.size / TINY_BYTES, 1), _TIER_RATIO))


def groups(files: Sequence[DataFile], spec: TableSpec) -> Iterator[list[DataFile]]:
    """Neighbours that fit in one file."""
    column = spec.key_range or next(iter(spec.ranged), "")
    group: list[DataFile] = []
    size = 0
    for file in sorted(files, key=lambda file: (file.ranges.get(column, ()), file.name)):
        if group and (size + file.size > TARGET_BYTES or len(group) == _MOST_FILES_AT_ONCE):
            yield group
            group, size = [], 0
        group.append(file)
        size += file.size
    if group:
        yield group
