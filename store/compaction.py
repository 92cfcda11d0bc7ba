"""Merge a table's small files into larger ones, and bring outdated files up to date.

Files are merged with others of about their size, so a row is copied only a few times in its life,
and with their neighbours in time, so that ranges stay narrow.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from tracegrade.store.delta_log import Change
from tracegrade.store.snapshot import DataFile, Snapshot
from tracegrade.store.spec import TableSpec
from tracegrade.store.table import Table

TARGET_BYTES = 128 << 20
#: A tier is merged once it has this many files.
FAN_IN = 16
_SMALLEST_TIER_BYTES = 64 << 10
_TIER_RATIO = 8
_MOST_FILES_AT_ONCE = 500


def merge(table: Table, files: Sequence[DataFile], on_part: Callable[[], None]) -> bool:
    """Put one file in the place of `files`. False if another writer changed one of them first."""
    before = table.snapshot()
    if not all(file.name in before.by_name for file in files):
        return False
    try:
        merged = table.rewrite(files, on_part=on_part)
    except FileNotFoundError:
        table.raise_unless_outdated(before)
        return False
    return table.commit(Change(merged, files, changes_rows=False))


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
        for group in _groups(files, spec)
        if len(group) >= FAN_IN or sum(file.size for file in group) >= TARGET_BYTES // 2
    ]


def possible(snapshot: Snapshot, spec: TableSpec) -> list[list[DataFile]]:
    """The merges that leave the fewest files."""
    small = [file for file in snapshot.files if not _is_full(file)]
    return [group for group in _groups(small, spec) if len(group) > 1]


def outdated(snapshot: Snapshot, spec: TableSpec) -> list[list[DataFile]]:
    """Files that lack a column or have derived columns of an earlier version, newest first."""
    files = [f for f in snapshot.files if f.revision < spec.revision or f.width < len(spec.schema)]
    return list(_groups(files, spec))[::-1]


def _is_full(file: DataFile) -> bool:
    return file.size >= TARGET_BYTES // 2


def _tier(file: DataFile) -> int:
    return math.ceil(math.log(max(file.size / _SMALLEST_TIER_BYTES, 1), _TIER_RATIO))


def _groups(files: list[DataFile], spec: TableSpec) -> Iterator[list[DataFile]]:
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
