"""A table's Delta Lake log: follow it, add to it, and clear away its old entries.

A commit is the creation of the next numbered entry, which only one writer can win. Following the
log costs one read for each new entry, however long the log is.

Old entries are removed in ascending order. So while the entry last read is still there, no later
one has been removed, and a free number really is the next. Nothing here relies on a clock.
"""

import math
import random
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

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
_LOAD_ATTEMPTS = 5
_RACE_SECONDS = 60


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


class DeltaLog:
    def __init__(self, table_folder: Folder, spec: TableSpec) -> None:
        self.folder = table_folder / "_delta_log"
        self._table_folder = table_folder
        self._spec = spec
        self._lock = threading.RLock()
        self._snapshot = Snapshot()
        self._last_entry: bytes | None = None
        self._complete_metadata: object = None

    @property
    def last_seen(self) -> Snapshot:
        """The latest commit that this object knows of, without a look at the log."""
        return self._snapshot

    def snapshot(self) -> Snapshot:
        """The latest commit, by any writer."""
        with self._lock:
            if self._last_entry is None or not self._follow(self._snapshot, self._last_entry):
                self._load()
            return self._snapshot

    def commit(self, change: Change, holds: Callable[[Snapshot], bool] | None = None) -> bool:
        """Commit on top of the latest snapshot, unless `change` no longer fits or `holds` fails."""
        deadline = time.monotonic() + _RACE_SECONDS
        with self._lock:
            while time.monotonic() < deadline:
                snapshot = self.snapshot()
                if not change.fits(snapshot) or (holds and not holds(snapshot)):
                    return False
                started = time.monotonic()
                if self._add_entry(self._actions(change, snapshot)):
                    return True
                # Writers that retry in step would go on colliding.
                time.sleep(random.random() * min(time.monotonic() - started, 0.05))
        raise TimeoutError(f"Other writers kept {self.folder.url()} busy for {_RACE_SECONDS} s.")

    def clean(self, older_than: float) -> int:
        """Remove what a checkpoint has made needless for this many seconds. Says how many files."""
        before = time.time() - older_than if older_than else math.inf
        names = sorted(entry.name for entry in self.folder.entries() if entry.modified <= before)
        kept = max((checkpoints.version_of(name) or 0 for name in names), default=0)
        needless = [name for name in names if name[:20].isdecimal() and int(name[:20]) < kept]
        if older_than:  # a young draft is about to become an entry
            needless += [name for name in names if name.startswith(DRAFT_PREFIX)]
        for name in needless:
            self.folder.remove(name)
        return len(needless)

    def _follow(self, start: Snapshot, start_entry: bytes | None) -> bool:
        """Apply the entries after `start`. False if the log has been cleaned past it."""
        entries: list[bytes] = []
        while (entry := self._entry(start.version + len(entries) + 1)) is not None:
            entries.append(entry)
        if start_entry is not None and self._entry(start.version) != start_entry:
            return False
        if entries:
            try:
                start = start.after(map(_parse, entries), self._spec.schema)
            except (ValueError, KeyError, TypeError) as error:
                raise self._damaged(f"an entry after {start.version} is unreadable") from error
        self._snapshot, self._last_entry = start, entries[-1] if entries else start_entry
        return True

    def _load(self) -> None:
        """Start again from the newest checkpoint, and again if a clean-up overtakes us."""
        for _ in range(_LOAD_ATTEMPTS):
            names = sorted(self.folder.names(), reverse=True)
            last = next((int(name[:20]) for name in names if name[:20].isdecimal()), None)
            if last is None:
                if any(map(stamp_of, self._table_folder.names())):
                    continue
                self._snapshot, self._last_entry = Snapshot(), None
                return
            first = next(filter(None, map(checkpoints.version_of, names)), 0)
            entry = self._entry(first)
            try:
                actions = checkpoints.read(self.folder, first) if first else entry and _parse(entry)
                start = replace(Snapshot().after([actions or []], self._spec.schema), version=first)
            except (ValueError, KeyError, TypeError, pa.ArrowException) as error:
                raise self._damaged(f"version {first} is unreadable") from error
            if entry and actions and self._follow(start, entry):
                if self._snapshot.version >= last:
                    return
                self._last_entry = None
        raise self._damaged("entries are missing")

    def _add_entry(self, actions: list[Action]) -> bool:
        before = self._snapshot
        entry = "".join(f"{jsontext.dumps(action)}\n" for action in actions).encode()
        if before.version < 0:
            self.folder.make()
        is_ours = self.folder.create(_entry_name(before.version + 1), entry)
        try:
            # If a reply was lost and the request repeated, the entry in the way is our own.
            found = entry if is_ours else self._entry(before.version + 1)
            is_ours = found == entry
            if (is_ours or found is None) and self._is_cleaned_past(before.version):
                raise OSError("the log was cleaned while this writer was stalled")
        except OSError as error:
            raise OutcomeUnknownError(f"A commit to {self.folder.url()} failed: {error}") from error
        if not is_ours:
            return False
        self._snapshot, self._last_entry = before.after([actions], self._spec.schema), entry
        if self._snapshot.version and self._snapshot.version % CHECKPOINT_EVERY == 0:
            # The commit stands without it, and the next checkpoint makes up for this one.
            with suppress(OSError):
                checkpoints.write(self.folder, self._snapshot)
        return True

    def _is_cleaned_past(self, version: int) -> bool:
        if version < 0:
            return any(map(checkpoints.version_of, self.folder.names()))
        return self._entry(version) != self._last_entry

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
