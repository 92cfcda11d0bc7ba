"""A run's scores as arrays, without its texts. Summaries, comparisons and pages all read this."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tracegrade.errors import UnknownNameError
from tracegrade.evaluation.runs.records import Run
from tracegrade.evaluation.runs.results import of_run
from tracegrade.evaluation.statistics import UNIT, Bounds, Values
from tracegrade.metrics import metric_key
from tracegrade.store import Store
from tracegrade.store.run_tables import RESULTS

Mask = NDArray[np.bool_]
Indices = NDArray[np.int64]

ENDINGS = ("PASS", "FAIL", "UNKNOWN", "error", "skipped")
PASS, FAIL, UNKNOWN, ERROR, SKIPPED = range(len(ENDINGS))

_TEXTS_COUNTED = 200
_COLUMNS = ["position", "test_case_id", "error", "duration_ms", "cost_usd", "scores"]


@dataclass
class MetricColumn:
    """One metric over all rows of a run."""

    described: dict[str, Any]
    #: NaN where there is no number.
    scores: Values
    #: Indices into ENDINGS.
    endings: NDArray[np.int8]
    #: Rows that count against a gate: the app gave no output, or the metric raised an error.
    broken: Mask
    #: How often each label, error and reason to skip occurs.
    labels: Counter[str]
    errors: Counter[str]
    skips: Counter[str]

    @property
    def key(self) -> str:
        return self.described["key"]

    @property
    def sign(self) -> int:
        return 1 if self.described["higherIsBetter"] else -1

    @property
    def has_scores(self) -> bool:
        return bool((self.endings <= UNKNOWN).any())

    @property
    def has_verdicts(self) -> bool:
        return bool((self.endings <= FAIL).any())

    @cached_property
    def bounds(self) -> Bounds | None:
        """The declared range. Without one, scores from 0 to 1 are shares, unless of usage."""
        if declared := self.described["scoreRange"]:
            return declared[0], declared[1]
        is_share = not ((self.scores < 0) | (self.scores > 1)).any()
        return UNIT if is_share and "usage" not in self.described["needs"] else None

    @property
    def worst_score(self) -> float | None:
        return self.bounds[self.sign < 0] if self.bounds else None

    def passes(self, *, counting_broken: bool = False) -> Values:
        """1 for a pass and 0 for a fail. For gates, a broken or undecided row is no pass either."""
        counted = (
            self.broken | (self.endings <= UNKNOWN) if counting_broken else self.endings <= FAIL
        )
        return np.where(counted, self.endings == PASS, np.nan)


@dataclass
class Grid:
    """Rows are in the order of the run's input."""

    run: Run
    positions: Indices
    case_ids: pa.Array
    #: For each row, a number that it shares with the repeats of its case.
    cases: Indices
    failed: Mask
    #: Failed rows, and those that have no output for another reason.
    unanswered: Mask
    duration_ms: Values
    cost_usd: Values
    metrics: dict[str, MetricColumn]

    def __len__(self) -> int:
        return len(self.positions)

    def metric(self, name: str) -> MetricColumn:
        if (key := metric_key(name)) not in self.metrics:
            raise UnknownNameError("metric", key, self.metrics, where=f"in {self.run.title}")
        return self.metrics[key]

    def by_case(self, values: Values) -> Values:
        """One value for each case that has any: the mean of its repeats."""
        means = group_means(self.cases, values, len(self))
        return means[~np.isnan(means)]


def group_means(groups: Indices, values: Values, size: int) -> Values:
    """The mean of each numbered group, leaving out NaN. NaN for a group with no value."""
    known = ~np.isnan(values)
    counts = np.bincount(groups[known], minlength=size)
    sums = np.bincount(groups[known], values[known], minlength=size)
    return np.divide(sums, counts, out=np.full(size, np.nan), where=counts > 0)


def load_grid(store: Store, run: Run) -> Grid:
    keys = run.metric_keys
    texts: list[list[Counter[str]]] = [[Counter(), Counter(), Counter()] for _ in keys]
    batches = store.table(RESULTS).batches(_COLUMNS, of_run(run.run_id))
    nothing = pa.RecordBatch.from_pylist([], RESULTS.schema)
    table = pa.Table.from_batches([_reduce(batch, texts) for batch in chain([nothing], batches)])
    # A shard that was scored twice, as after a worker's crash, counts once.
    positions, first = np.unique(table["position"].to_numpy(), return_index=True)
    table = table.take(first)
    case_ids = table["test_case_id"].combine_chunks()
    failed = table["failed"].to_numpy()
    endings = [table[f"ending {index}"].to_numpy() for index in range(len(keys))]

    unanswered = failed
    if any(((ending == SKIPPED) & ~failed).any() for ending in endings):
        where = of_run(run.run_id) & pc.field("output").is_null()
        silent = store.table(RESULTS).scan(["position"], where)["position"].to_numpy()
        unanswered = failed | np.isin(positions, silent)

    metrics = {
        key: MetricColumn(
            run.metrics[index],
            table[f"score {index}"].to_numpy(),
            endings[index],
            (endings[index] == ERROR) | ((endings[index] == SKIPPED) & unanswered),
            *texts[index],
        )
        for index, key in enumerate(keys)
    }
    cases = case_ids.dictionary_encode().indices.to_numpy().astype(np.int64)
    usage = table["duration_ms"].to_numpy(), table["cost_usd"].to_numpy()
    return Grid(run, positions, case_ids, cases, failed, unanswered, *usage, metrics)


def _reduce(batch: pa.RecordBatch, texts: list[list[Counter[str]]]) -> pa.RecordBatch:
    columns = {
        name: batch[name] for name in ("position", "test_case_id", "duration_ms", "cost_usd")
    }
    columns["failed"] = batch["error"].is_valid()
    for index, (labels, errors, skips) in enumerate(texts):
        score = pc.list_element(batch["scores"], index)
        ending = pc.coalesce(score.field("status"), score.field("outcome"))
        columns[f"score {index}"] = score.field("score")
        columns[f"ending {index}"] = pc.index_in(ending, pa.array(ENDINGS)).cast(pa.int8())
        _count(labels, score.field("value").filter(score.field("score").is_null()))
        _count(errors, score.field("error"))
        lacking = pc.and_not(pc.equal(ending, "skipped"), columns["failed"])
        _count(skips, score.field("rationale").filter(lacking))
    return pa.record_batch(columns)


def _count(counter: Counter[str], texts: pa.Array) -> None:
    for found in texts.drop_null().value_counts().to_pylist():
        if len(counter) < _TEXTS_COUNTED or found["values"] in counter:
            counter[found["values"]] += found["counts"]
