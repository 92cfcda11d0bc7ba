"""A table's Delta Lake log: follow it, add to it, and clear away its old entries.

A commit is the creation of the next numbered entry, which only one writer can win. Following the
log costs one read for each new entry, however long the log is.

Old entries are removed in ascending order. So while an entry that was read earlier, the anchor, is
still there, no later one has been removed, and a free number really is the next. Nothing here
relies on a clock to be correct.
"""

import math
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa

from tracegrade import jsontext
from tracegrade.errors import UsageError
from tracegrade.store import checkpoints
from tracegrade.store.folder import DRAFT_PREFIX, Folder, OutcomeUnknownError
from tracegrade.store.snapshot import (
    PROTOCOL,
    SEALED,
    SHRUNK,
    SWEPT,
    Action,
    DataFile,
    Snapshot,
    mark_actions,
    now_us,
    stamp_of,
)
from tracegrade.store.spec import TableSpec

CHECKPOINT_EVERY = 100
_UNREADABLE = (ValueError, KeyError, TypeError, pa.ArrowException)
_LOAD_ATTEMPTS = 5
_RACE_SECONDS = 60
#: For so long, a writer on S3 saves a request by looking at its anchor only after its commit.
_TRUST_SECONDS = 2


class DamagedStoreError(UsageError):
    """A file of the store is missing or unreadable."""


@dataclass(frozen=True)
class Change:
    added: Sequence[DataFile] = ()
    removed: Sequence[DataFile] = ()
    marks: Mapping[str, int] = field(default_factory=dict)
    #: False when rows only move from one file to another.
    changes_rows: bool = True

    def fits(self, snapshot: Snapshot) -> bool:
        floor = snapshot.marks.get(SWEPT, 0)
        if self.changes_rows and not self.removed:
            floor = max(floor, snapshot.marks.get(SEALED, 0))
        return all(file.name in snapshot.by_name for file in self.removed) and all(
            (stamp_of(file.name) or 0) > floor for file in self.added
        )


class _Anchor(NamedTuple):
    """An entry that is known to be a true part of the log."""

    version: int
    entry: bytes
    seen_at: float


