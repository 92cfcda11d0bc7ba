"""Delta Lake checkpoints: all of a table's live actions in one Parquet file."""

import re

import pyarrow as pa
import pyarrow.parquet as pq

from tracegrade import jsontext
from tracegrade.store.folder import Folder
from tracegrade.store.snapshot import Action, Snapshot

_NAME = re.compile(r"(\d{20})\.checkpoint\.parquet")
_TEXT, _LONG, _TEXTS = pa.string(), pa.int64(), pa.map_(pa.string(), pa.string())
_ACTIONS = {
    "protocol": {"minReaderVersion": pa.int32(), "minWriterVersion": pa.int32()},
    "metaData": {
        "id": _TEXT,
        "name": _TEXT,
        "description": _TEXT,
        "format": pa.struct({"provider": _TEXT, "options": _TEXTS}),
        "schemaString": _TEXT,
        "partitionColumns": pa.list_(_TEXT),
        "createdTime": _LONG,
        "configuration": _TEXTS,
    },
    "txn": {"appId": _TEXT, "version": _LONG, "lastUpdated": _LONG},
    "add": {
        "path": _TEXT,
        "partitionValues": _TEXTS,
        "size": _LONG,
        "modificationTime": _LONG,
        "dataChange": pa.bool_(),
        "stats": _TEXT,
        "tags": _TEXTS,
    },
    "remove": {"path": _TEXT, "deletionTimestamp": _LONG, "dataChange": pa.bool_()},
}
_SCHEMA = pa.schema({kind: pa.struct(fields) for kind, fields in _ACTIONS.items()})


def version_of(file_name: str) -> int | None:
    match = _NAME.fullmatch(file_name)
    return int(match[1]) if match else None


def write(log: Folder, snapshot: Snapshot) -> None:
    actions = snapshot.actions()
    sink = pa.BufferOutputStream()
    pq.write_table(
        pa.Table.from_pylist(actions, _SCHEMA), sink, compression="zstd", write_page_checksum=True
    )
    if log.create(_name(snapshot.version), sink.getvalue().to_pybytes()):
        hint = {"version": snapshot.version, "size": len(actions)}
        log.replace("_last_checkpoint", jsontext.dumps(hint).encode())


def read(log: Folder, version: int) -> list[Action] | None:
    content = log.read(_name(version))
    if content is None:
        return None
    file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
    table = file.read(["protocol", "metaData", "txn", "add"], use_threads=False)
    return [
        {kind: body}
        for row in table.to_pylist(maps_as_pydicts="strict")
        for kind, body in row.items()
        if body is not None
    ]


def _name(version: int) -> str:
    return f"{version:020d}.checkpoint.parquet"
