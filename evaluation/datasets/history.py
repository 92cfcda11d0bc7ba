"""Read a dataset's log of changes into versions, and add a version to it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tracegrade import jsontext
from tracegrade.errors import UnknownNameError, UsageError
from tracegrade.evaluation.datasets.dataset import Dataset, DatasetSettings, DatasetVersion
from tracegrade.evaluation.files import Example
from tracegrade.store import Store
from tracegrade.store.dataset_tables import DATASET_LOG, EXAMPLE, REMOVAL, VERSION
from tracegrade.store.store import Location

Entry = dict[str, Any]

_OUTLINE = ("dataset_id", "version", "kind", "created_at", "change", "settings", "position")
_KIND_ORDER = {REMOVAL: 0, EXAMPLE: 1, VERSION: 2}


def list_datasets(*, store: Location = None) -> list[DatasetVersion]:
    """The latest version of each dataset, by name."""
    entries = _entries(Store.open(store), None, _OUTLINE)
    latest = {
        header["dataset_id"]: _version(header, len(live)) if header["settings"] else None
        for header, live in _replay(entries)
    }
    return [version for version in latest.values() if version]


def list_versions(dataset_id: str, *, store: Location = None) -> list[DatasetVersion]:
    """Oldest first."""
    store = Store.open(store)
    replay = _replay(_entries(store, [dataset_id], _OUTLINE))
    versions = [_version(header, len(live)) for header, live in replay if header["settings"]]
    if not versions:
        raise _unknown(dataset_id, store)
    return versions


def load_dataset(dataset_id: str, *, store: Location = None) -> Dataset:
    """The latest version of `name`, or version 3 of `name@3`."""
    store = Store.open(store)
    pinned = re.fullmatch(r"(.*)@v?([0-9]{1,9})", dataset_id)
    name = pinned[1] if pinned else dataset_id
    entries = _entries(store, [name])
    if pinned:
        entries = [entry for entry in entries if entry["version"] <= int(pinned[2])]
    draft = Draft(name, entries)
    if pinned and (draft.settings is None or draft.version != int(pinned[2])):
        versions = list_versions(name, store=store)
        raise UsageError(
            f"The dataset {name} has no version {pinned[2]}. "
            f"It has versions {versions[0].version} to {versions[-1].version}."
        )
    if draft.settings is None:
        raise _unknown(name, store)
    return draft.dataset()


@dataclass
class Saved:
    """What a change did. One that changes nothing makes no version."""

    dataset: Dataset
    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    is_new_version: bool = False


class Draft:
    """The latest version of a dataset, open for editing. `settings` is None if there is none."""

    def __init__(self, dataset_id: str, entries: list[Entry]) -> None:
        self.dataset_id = dataset_id
        self._header: Entry = {"version": 0, "settings": None}
        live: dict[int, Entry] = {}
        for self._header, live in _replay(entries):  # noqa: B007
            pass
        self.version: int = self._header["version"]
        self.settings = _settings(self._header)
        self._stored = {live[at]["test_case_id"]: live[at] for at in sorted(live)}
        self._end = max((entry["position"] or 0 for entry in entries), default=0) + 1
        self.examples = {case_id: _example(entry) for case_id, entry in self._stored.items()}
        self._unedited = dict(self.examples)

    def last_changed_in(self, test_case_id: str) -> int:
        return self._stored[test_case_id]["version"]

    def dataset(self, header: Entry | None = None) -> Dataset:
        version = _version(header or self._header, len(self.examples))
        return Dataset(**vars(version), examples=list(self.examples.values()))

    def next_version(self) -> tuple[Saved, list[Entry]]:
        """The entries that take the stored version to this one."""
        assert self.settings is not None
        added: list[str] = []
        changed, entries = [], []
        for case_id, example in self.examples.items():
            if example is self._unedited.get(case_id):
                continue
            columns, old = _columns(example), self._stored.get(case_id)
            if old is None:
                entries.append({**columns, "position": self._end + len(added)})
                added.append(case_id)
            elif any(old[name] != value for name, value in columns.items()):
                entries.append({**columns, "position": old["position"]})
                changed.append(case_id)
        removed = [case_id for case_id in self._stored if case_id not in self.examples]
        for case_id in changed + removed:
            entries.append({"kind": REMOVAL, "position": self._stored[case_id]["position"]})

        counts = {"added": added, "changed": changed, "removed": removed}
        words = [f"{verb} {len(ids):,}" for verb, ids in counts.items() if ids]
        if self.settings != (before := _settings(self._header)):
            words.insert(0, "changed settings" if before else "created")
        if not words:
            return Saved(self.dataset()), []
        header = _header(self.dataset_id, self.version + 1, ", ".join(words), self.settings)
        stamp = {"dataset_id": self.dataset_id, "version": header["version"]}
        saved = Saved(self.dataset(header), added, changed, removed, is_new_version=True)
        return saved, [header, *(entry | stamp for entry in entries)]


class _OvertakenError(Exception):
    """Another editor saved a version first."""


def save(store: Store, edits: dict[str, Callable[[Draft], None]]) -> list[Saved]:
    """Apply an edit to each dataset, in one commit. If another editor is first, edit theirs."""
    while True:
        logs = groupby(_entries(store, list(edits)), lambda entry: entry["dataset_id"])
        stored = {dataset_id: list(entries) for dataset_id, entries in logs}
        results, new, later = [], [], pc.scalar(False)
        for dataset_id, edit in edits.items():
            draft = Draft(dataset_id, stored.get(dataset_id, []))
            edit(draft)
            saved, entries = draft.next_version()
            results.append(saved)
            new += entries
            later |= (pc.field("dataset_id") == dataset_id) & (pc.field("version") > draft.version)

        def append_if_first(later_entries: pa.Table, new: list[Entry] = new) -> list[Entry]:
            if len(later_entries):
                raise _OvertakenError
            return new

        try:
            if new:
                store.table(DATASET_LOG).update(append_if_first, later)
        except _OvertakenError:
            continue
        return results


def edit_existing(store: Location, dataset_id: str, edit: Callable[[Draft], None]) -> Saved:
    opened = Store.open(store)

    def checked(draft: Draft) -> None:
        if draft.settings is None:
            raise _unknown(dataset_id, opened)
        edit(draft)

    return save(opened, {dataset_id: checked})[0]


def delete_dataset(dataset_id: str, *, store: Location = None) -> None:
    """Delete every version. Runs keep their own rows."""
    opened = Store.open(store)

    def leave_marker(entries: pa.Table) -> list[Entry]:
        if entries["settings"].null_count == len(entries):
            raise _unknown(dataset_id, opened)
        # A new dataset of this name counts on from here, so no run's version becomes ambiguous.
        return [_header(dataset_id, pc.max(entries["version"]).as_py() + 1, "deleted", None)]

    opened.table(DATASET_LOG).update(leave_marker, pc.field("dataset_id") == dataset_id)


def _entries(
    store: Store, dataset_ids: list[str] | None, columns: tuple[str, ...] | None = None
) -> list[Entry]:
    where = None if dataset_ids is None else pc.field("dataset_id").isin(dataset_ids)
    entries = store.table(DATASET_LOG).scan(columns, where).to_pylist()
    return sorted(entries, key=lambda e: (e["dataset_id"], e["version"], _KIND_ORDER[e["kind"]]))


def _replay(entries: list[Entry]) -> Iterator[tuple[Entry, dict[int, Entry]]]:
    """Each version's header, with its examples by position. The dict is reused."""
    for _, log in groupby(entries, lambda entry: entry["dataset_id"]):
        live: dict[int, Entry] = {}
        for entry in log:
            if entry["kind"] == VERSION:
                yield entry, live
            elif entry["kind"] == EXAMPLE:
                live[entry["position"]] = entry
            else:
                live.pop(entry["position"], None)