class DeltaLog:
    def __init__(self, table_folder: Folder, spec: TableSpec) -> None:
        self.folder = table_folder / "_delta_log"
        self._table_folder = table_folder
        self._spec = spec
        self._trust = _TRUST_SECONDS if table_folder.is_remote else 0
        self._lock = threading.RLock()
        self._snapshot = Snapshot()
        self._last_entry = b""
        self._anchor: _Anchor | None = None
        self._was_absent = False
        self._complete_metadata: object = None

    @property
    def last_seen(self) -> Snapshot:
        """The latest commit that this object knows of, without a look at the log."""
        return self._snapshot

    def snapshot(self) -> Snapshot:
        """The latest commit, by any writer."""
        with self._lock:
            if self._anchor:
                entries = self._entries_after(self._snapshot.version)
                if self._is_intact(self._anchor):
                    self._apply(entries)
                    self._move_anchor()
                    return self._snapshot
            self._load()
            return self._snapshot

    def commit(self, change: Change, holds: Callable[[Snapshot], bool] | None = None) -> bool:
        """Commit on top of the latest snapshot, unless `change` no longer fits or `holds` fails."""
        deadline = time.monotonic() + _RACE_SECONDS
        with self._lock:
            while (started := time.monotonic()) < deadline:
                if self._anchor and started < self._anchor.seen_at + self._trust:
                    self._apply(self._entries_after(self._snapshot.version))
                else:
                    self.snapshot()
                if not change.fits(self._snapshot) or (holds and not holds(self._snapshot)):
                    return False
                if self._add_entry(self._actions(change, self._snapshot)):
                    return True
        raise TimeoutError(f"Other writers kept {self.folder.url()} busy for {_RACE_SECONDS} s.")

    def clean(self, older_than: float) -> int:
        """Remove what a checkpoint has made needless for this many seconds. Says how many files."""
        older_than = max(older_than, 2 * self._trust)
        before = time.time() - older_than if older_than else math.inf
        names = sorted(entry.name for entry in self.folder.entries() if entry.modified <= before)
        kept = max((checkpoints.version_of(name) or 0 for name in names), default=0)
        needless = [name for name in names if name[:20].isdecimal() and int(name[:20]) < kept]
        if older_than:  # a young draft is about to become an entry
            needless += [name for name in names if name.startswith(DRAFT_PREFIX)]
        for name in needless:
            self.folder.remove(name)
        return len(needless)

    def _entries_after(self, version: int) -> list[bytes]:
        entries: list[bytes] = []
        while (entry := self._entry(version + len(entries) + 1)) is not None:
            entries.append(entry)
        return entries

    def _apply(self, entries: Sequence[bytes]) -> None:
        if entries:
            try:
                self._snapshot = self._snapshot.after(map(_parse, entries), self._spec.schema)
            except _UNREADABLE as error:
                version = self._snapshot.version
                raise self._damaged(f"an entry after {version} is unreadable") from error
            self._last_entry = entries[-1]

    def _is_intact(self, anchor: _Anchor) -> bool:
        return self._entry(anchor.version) == anchor.entry

    def _move_anchor(self) -> None:
        self._anchor = _Anchor(self._snapshot.version, self._last_entry, time.monotonic())

    def _load(self) -> None:
        """Start again from the newest checkpoint, and again if a clean-up overtakes us."""
        self._anchor = None
        if self._was_absent and self._snapshot.version < 0 and not self._table_folder.names():
            return
        self._was_absent = False
        for _ in range(_LOAD_ATTEMPTS):
            names = sorted(self.folder.names(), reverse=True)
            last = next((int(name[:20]) for name in names if name[:20].isdecimal()), None)
            if last is None:
                if any(map(stamp_of, self._table_folder.names())):
                    continue
                self._snapshot, self._was_absent = Snapshot(), True
                return
            first = next(filter(None, map(checkpoints.version_of, names)), 0)
            if (entry := self._entry(first)) is None:
                continue
            try:
                actions = checkpoints.read(self.folder, first) if first else _parse(entry)
                listed = self.folder.each(self._entry, range(first + 1, last + 1))
                entries = [entry for entry in listed if entry is not None]
                if actions is None or len(entries) < len(listed):
                    continue
                entries += self._entries_after(last)
                start = replace(Snapshot().after([actions], self._spec.schema), version=first)
                latest = start.after(map(_parse, entries), self._spec.schema)
            except _UNREADABLE as error:
                raise self._damaged(f"version {first} or a later one is unreadable") from error
            if self._entry(first) == entry:
                self._snapshot, self._last_entry = latest, [entry, *entries][-1]
                self._move_anchor()
                return
        raise self._damaged("entries are missing")

    def _add_entry(self, actions: list[Action]) -> bool:
        version = self._snapshot.version + 1
        entry = "".join(f"{jsontext.dumps(action)}\n" for action in actions).encode()
        if version == 0:
            self.folder.make()
        is_created = self.folder.create(_entry_name(version), entry)
        try:
            # If a reply was lost and the request repeated, the entry in the way is our own.
            found = entry if is_created else self._entry(version)
            if found in (entry, None) and self._is_cleaned_past():
                self._anchor = None
                raise OSError("the log was cleaned while this writer was stalled")
        except OSError as error:
            raise OutcomeUnknownError(f"A commit to {self.folder.url()} failed: {error}") from error
        if found != entry:
            if found is not None and self._anchor:
                self._apply([found])
            return False
        self._apply([entry])
        self._move_anchor()
        if version and version % CHECKPOINT_EVERY == 0:
            # The commit stands without it, and the next checkpoint makes up for this one.
            with suppress(OSError):
                checkpoints.write(self.folder, self._snapshot)
        return True

    def _is_cleaned_past(self) -> bool:
        if self._anchor is None:
            return any(map(checkpoints.version_of, self.folder.names()))
        return not self._is_intact(self._anchor)

    def _actions(self, change: Change, snapshot: Snapshot) -> list[Action]:
        now_ms, changes_rows = now_us() // 1000, change.changes_rows
        marks = {name: max(to, snapshot.marks.get(name, 0)) for name, to in change.marks.items()}
        if change.removed and changes_rows:
            marks[SHRUNK] = snapshot.version + 1
        operation = "OPTIMIZE" if not changes_rows else "UPDATE" if change.removed else "WRITE"
        # The id makes each entry unlike any other, so that a writer can recognise its own.
        about = {"timestamp": now_ms, "operation": operation, "txnId": str(uuid.uuid4())}
        removal = {"deletionTimestamp": now_ms, "dataChange": changes_rows}
        return [
            {"commitInfo": about},
            *self._schema_actions(snapshot),
            *mark_actions(marks),
            *({"remove": {"path": file.name, **removal}} for file in change.removed),
            *({"add": {**file.add, "dataChange": changes_rows}} for file in change.added),
        ]

    def _schema_actions(self, snapshot: Snapshot) -> list[Action]:
        """What creates the table, or adds the columns that it lacks."""
        if snapshot.metadata is self._complete_metadata:
            return []
        spec = self._spec
        fields = jsontext.loads(snapshot.metadata.get("schemaString", "{}")).get("fields", [])
        missing = set(spec.schema.names).difference(field["name"] for field in fields)
        if not missing:
            self._complete_metadata = snapshot.metadata
            return []
        from deltalake import Schema

        wanted = jsontext.loads(Schema.from_arrow(spec.schema).to_json())["fields"]
        fields += [field for field in wanted if field["name"] in missing]
        metadata = snapshot.metadata or {
            "id": str(uuid.uuid4()),
            "name": spec.name,
            "format": {"provider": "parquet", "options": {}},
            "partitionColumns": [],
            "createdTime": now_us() // 1000,
            "configuration": {},
        }
        schema = jsontext.dumps({"type": "struct", "fields": fields})
        return [PROTOCOL, {"metaData": {**metadata, "schemaString": schema}}]

    def _entry(self, version: int) -> bytes | None:
        return self.folder.read(_entry_name(version))

    def _damaged(self, problem: str) -> DamagedStoreError:
        return DamagedStoreError(
            f"The log in {self.folder.url()} is damaged: {problem}. Restore it from a backup."
        )


def _entry_name(version: int) -> str:
    return f"{version:020d}.json"


def _parse(entry: bytes) -> list[Action]:
    if not entry:
        raise ValueError("empty entry")
    return [jsontext.loads(line) for line in entry.splitlines() if line]
