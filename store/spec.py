"""What a table is: its columns, what makes a row unique, and which traces a row comes from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import pyarrow as pa

Rows: TypeAlias = pa.Table | Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Derived:
    """Columns computed from the others. Upkeep fills them again when the version rises."""

    compute: Callable[[pa.Table], pa.Table]
    version: int


@dataclass(frozen=True, eq=False)
class TableSpec:
    """Defined at the top level of a `*_table.py` or `*_tables.py` here, where upkeep finds it.

    A later release may add columns, but not change or drop one. Delta Lake has no unsigned
    integers, durations or nanosecond timestamps.
    """

    name: str
    schema: pa.Schema
    #: The columns whose values are unique together.
    key: tuple[str, ...] = ()
    #: A trace id or a list of them. Deleting a trace deletes the rows that name it here.
    trace_column: str | None = None
    #: Each file's least and greatest values of these go into the log, so that readers can skip
    #: files. Ids and times only: deletion does not reach the log.
    ranged: tuple[str, ...] = ()
    #: A ranged column that is equal wherever the key is. Default: the first that is in the key.
    key_range: str | None = None
    #: Another that is nearly always equal, in case a sender changes the first.
    likely_key_range: str | None = None
    #: A timestamp column that `append` fills with the present time.
    stamp_column: str | None = None
    #: Columns that are looked up by value, and so get Bloom filters.
    looked_up: tuple[str, ...] = ()
    #: Parquet columns whose values seldom repeat: they get no dictionary, and always zstd.
    varied: tuple[str, ...] = ()
    derived: Derived | None = None

    @property
    def revision(self) -> int:
        return self.derived.version if self.derived else 0

    def with_derived(self, rows: pa.Table) -> pa.Table:
        if self.derived is None:
            return rows
        return with_columns(rows, self.derived.compute(rows))

    def as_table(self, rows: Rows) -> pa.Table:
        """Rows as Arrow. A column that the table lacks is a mistake, never dropped in silence."""
        names = rows.column_names if isinstance(rows, pa.Table) else set().union(*rows)
        if unknown := set(names).difference(self.schema.names):
            raise ValueError(f"The table {self.name} has no column {', '.join(sorted(unknown))}")
        return rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows, self.schema)


def with_columns(rows: pa.Table, more: pa.Table) -> pa.Table:
    return pa.table(_columns(rows) | _columns(more))


def conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """The schema's columns in its order and types, with NULL for those that are missing."""
    given = _columns(rows)
    columns = [
        given[field.name] if field.name in given else pa.nulls(len(rows), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def _columns(rows: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(rows.schema.names, rows.columns, strict=True))
