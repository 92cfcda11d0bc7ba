"""One Delta table that any number of threads and processes read and write at once."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from tracegrade.errors import UsageError
from tracegrade.store import parquet
from tracegrade.store.appending import Appender
from tracegrade.store.delta_log import Change, DeltaLog
from tracegrade.store.folder import Folder, OutcomeUnknownError
from tracegrade.store.keys import distinct_keys
from tracegrade.store.snapshot import SEALED, SWEPT, DataFile, Snapshot, now_us
from tracegrade.store.spec import Rows, TableSpec, conform

if TYPE_CHECKING:
    from pyarrow.dataset import Dataset


class Added(NamedTuple):
    new: int
    duplicates: int


class Table:
    """Every change is atomic, and durable when its method returns. Rows have no order."""

    def __init__(self, folder: Folder, spec: TableSpec, on_commit: Callable[["Table"], None]):
        self.folder = folder
        self.spec = spec
        self.log = DeltaLog(folder, spec)
        self._on_commit = on_commit
        self._appender = Appender(self)

    def snapshot(self) -> Snapshot:
        return self.log.snapshot()

    def create(self) -> None:
        """Make the table's first commit now, with no rows, unless it has had one."""
        if self.snapshot().version < 0:
            self.folder.make()
            self.commit(Change(), lambda latest: latest.version < 0)

    def files(self) -> list[str]:
        """The paths or URLs of the latest commit's Parquet files."""
        return [self.folder.url(file.name) for file in self.snapshot().files]

    def scan(
        self, columns: Sequence[str] | None = None, where: pc.Expression | None = None
    ) -> pa.Table:
        while True:
            snapshot = self.snapshot()
            try:
                return self.dataset(snapshot.files).to_table(columns and list(columns), where)
            except OSError as error:
                self.raise_unless_swept(error, snapshot)

    def batches(
        self,
        columns: Sequence[str] | None = None,
        where: pc.Expression | None = None,
        files: Sequence[DataFile] | None = None,
    ) -> Iterator[pa.RecordBatch]:
        """Like `scan`, in bounded memory; of the latest commit's files unless others are given."""
        scanner = self.dataset(self.snapshot().files if files is None else files).scanner(
            columns and list(columns),
            where,
            batch_size=4096,
            batch_readahead=2,
            fragment_readahead=1,
            use_threads=False,
        )
        return (batch for batch in scanner.to_batches() if len(batch))

    def dataset(self, files: Sequence[DataFile]) -> "Dataset":
        """Some of the table's files, for pyarrow to scan."""
        import pyarrow.dataset as ds

        options = ds.ParquetFragmentScanOptions(
            pre_buffer=self.folder.is_remote, page_checksum_verification=True
        )
        kind = ds.ParquetFileFormat(default_fragment_scan_options=options)
        filesystem = self.folder.filesystem
        fragments = [
            kind.make_fragment(
                self.folder.path(file.name), filesystem, self._bounds(file), file_size=file.size
            )
            for file in files
        ]
        return ds.FileSystemDataset(fragments, self.spec.schema, kind, filesystem)

    def append(self, rows: Rows) -> Added:
        """Add rows, leaving out each whose key is already there or comes earlier in `rows`."""
        table = self.spec.as_table(rows)
        new = self._appender.append(table) if len(table) else 0
        if new:
            self._on_commit(self)
        return Added(new, len(table) - new)

    def upsert(self, rows: Rows) -> None:
        """Add rows in place of those with the same keys. Of two in `rows`, the later counts."""
        table = conform(self.spec.as_table(rows), self.spec.schema)
        if len(table):
            table = table[::-1]
            table = table.take(distinct_keys(table, self.spec.key)[1])
            self._replace(same_key(table, self.spec.key), lambda files: table)

    def update(
        self, change: Callable[[pa.Table], Rows], where: pc.Expression | None = None
    ) -> None:
        """Replace the rows that match, if any, by `change(rows)`, as if nobody else were writing.

        `change` is called again if another writer touches such rows first. It may raise to abort.
        """
        where = pc.scalar(True) if where is None else where
        self._replace(
            where,
            lambda files: self.spec.as_table(change(self.dataset(files).to_table(filter=where))),
        )

    def delete(self, where: pc.Expression) -> int:
        """Take rows out, and say how many. The files that held them stay until a vacuum."""
        return self._replace(where, None)

    def matches(self, files: Sequence[DataFile], where: pc.Expression) -> dict[DataFile, int]:
        """How many rows match in each file that has any."""
        counts = {file: self.dataset([file]).count_rows(where, use_threads=False) for file in files}
        return {file: count for file, count in counts.items() if count}

    def rewrite(
        self,
        files: Sequence[DataFile],
        *,
        without: pc.Expression | None = None,
        extra: pa.Table | None = None,
        refill: bool = False,
        on_part: Callable[[], None] = lambda: None,
    ) -> list[DataFile]:
        """Copy the rows of `files` into one file, up to date and not yet committed."""
        spec, schema = self.spec, self.spec.schema
        widest = max(files, key=lambda file: file.width, default=None)
        if widest and widest.width > len(schema):
            # A later release has added columns, which must survive.
            with parquet.open_file(self.folder, widest) as source:
                added = [field for field in source.schema_arrow if field.name not in schema.names]
            schema = pa.schema([*schema, *added])

        def parts() -> Iterator[pa.Table]:
            for file in files:
                is_stale = refill or file.revision < spec.revision or file.width < len(spec.schema)
                for part in self._read(file, without):
                    on_part()
                    yield spec.with_derived(conform(part, schema)) if is_stale else part
            if extra is not None:
                yield spec.with_derived(extra)

        stamp = self.new_stamp(self.snapshot())
        file = parquet.write_file(self.folder, spec, parts(), stamp=stamp, schema=schema)
        return [file] if file else []

    def commit(self, change: Change, holds: Callable[[Snapshot], bool] | None = None) -> bool:
        """Commit new files, or else remove them."""
        try:
            if self.log.commit(change, holds):
                return True
        except (OSError, UsageError) as error:
            # Files that may have been committed are left for a vacuum to judge.
            if not isinstance(error, OutcomeUnknownError):
                self._discard(change.added)
            raise
        self._discard(change.added)
        return False

    def new_stamp(self, snapshot: Snapshot) -> int:
        """The stamp for a new file. The log comes first, so files without one mean damage."""
        if snapshot.version < 0:
            self.folder.make()
            self.log.commit(Change(), lambda latest: latest.version < 0)
        return max(now_us(), *(snapshot.marks.get(mark, 0) + 1 for mark in (SEALED, SWEPT)))

    def raise_unless_swept(self, error: OSError, snapshot: Snapshot) -> None:
        """A failure to read is forgiven, to be tried again, if files have been removed since."""
        if isinstance(error, OutcomeUnknownError):
            raise error
        if self.snapshot().marks.get(SWEPT) == snapshot.marks.get(SWEPT):
            raise error

    def _replace(
        self, where: pc.Expression, replacement: Callable[[list[DataFile]], pa.Table] | None
    ) -> int:
        while True:
            seen = self.snapshot()
            try:
                counts = self.matches(seen.files, where)
                extra = replacement(list(counts)) if replacement else None
                if not counts and not extra:
                    return 0
                partly = [file for file, count in counts.items() if count < file.rows]
                change = Change(self.rewrite(partly, without=where, extra=extra), list(counts))

                def no_new_match(latest: Snapshot, seen: Snapshot = seen) -> bool:
                    new = [file for file in latest.files if file.name not in seen.by_name]
                    return not self.matches(new, where)

                if self.commit(change, no_new_match if replacement else None):
                    break
            except OSError as error:
                self.raise_unless_swept(error, seen)
        self._on_commit(self)
        return sum(counts.values())

    def _read(self, file: DataFile, without: pc.Expression | None) -> Iterator[pa.Table]:
        kept, start = None, 0
        if without is not None:
            # Once for the file, because preparing a test against many values is slow.
            keep = {"keep": ~pc.coalesce(without, pc.scalar(False))}
            kept = self.dataset([file]).to_table(keep, use_threads=False)["keep"]
        with parquet.open_file(self.folder, file) as source:
            for part in parquet.read_parts(source):
                yield part if kept is None else part.filter(kept.slice(start, len(part)))
                start += len(part)

    def _discard(self, files: Sequence[DataFile]) -> None:
        for file in files:
            with suppress(OSError):
                self.folder.remove(file.name)

    def _bounds(self, file: DataFile) -> pc.Expression:
        """What holds for each of a file's rows, by which pyarrow skips it unopened."""
        bounds = pc.scalar(True)
        for name, ends in file.ranges.items():
            if name in self.spec.ranged and not file.nulls.get(name):
                least, greatest = (pa.scalar(e, self.spec.schema.field(name).type) for e in ends)
                bounds &= (pc.field(name) >= least) & (pc.field(name) <= greatest)
        return bounds


def same_key(rows: pa.Table, key: Sequence[str]) -> pc.Expression:
    """True for a row whose key one of `rows` has."""

    def joined(columns: Iterable[pc.Expression | pa.ChunkedArray]) -> pc.Expression:
        texts = [column.cast(pa.string()) for column in columns]
        return pc.binary_join_element_wise(
            *texts, "\0", null_handling="replace", null_replacement="\1"
        )

    # The test of each column on its own is what lets files be skipped.
    tests = [pc.field(name).isin(rows[name].unique()) for name in key]
    if len(key) > 1:
        tests.append(joined(map(pc.field, key)).isin(joined(rows[n] for n in key).unique()))
    return functools.reduce(operator.and_, tests)
