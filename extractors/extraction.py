"""Turn the selected traces of a store into rows."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

from tracegrade import attributes
from tracegrade.configfile import validate
from tracegrade.dialects import Span
from tracegrade.errors import UnknownNameError
from tracegrade.extractors import names, planning, steps
from tracegrade.extractors.config import FlowExtractors, Source, sources_by_flow
from tracegrade.extractors.picking import Picker, is_worth_a_row
from tracegrade.extractors.reading import Loaded, Reader, StoreLike
from tracegrade.extractors.rows import Call, row_of
from tracegrade.extractors.selection import Selection, Tally
from tracegrade.extractors.trace import Trace
from tracegrade.rows import Row

#: So few that rows are freed before the garbage collector looks at them, which saves a fifth.
BATCH_ROWS = 32
NAMES_NOTED = 3

#: Runs `RowMaker.batches` elsewhere. It keeps the chunks' order, and the maker's tally.
Spread = Callable[["RowMaker", Iterable[planning.Chunk]], Generator[list[Row], None, None]]


def extract_rows(
    store: StoreLike,
    selection: Selection | None = None,
    extractors: Iterable[FlowExtractors | Mapping[str, Any]] = (),
    *,
    spread: Spread | None = None,
) -> "Extraction":
    """Plan an extraction. Iterate over the result for batches of rows.

    `extractors` are entries of `evaluators:` in evals.yaml, where a function of a Trace may
    stand for a step. A flow, label or step that is nowhere in the store raises a UsageError.
    """
    entries = [validate(FlowExtractors, entry, "extractors") for entry in extractors]
    return Extraction(Reader(store), selection or Selection(), sources_by_flow(entries), spread)


def check_names(
    store: StoreLike, selection: Selection, extractors: Iterable[FlowExtractors] = ()
) -> None:
    """Raise a UsageError if a flow, label or step is nowhere in the store."""
    reader = Reader(store)
    with reader.connection:
        names.check_selection(reader, selection)
        names.check_sources(reader, selection, sources_by_flow(extractors), Tally())


class Extraction:
    """Batches of rows, read as they are asked for, once. `tally` says what was left out."""

    def __init__(
        self,
        reader: Reader,
        selection: Selection,
        sources: dict[str | None, dict[str, Source]],
        spread: Spread | None = None,
    ) -> None:
        self.tally = Tally()
        self._reader, self._selection = reader, selection
        self._maker = RowMaker(reader, selection, sources, self.tally)
        self._spread = spread or RowMaker.batches
        self._chunks = planning.plan(reader.connection, selection, self.tally)
        if not self.tally.traces:
            self._check_names()
        elif not selection.is_live:
            names.check_sources(reader, selection, sources, self.tally)
        self._batches = self._read()

    def __iter__(self) -> Iterator[list[Row]]:
        return self._batches

    def rows(self) -> Iterator[Row]:
        return (row for batch in self for row in batch)

    def batches(self, size: int) -> Iterator[list[Row]]:
        """Larger batches, for a reader whose work has a cost for each."""
        rows = self.rows()
        return iter(lambda: list(islice(rows, size)), [])

    def _read(self) -> Iterator[list[Row]]:
        tally, most = self.tally, self._selection.max_rows
        with self._reader.connection:
            batches = self._spread(self._maker, self._chunks)
            try:
                for batch in batches:
                    if most and tally.rows + len(batch) > most:
                        tally.was_cut = True
                        del batch[most - tally.rows :]
                    tally.rows += len(batch)
                    tally.rows_with_warnings += sum(1 for row in batch if row.warnings)
                    if batch:
                        yield batch
                    if tally.was_cut:
                        return
            finally:
                batches.close()
            if tally.traces and not tally.rows and not tally.without_steps:
                self._check_names()

    def _check_names(self) -> None:
        if self._selection.is_live:
            return
        try:
            names.check_selection(self._reader, self._selection)
        except UnknownNameError as error:
            # The name may be on a span that is still on its way, unless it looks mistyped.
            if not self.tally.waiting or "Did you mean" in str(error):
                raise


class RowMaker:
    """Makes the rows of planned chunks, in this process or in a worker."""

    def __init__(
        self,
        reader: Reader,
        selection: Selection,
        sources: dict[str | None, dict[str, Source]],
        tally: Tally,
    ) -> None:
        self.reader, self.selection, self.sources, self.tally = reader, selection, sources, tally
        self._picker = Picker(selection)
        self._sources = {flow: _loaded(fields) for flow, fields in sources.items()}

    def batches(self, chunks: Iterable[planning.Chunk]) -> Generator[list[Row], None, None]:
        loads = self.reader.read_ahead(
            chunks, with_usage=True, to_the_end=not self.selection.max_rows
        )
        with closing(loads):
            for loaded in loads:
                yield from self._batches_of(loaded)

    def _batches_of(self, loaded: Loaded) -> Iterator[list[Row]]:
        calls = loaded.calls
        batch: list[Row] = []
        for trace in loaded.traces():
            self.tally.traces_read += 1
            batch += self._rows(trace, calls.get(trace.trace_id, ()))
            if len(batch) >= BATCH_ROWS:
                yield batch
                batch = []
        yield batch

    def _rows(self, trace: Trace, calls: Sequence[Call]) -> list[Row]:
        rows: list[Row] = []
        taken: set[str] = set()
        call_of_span = None
        runs = self._picker.runs(trace)
        is_whole = len(trace.tops) == 1 and trace.tops[0].parent_span_id is None
        gaps = () if is_whole else self._gaps(trace)
        for run in runs:
            sources = self._sources_of(run)
            if not is_worth_a_row(run, sources):
                self.tally.without_steps += 1
                if len(self.tally.names_without_steps) < NAMES_NOTED:
                    self.tally.names_without_steps.add(run.name)
                continue
            used = calls
            if len(run.spans) < len(trace.spans):
                call_of_span = call_of_span or {call[1]: call for call in calls}
                used = [call_of_span[s.span_id] for s in run.spans if s.span_id in call_of_span]
            case = self._span_of_the_case(trace, run, is_alone=len(runs) == 1)
            row = row_of(run, _test_case_id(run, case, taken), sources, used)
            taken.add(row.test_case_id)
            row.reference = case and case.json(attributes.REFERENCE)
            row.warnings += gaps
            rows.append(row)
        return rows[::-1] if self.selection.max_rows else rows

    def _sources_of(self, run: Trace) -> Mapping[str, Source]:
        if len(self._sources) > 1:
            for flow, sources in self._sources.items():
                if flow is not None and run.is_named(flow):
                    return sources
        return self._sources[None]

    def _span_of_the_case(self, trace: Trace, run: Trace, *, is_alone: bool) -> Span | None:
        """Where a test case's id and reference are: on the flow, or on the span of its caller."""
        if self.selection.step is not None:
            return None
        is_above = is_alone and trace.root is not run.root
        return trace.root if is_above and not run.root.text(attributes.TEST_CASE_ID) else run.root

    def _gaps(self, trace: Trace) -> list[str]:
        """Warnings of spans that never arrived."""
        adrift = [
            top
            for top in trace.tops
            if top.parent_span_id is not None
            and (top.flags or 0) & planning.REMOTE_PARENT != planning.REMOTE_PARENT
        ]
        # The flow that was asked for is a top span, whatever called it.
        others = [top for top in adrift if not top.is_named(self.selection.flow or "")]
        if len(others) == len(trace.tops):
            return ["The trace's top span never arrived, so this row may be incomplete."]
        if others:
            return ["A span of this trace never arrived, so this row may be incomplete."]
        return []


def _test_case_id(run: Trace, case: Span | None, taken: set[str]) -> str:
    """The same in every extraction, even if more flows of the trace arrive in between."""
    root = run.root
    if case is not None:
        given = case.text(attributes.TEST_CASE_ID)
        if not given and (root.step != "flow" or root.parent_span_id is None):
            given = run.trace_id
        if given and given not in taken:
            return given
    return f"{run.trace_id}-{root.span_id}"


def _loaded(sources: Mapping[str, Source]) -> dict[str, Source]:
    return {
        field: source.model_copy(update={"python": steps.function_of(source)})
        for field, source in sources.items()
    }
