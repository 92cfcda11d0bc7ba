"""A table as of one commit, and the Delta Lake actions that lead from one commit to the next."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import pyarrow as pa

from tracegrade import jsontext
from tracegrade.errors import UsageError

#: One line of a log entry, such as `{"add": {...}}`.
Action = dict[str, Any]

PROTOCOL: Action = {"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}

# Marks are numbers that only rise. Delta keeps them as applications' transaction versions.
#: No rows will be added with a stamp up to this one.
SEALED = "tracegrade.sealed"
#: No file will be added with a stamp up to this one, so those that are not live may be removed.
SWEPT = "tracegrade.swept"
#: The last version that took rows away.
SHRUNK = "tracegrade.shrunk"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def now_us() -> int:
    return time.time_ns() // 1000


def to_us(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def from_us(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def stamp_of(file_name: str) -> int | None:
    """When the writing of a data file began, in microseconds. None if the file is not ours."""
    stamp = file_name.partition("-")[0]
    return int(stamp) if stamp.isdecimal() and file_name.endswith(".parquet") else None


@dataclass(frozen=True, eq=False)
class DataFile:
    """One Parquet file of a table. It never changes."""

    name: str
    size: int
    rows: int
    #: The least and greatest value of each ranged column; times in microseconds.
    ranges: Mapping[str, tuple[Any, Any]]
    nulls: Mapping[str, int]
    #: The version of its derived columns.
    revision: int
    #: How many columns it has: a file written before a column was added has fewer.
    width: int
    #: The body of its `add` action.
    add: Mapping[str, Any] = field(repr=False)
    #: The files whose rows it took over, if this process saw that happen.
    replaces: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def from_action(cls, add: Mapping[str, Any], schema: pa.Schema) -> "DataFile":
        stats, tags = jsontext.loads(add["stats"]), add.get("tags") or {}
        ranges = {}
        for column, least in stats.get("minValues", {}).items():
            ends = least, stats["maxValues"][column]
            if column in schema.names and pa.types.is_timestamp(schema.field(column).type):
                ends = to_us(datetime.fromisoformat(least)), to_us(datetime.fromisoformat(ends[1]))
            ranges[column] = ends
        return cls(
            name=add["path"],
            size=add["size"],
            rows=stats["numRecords"],
            ranges=ranges,
            nulls=stats.get("nullCount", {}),
            revision=int(tags.get("revision", 0)),
            width=int(tags.get("width", 0)),
            add=add,
        )


@dataclass(frozen=True, eq=False)
class Snapshot:
    #: -1 until the first commit.
    version: int = -1
    by_name: Mapping[str, DataFile] = field(default_factory=dict)
    marks: Mapping[str, int] = field(default_factory=dict)
    #: The body of the latest `metaData` action.
    metadata: Mapping[str, Any] = field(default_factory=dict)
    #: Shared by the snapshots that follow from one reading of the log.
    lineage: object = field(default_factory=object)

    @cached_property
    def files(self) -> tuple[DataFile, ...]:
        return tuple(self.by_name.values())

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    def after(self, commits: Iterable[list[Action]], schema: pa.Schema) -> "Snapshot":
        """The table once these commits, the next in line, have been applied."""
        version, metadata = self.version, self.metadata
        files, marks = dict(self.by_name), dict(self.marks)
        for actions in commits:
            version += 1
            removed = tuple(action["remove"]["path"] for action in actions if "remove" in action)
            for name in removed:
                files.pop(name, None)
            for action in actions:
                if add := action.get("add"):
                    file = DataFile.from_action(add, schema)
                    files[file.name] = (
                        file if add["dataChange"] else replace(file, replaces=removed)
                    )
                elif mark := action.get("txn"):
                    marks[mark["appId"]] = mark["version"]
                elif "metaData" in action:
                    metadata = action["metaData"]
                elif "protocol" in action:
                    _check_protocol(action["protocol"])
        return Snapshot(version, files, marks, metadata, self.lineage)

    def actions(self) -> list[Action]:
        """The actions that make this table from nothing."""
        return [
            PROTOCOL,
            {"metaData": self.metadata},
            *mark_actions(self.marks),
            *({"add": {**file.add, "dataChange": False}} for file in self.files),
        ]


def mark_actions(marks: Mapping[str, int]) -> list[Action]:
    return [{"txn": {"appId": name, "version": value}} for name, value in marks.items()]


def _check_protocol(protocol: Mapping[str, Any]) -> None:
    if any(protocol[role] > most for role, most in PROTOCOL["protocol"].items()):
        raise UsageError(
            f"Another program has switched on Delta Lake features that tracegrade does not have "
            f"(reader version {protocol['minReaderVersion']}, writer version "
            f"{protocol['minWriterVersion']}) in this store. Restore it from a backup."
        )
