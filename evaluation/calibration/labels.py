"""Labelled rows, from a file or from people's marks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracegrade import jsontext
from tracegrade.errors import UsageError
from tracegrade.evaluation.config import Config
from tracegrade.evaluation.files import read_rows
from tracegrade.evaluation.runs.exports import without_results
from tracegrade.evaluation.runs.marks import list_marks
from tracegrade.evaluation.runs.records import find_run
from tracegrade.evaluation.runs.results import read_results
from tracegrade.extractors import Selection, extract_rows
from tracegrade.phrases import excerpt
from tracegrade.rows import Row
from tracegrade.store import Store

_WORDS = dict.fromkeys(("true", "yes", "pass", "good"), True)
_WORDS |= dict.fromkeys(("false", "no", "fail", "bad"), False)


@dataclass
class Labelled:
    row: Row
    #: Whether the row should pass, by metric. None stands for any metric that has no entry.
    labels: dict[str | None, bool]
    source: str | None
    #: Rows of one group, such as answers about one document, are not independent.
    group: str

    def label_for(self, metric: str) -> bool | None:
        return self.labels.get(metric, self.labels.get(None))


def read_labelled(file: str | Path, label_field: str = "label") -> list[Labelled]:
    """Rows whose label is a field of their own, or one of `reference`."""
    labelled: list[Labelled] = []
    for row in (row for batch in read_rows(file) for row in without_results(batch)):
        label = _own_field(row, label_field)
        if label is None and isinstance(row.reference, dict) and label_field in row.reference:
            # A metric must not be shown the answer that it is measured against.
            label = row.extra[label_field] = row.reference.pop(label_field)
            row.reference = row.reference or None
        word = "" if label is None else jsontext.as_text(label).strip().lower()
        should_pass = _meaning(word)
        if word and should_pass is None:
            raise UsageError(
                f"{file}: row {len(labelled) + 1} ({excerpt(row.input, 30)!r}) has the label "
                f"{excerpt(label)!r}. Write 1, true, yes or pass for a row that should pass, "
                "0, false, no or fail for one that should not, or leave it empty."
            )
        source, group = (_own_field(row, name) for name in ("source", "group"))
        source = None if source is None else jsontext.as_text(source).strip()
        group = f"case {row.test_case_id}" if group in (None, "") else f"group {source} {group}"
        labels: dict[str | None, bool] = {} if should_pass is None else {None: should_pass}
        labelled.append(Labelled(row, labels, source, group))
    if not any(item.labels for item in labelled):
        raise UsageError(
            f"{file} has no labels. Give each row a `{label_field}` or a "
            f"`reference.{label_field}`: 1 if it should pass and 0 if not."
        )
    return labelled


def _meaning(word: str) -> bool | None:
    try:
        return {1.0: True, 0.0: False}.get(float(word.replace(",", ".")))
    except ValueError:
        return _WORDS.get(word)


def _own_field(row: Row, name: str) -> Any:
    wanted = name.lower()
    return next((value for key, value in row.extra.items() if key.strip().lower() == wanted), None)


def marked_rows(store: Store, config: Config) -> list[Labelled]:
    """Each marked result and trace once, with its latest marks."""
    marks = list_marks(store)
    rows: dict[tuple[str | None, object], tuple[Row, str]] = {}
    for run_id in {mark.run_id for mark in marks if mark.run_id}:
        run = find_run(store, run_id)
        positions = {mark.position or 0 for mark in marks if mark.run_id == run_id}
        for result in read_results(store, run_id, positions):
            rows[run_id, result.position] = result.row, run.name or run_id
    if trace_ids := [mark.trace_ids[0] for mark in marks if mark.run_id is None]:
        for row in extract_rows(store, Selection(trace_ids=trace_ids), config.extractors()).rows():
            # A mark on a trace is about its last answer.
            rows[None, row.trace_id] = row, "traces"

    labelled: dict[object, Labelled] = {}
    for mark in marks:
        place = mark.position if mark.run_id else mark.trace_ids[0]
        if found := rows.get((mark.run_id, place)):
            row, source = found
            same = row.test_case_id, row.trace_id, jsontext.dumps([row.input, row.output])
            item = labelled.setdefault(same, Labelled(row, {}, source, row.test_case_id))
            item.labels[mark.metric] = mark.passed
    if not labelled:
        raise UsageError(
            "No result or trace is marked pass or fail. Mark some with eval:mark or in the "
            "web UI, or name a file of labelled rows."
        )
    return list(labelled.values())
