"""Store the contents of OTLP files."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from tracegrade.collector.files import FileRequest, at_place, find_files, read_requests
from tracegrade.collector.ingestion import BATCH_BYTES, Ingested, decode, ingest
from tracegrade.collector.redaction import DEFAULT_REDACTION, Redaction
from tracegrade.collector.refusals import RefusalError
from tracegrade.collector.signals import SIGNALS, TRACES
from tracegrade.store import Store

_BATCHES_IN_FLIGHT = 2


@dataclass
class Imported:
    files: int = 0
    spans: int = 0
    logs: int = 0
    #: Spans and log records that the store held already.
    duplicates: int = 0
    rejected: int = 0
    #: Why they were rejected, each with its place.
    problems: list[str] = field(default_factory=list)


def import_files(
    store: Store | str | os.PathLike[str] | None,
    paths: Iterable[str | os.PathLike[str]],
    *,
    redaction: Redaction = DEFAULT_REDACTION,
    progress: Callable[[int, int | None], None] = lambda done, total: None,
) -> Imported:
    """Store OTLP files, folders of them, or the traces of a `.genkit` folder.

    A malformed file raises a UsageError that names the place. What was stored before it stays,
    and is not stored twice by a second try.
    """
    files = find_files(map(Path, paths))
    opened = Store.open(store, create=True)
    imported = Imported(files=len(files))
    pending: deque[tuple[list[FileRequest], Future[Ingested]]] = deque()

    def count_oldest() -> None:
        batch, result = pending.popleft()
        _count(imported, batch, result.result())

    with ThreadPoolExecutor(_BATCHES_IN_FLIGHT) as workers:
        for batch in _batches(files, progress):
            if len(pending) == _BATCHES_IN_FLIGHT:
                count_oldest()
            pending.append((batch, workers.submit(_store, opened, batch, redaction)))
        while pending:
            count_oldest()
    return imported


def _batches(
    files: list[Path], progress: Callable[[int, int | None], None]
) -> Iterator[list[FileRequest]]:
    """Requests of one signal each, about BATCH_BYTES at a time."""
    batches: dict[str, list[FileRequest]] = {name: [] for name in SIGNALS}
    sizes = dict.fromkeys(batches, 0)
    for done, path in enumerate(files):
        progress(done, len(files))
        for request in read_requests(path):
            name = request.signal.name
            if batches[name] and sizes[name] + len(request.body) > BATCH_BYTES:
                yield batches[name]
                batches[name], sizes[name] = [], 0
            batches[name].append(request)
            sizes[name] += len(request.body)
    yield from filter(None, batches.values())


def _store(store: Store, batch: list[FileRequest], redaction: Redaction) -> Ingested:
    signal = batch[0].signal.name
    try:
        return ingest(store, [one.body for one in batch], signal=signal, redaction=redaction)
    except RefusalError:
        for request in batch:
            with at_place(request.place):
                decode([request.body], signal=signal)
        raise


def _count(imported: Imported, batch: list[FileRequest], result: Ingested) -> None:
    if batch[0].signal is TRACES:
        imported.spans += result.new
    else:
        imported.logs += result.new
    imported.duplicates += result.duplicates
    imported.rejected += result.rejected
    imported.problems += [f"{batch[at].place}: {r.message}" for at, r in result.rejections.items()]
