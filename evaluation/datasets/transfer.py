"""Fill datasets from files, a `.genkit` folder or traces, and write them out again."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tracegrade.errors import UnknownNameError, UsageError
from tracegrade.evaluation.datasets.dataset import Dataset, DatasetSettings, DatasetType
from tracegrade.evaluation.datasets.editing import add_examples, check_definition, merge
from tracegrade.evaluation.datasets.history import (
    Draft,
    Saved,
    list_versions,
    load_dataset,
    save,
)
from tracegrade.evaluation.files import Example, as_examples, read_examples, read_object
from tracegrade.evaluation.outputs import write_records
from tracegrade.phrases import counted
from tracegrade.rows import Row
from tracegrade.store import Store
from tracegrade.store.store import Location

if TYPE_CHECKING:
    from tracegrade.evaluation.config import Config
    from tracegrade.extractors import Selection


def import_dataset(
    dataset_id: str,
    source: str | Path | Iterable[Any],
    *,
    type: DatasetType | None = None,
    target: str | None = None,
    replace: bool = False,
    store: Location = None,
) -> Saved:
    """Add the examples of a file or list to a dataset, which is created if need be.

    With `replace`, the new version holds these examples alone.
    """
    settings = DatasetSettings(type or "flow", target)
    check_definition(dataset_id, settings)
    examples = read_examples(source) if isinstance(source, str | Path) else as_examples(source)

    def fill(draft: Draft) -> None:
        old = draft.settings or settings
        if type and old.type != type:
            raise UsageError(f"{dataset_id} is a {old.type} dataset, not a {type} dataset.")
        draft.settings = DatasetSettings(**{**vars(old), "target": target or old.target})
        merge(draft, examples, only_these=replace)

    return save(Store.open(store, create=True), {dataset_id: fill})[0]


def import_genkit_datasets(
    folder: str | Path,
    dataset_id: str | None = None,
    *,
    replace: bool = False,
    store: Location = None,
) -> list[Saved]:
    """Import the datasets of a `.genkit` folder, or one of them, with targets and schemas."""
    places = (Path(folder, inner, "index.json") for inner in ("datasets", ".genkit/datasets", ""))
    index_file = next((place for place in places if place.is_file()), None)
    if index_file is None:
        raise UsageError(f"{folder} is not a .genkit folder with a datasets/index.json.")
    index = read_object(index_file)
    if dataset_id and dataset_id not in index:
        raise UnknownNameError("dataset", dataset_id, index, where=f"in {index_file}")
    if not index:
        raise UsageError(f"{index_file} lists no datasets.")

    def importer(name: str) -> Callable[[Draft], None]:
        settings = _genkit_settings(index[name], f"{index_file}: {name}")
        check_definition(name, settings)
        is_empty = index[name].get("size") == 0
        examples = [] if is_empty else read_examples(index_file.with_name(f"{name}.json"))

        def fill(draft: Draft) -> None:
            draft.settings = draft.settings or settings
            merge(draft, examples, only_these=replace)

        return fill

    edits = {name: importer(name) for name in ([dataset_id] if dataset_id else index)}
    return save(Store.open(store, create=True), edits)


def _genkit_settings(entry: Any, where: str) -> DatasetSettings:
    if not isinstance(entry, dict) or not isinstance(schemas := entry.get("schema") or {}, dict):
        raise UsageError(f"{where} is not a dataset's entry.")
    action = str(entry.get("targetAction") or "")
    return DatasetSettings(
        "model" if entry.get("datasetType") == "MODEL" else "flow",
        action.removeprefix("/flow/").removeprefix("/model/") or None,
        schemas.get("inputSchema"),
        schemas.get("referenceSchema"),
    )


def add_traces(
    dataset_id: str,
    selection: "Selection",
    *,
    output_as_reference: bool = False,
    config: "Config | str | Path | None" = None,
    store: Location = None,
    on_note: Callable[[str], None] = lambda note: None,
) -> Saved:
    """Add the input of each selected trace as an example that is linked to the trace."""
    from tracegrade.evaluation.config import load_config
    from tracegrade.extractors import extract_rows

    is_for_models = list_versions(dataset_id, store=store)[-1].settings.type == "model"
    extraction = extract_rows(store, selection, load_config(config).extractors())
    examples: dict[str, Example] = {}
    without_input = 0
    for row in extraction.rows():
        value = _request_of(row) if is_for_models else row.input
        if value is None:
            without_input += 1
            continue
        reference = row.output if output_as_reference else row.reference
        example = Example(row.test_case_id, value, reference, place=f"trace {row.trace_id}")
        examples.setdefault(row.test_case_id, example).trace_ids += row.trace_ids
    for note in extraction.tally.notes():
        on_note(note)
    if without_input:
        on_note(f"Left out {counted(without_input, 'trace')} with no recorded input.")
    if not examples:
        raise UsageError("No selected trace gives an example.")
    return add_examples(dataset_id, examples.values(), store=store)


def _request_of(row: Row) -> Any:
    """What the last model call was shown, up to the last thing that the user said."""
    turns = [turn for turn in row.messages or () if turn["role"] != "tool" and turn["content"]]
    while turns and turns[-1]["role"] != "user":
        turns.pop()
    if not turns:
        return row.input if isinstance(row.input, str) else None
    return {"messages": [{"role": turn["role"], "content": turn["content"]} for turn in turns]}


def export_dataset(
    dataset_id: str,
    output: str | Path | None = None,
    output_format: str | None = None,
    *,
    store: Location = None,
) -> Dataset:
    """Write the examples as JSON (Genkit's format), JSON Lines or CSV. None is standard output."""
    dataset = load_dataset(dataset_id, store=store)
    records = [example.to_dict() for example in dataset.examples]
    named = (key for record in records for key in record)
    columns = list(dict.fromkeys(["testCaseId", "input", "reference", *named]))
    write_records(records, output, output_format, columns=columns)
    return dataset