def _unknown(dataset_id: str, store: Store) -> UnknownNameError:
    known = (dataset.dataset_id for dataset in list_datasets(store=store))
    return UnknownNameError("dataset", dataset_id, known)


def _header(dataset_id: str, version: int, change: str, settings: DatasetSettings | None) -> Entry:
    return {
        "dataset_id": dataset_id,
        "version": version,
        "kind": VERSION,
        "created_at": datetime.now(UTC),
        "change": change,
        "settings": settings and jsontext.dumps(asdict(settings)),
    }


def _settings(header: Entry) -> DatasetSettings | None:
    return header["settings"] and DatasetSettings(**jsontext.loads(header["settings"]))


def _version(header: Entry, size: int) -> DatasetVersion:
    settings = _settings(header)
    assert settings is not None

    return DatasetVersion(
        header["dataset_id"],
        header["version"],
        header["created_at"],
        header["change"],
        settings,
        size,
    )


def _columns(example: Example) -> Entry:
    return {
        "kind": EXAMPLE,
        "test_case_id": example.test_case_id,
        "input": jsontext.dumps(example.input),
        "reference": None if example.reference is None else jsontext.dumps(example.reference),
        "extra": jsontext.dumps(example.extra) if example.extra else None,
        "trace_ids": example.trace_ids,
    }


def _example(entry: Entry) -> Example:
    return Example(
        entry["test_case_id"],
        jsontext.loads(entry["input"]),
        entry["reference"] and jsontext.loads(entry["reference"]),
        entry["trace_ids"] or [],
        jsontext.loads(entry["extra"]) if entry["extra"] else {},
    )
