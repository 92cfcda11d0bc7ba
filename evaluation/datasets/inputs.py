"""The examples that an argument stands for: a file, a dataset or a list."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracegrade.errors import UsageError
from tracegrade.evaluation.config import Config, load_config
from tracegrade.evaluation.datasets.dataset import Dataset, DatasetSettings
from tracegrade.evaluation.datasets.history import load_dataset
from tracegrade.evaluation.datasets.validation import Fault, validate_examples
from tracegrade.evaluation.files import Example, as_examples, names_a_file, read_examples
from tracegrade.store.store import Location


@dataclass(frozen=True)
class Inputs:
    examples: list[Example]
    #: In words, for a run's record.
    source: str | None = None
    dataset: Dataset | None = None

    @property
    def settings(self) -> DatasetSettings:
        return self.dataset.settings if self.dataset else DatasetSettings()


def load_inputs(inputs: str | Path | Iterable[Any], store: Location) -> Inputs:
    """Text names a file if it has a file ending or a folder, and otherwise a dataset."""
    if isinstance(inputs, Path) or (isinstance(inputs, str) and names_a_file(inputs)):
        return Inputs(read_examples(inputs), str(inputs))
    if not isinstance(inputs, str):
        loaded = Inputs(as_examples(inputs))
    else:
        try:
            dataset = load_dataset(inputs, store=store)
        except UsageError as error:
            if Path(inputs).is_file():
                raise UsageError(f"{error} For the file of that name, write ./{inputs}.") from None
            raise
        loaded = Inputs(dataset.examples, f"dataset {dataset.dataset_id}", dataset)
    if not loaded.examples:
        raise UsageError(f"There are no examples in the {loaded.source or 'list'}.")
    return loaded


def validate_dataset(
    inputs: str | Path | Iterable[Any],
    *,
    flow: str | None = None,
    model: bool = False,
    references: bool = True,
    app: str | None = None,
    config: Config | str | Path | None = None,
    store: Location = None,
) -> list[Fault]:
    """Every fault in a dataset or file, held to its own target, to `flow` or to any model."""
    loaded = load_inputs(inputs, store)
    load_config(config, app=app)
    settings = DatasetSettings("model") if model else loaded.settings
    return validate_examples(loaded.examples, settings, flow=flow, references=references)
