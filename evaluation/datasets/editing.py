"""Create datasets and change their examples. Each call makes one version, or changes nothing."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from typing import Any

from tracegrade import jsontext
from tracegrade.errors import UnknownNameError, UsageError
from tracegrade.evaluation.datasets.dataset import DatasetSettings, DatasetType
from tracegrade.evaluation.datasets.history import Draft, Saved, edit_existing, save
from tracegrade.evaluation.datasets.validation import check_schema, refuse_unfit_for_models
from tracegrade.evaluation.files import Example, as_examples, input_key, names_a_file
from tracegrade.spreadsheet import as_cell
from tracegrade.store import Store
from tracegrade.store.store import Location

#: The default of an argument that leaves its field alone, where None would clear it.
UNCHANGED: Any = object()


def create_dataset(
    dataset_id: str,
    examples: Iterable[Any] = (),
    *,
    type: DatasetType = "flow",
    target: str | None = None,
    input_schema: dict[str, Any] | None = None,
    reference_schema: dict[str, Any] | None = None,
    store: Location = None,
) -> Saved:
    """A new dataset. Each example is an Example, an `{input, reference?}` or a bare input."""
    settings = DatasetSettings(type, target, input_schema, reference_schema)
    check_definition(dataset_id, settings)
    first = as_examples(examples)

    def create(draft: Draft) -> None:
        if draft.settings:
            raise UsageError(f"There is a dataset named {dataset_id} already. Add to it instead.")
        draft.settings = settings
        merge(draft, first)

    return save(Store.open(store, create=True), {dataset_id: create})[0]


def add_examples(dataset_id: str, examples: Iterable[Any], *, store: Location = None) -> Saved:
    """Add examples. One with a known testCaseId, or with none and a known input, updates that."""
    new = as_examples(examples)
    return edit_existing(store, dataset_id, lambda draft: merge(draft, new))


def edit_example(
    dataset_id: str,
    test_case_id: str,
    *,
    input: Any = UNCHANGED,
    reference: Any = UNCHANGED,
    seen_version: int | None = None,
    store: Location = None,
) -> Saved:
    """Change an example. With `seen_version`, refuse if someone has changed it since."""
    fields = {"input": input, "reference": reference}
    changes = {name: value for name, value in fields.items() if value is not UNCHANGED}

    def edit(draft: Draft) -> None:
        _check_as_seen(draft, test_case_id, seen_version)
        _put(draft, [replace(draft.examples[test_case_id], **changes)])

    return edit_existing(store, dataset_id, edit)


def delete_examples(
    dataset_id: str,
    test_case_ids: Iterable[str],
    *,
    seen_version: int | None = None,
    store: Location = None,
) -> Saved:
    """Leave examples out of the next version. Earlier versions keep them."""
    doomed = set(test_case_ids)

    def delete(draft: Draft) -> None:
        for case_id in doomed:
            _check_as_seen(draft, case_id, seen_version)
            del draft.examples[case_id]

    return edit_existing(store, dataset_id, delete)


def check_definition(dataset_id: str, settings: DatasetSettings) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,99}", dataset_id) or names_a_file(dataset_id):
        raise UsageError(
            f"{dataset_id!r} cannot name a dataset. Use up to 100 letters, digits and _.- "
            "with no file ending."
        )
    if settings.type not in ("flow", "model"):
        raise UnknownNameError("dataset type", settings.type, ("flow", "model"))
    check_schema(settings.input_schema, "input")
    check_schema(settings.reference_schema, "reference")


def merge(draft: Draft, examples: list[Example], *, only_these: bool = False) -> None:
    merged = [
        _updated(old, new, only_these) if (old := draft.examples.get(new.test_case_id)) else new
        for new in _with_ids_in(draft, examples)
    ]
    if only_these:
        kept = {example.test_case_id for example in merged}
        draft.examples = {key: old for key, old in draft.examples.items() if key in kept}
    _put(draft, merged)


def _updated(old: Example, new: Example, drops_the_rest: bool) -> Example:
    if new.is_from_cells:
        new = replace(
            new,
            input=_unless_untouched(old.input, new.input),
            reference=_unless_untouched(old.reference, new.reference),
            extra={key: _unless_untouched(old.extra.get(key), v) for key, v in new.extra.items()},
        )
    if not drops_the_rest and input_key(old.input) == input_key(new.input):
        reference = old.reference if new.reference is None else new.reference
        new = replace(new, reference=reference, extra=old.extra | new.extra)
    # A link outlives edits, so that deleting the trace still deletes the example. But a trace that
    # only repeats an example must not take it along.
    is_same = old.input == new.input and old.reference == new.reference
    links = old.trace_ids if is_same else list(dict.fromkeys(old.trace_ids + new.trace_ids))
    return replace(new, trace_ids=links)


def _unless_untouched(stored: Any, cell: Any) -> Any:
    """A value that went through a spreadsheet unedited keeps its type and its spaces."""
    if isinstance(stored, str) and isinstance(cell, dict | list):
        return stored if jsontext.parse_or_text(stored) == cell else cell
    return stored if as_cell(stored).strip() == as_cell(cell).strip() else cell


def _with_ids_in(draft: Draft, examples: list[Example]) -> Iterator[Example]:
    """An example with no id of its own takes that of one with its input, or else a free one."""
    named = {example.test_case_id for example in examples if example.is_named}
    if len(named) == len(examples) or not draft.examples:
        yield from examples
        return
    same_input: defaultdict[str, deque[str]] = defaultdict(deque)
    for case_id, old in draft.examples.items():
        if case_id not in named:
            same_input[input_key(old.input)].append(case_id)
    taken = named | draft.examples.keys()
    for example in examples:
        case_id = example.test_case_id
        if not example.is_named:
            key = input_key(example.input)
            if same_input[key]:
                case_id = same_input[key].popleft()
            elif case_id in taken:
                case_id = next(free for n in count(2) if (free := f"{key}-{n}") not in taken)
            taken.add(case_id)
        yield replace(example, test_case_id=case_id)


def _put(draft: Draft, examples: list[Example]) -> None:
    if draft.settings and draft.settings.type == "model":
        refuse_unfit_for_models(examples)
    draft.examples.update((example.test_case_id, example) for example in examples)


def _check_as_seen(draft: Draft, case_id: str, seen_version: int | None) -> None:
    if case_id not in draft.examples:
        raise UnknownNameError("example", case_id, draft.examples, where=f"in {draft.dataset_id}")
    if seen_version is not None and (latest := draft.last_changed_in(case_id)) > seen_version:
        raise UsageError(
            f"Someone changed the example {case_id} in version {latest}, after you read version "
            f"{seen_version}. Read it again, then repeat your change."
        )
