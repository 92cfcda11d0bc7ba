"""What a user can say about scoring."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

STDOUT = ("-", "/dev/stdout")

#: `metric=value` texts, as on the command line, or the same as a mapping.
Limits = Sequence[str] | Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class GateOptions:
    fail_under: Limits = ()
    fail_over: Limits = ()
    #: The id or name of the run to compare with.
    baseline: str | None = None
    fail_on_regression: bool = False
    junit: str | Path | None = None
    markdown: str | Path | None = None

    @property
    def takes_stdout(self) -> bool:
        return str(self.junit) in STDOUT or str(self.markdown) in STDOUT


@dataclass(frozen=True, kw_only=True)
class ScoringOptions(GateOptions):
    #: None is the configured or default metrics. An empty list is no metric.
    evaluators: Sequence[str] | None = None
    judge: str | None = None
    #: The most judge calls in flight.
    concurrency: int | None = None
    max_cost: float | None = None
    dry_run: bool = False
    sample: int | None = None
    seed: int = 0
    name: str | None = None
    output: str | Path | None = None
    output_format: str | None = None

    @property
    def takes_stdout(self) -> bool:
        is_unnamed = self.output is None and self.output_format is not None
        return is_unnamed or str(self.output) in STDOUT or super().takes_stdout


@dataclass(frozen=True)
class RunSource:
    """What was run on what."""

    command: str
    #: The flow, model or URL that gave the outputs.
    target: str | None = None
    #: The file, dataset or selection of traces, in words.
    source: str | None = None
    label: str | None = None
    dataset_id: str | None = None
    dataset_version: int | None = None
