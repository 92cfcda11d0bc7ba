"""What only the user's app and evals.yaml can answer. These run in the `AppWorker`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tracegrade import evaluation
from tracegrade.extractors import Selection, extract_rows
from tracegrade.rows import Row

if TYPE_CHECKING:
    from tracegrade.evaluation import Config, DatasetSettings, Example, Fault, Saved


@dataclass(frozen=True)
class Catalog:
    app: str | None
    flows: list[str]
    models: list[str]
    judge: str | None
    metrics: list[dict[str, Any]]
    #: Those that a run uses when none is named.
    usual_metrics: list[str]


def catalog(config: "Config", store: str) -> Catalog:
    from tracegrade.flows import registered_flows
    from tracegrade.metrics import list_metrics, resolve_metrics
    from tracegrade.models import registered_models

    usual = resolve_metrics(None, config.metrics, config.judge.model)
    return Catalog(
        config.app,
        sorted(registered_flows()),
        sorted(registered_models()),
        config.judge.model,
        list_metrics(config.metrics),
        [metric.key for metric in usual],
    )


def extracted(config: "Config", store: str, trace_id: str) -> tuple[list[Row], list[str]]:
    """The rows that `eval:extractData` gives for a trace, and its notes."""
    extraction = extract_rows(store, Selection(trace_ids=[trace_id]), config.extractors())
    return list(extraction.rows()), extraction.tally.notes()


def faults(
    config: "Config", store: str, examples: list["Example"], settings: "DatasetSettings"
) -> list["Fault"]:
    from tracegrade.evaluation.datasets.validation import validate_examples

    return validate_examples(examples, settings)


def add_traces(
    config: "Config", store: str, dataset_id: str, trace_ids: list[str], *, with_outputs: bool
) -> tuple["Saved", list[str]]:
    """Add traces to a dataset, which is made if there is none of that name."""
    is_new = all(each.dataset_id != dataset_id for each in evaluation.list_datasets(store=store))
    if is_new:
        evaluation.create_dataset(dataset_id, store=store)
    notes: list[str] = []
    try:
        saved = evaluation.add_traces(
            dataset_id,
            Selection(trace_ids=trace_ids),
            output_as_reference=with_outputs,
            config=config,
            store=store,
            on_note=notes.append,
        )
    except Exception:
        if is_new:
            evaluation.delete_dataset(dataset_id, store=store)
        raise
    return saved, notes
