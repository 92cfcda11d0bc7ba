"""How well the local judge agrees with people: `python -m benchmarks.local_judge FOLDER`.

FOLDER holds faithfulness.jsonl and answer_relevancy.jsonl: rows with `reference.label` (1 is
faithful or relevant), `source` and `group`. Half of the groups, chosen by a hash of their name, are
for tuning. Figures are for the other half.
"""

import argparse
import asyncio
import hashlib
import re
import sqlite3
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tracegrade import jsontext
from tracegrade.metrics import Judge, resolve_metrics
from tracegrade.metrics.local.evidence import stems
from tracegrade.rows import Row

Flags = NDArray[np.bool_]
_RESAMPLES = 2000
_FEWEST_GROUPS = 10
_UNNEGATED_VERB = re.compile(
    r"\b(?:is|are|was|were|can|will|should|has|have|had)\b(?! not|'t| no\b)"
)


class SavedReplies:
    """The models' raw outputs, so that trying another threshold needs no second run."""

    def __init__(self, path: str) -> None:
        self._db = sqlite3.connect(path, isolation_level=None)
        self._db.execute("create table if not exists replies (key primary key, reply)")

    async def get(self, key: str, trace_ids: Sequence[str]) -> str | None:
        found = self._db.execute("select reply from replies where key = ?", [key]).fetchone()
        return found and found[0]

    def put(self, key: str, reply: str, trace_ids: Sequence[str]) -> None:
        self._db.execute("replace into replies values (?, ?)", [key, reply])


def is_for_tuning(row: Row) -> bool:
    return hashlib.sha256(row.extra["group"].encode()).digest()[0] % 2 == 0


def labels_of(rows: list[Row]) -> Flags:
    return np.array([row.reference["label"] == 1 for row in rows])


def balanced_accuracy(labels: Flags, passed: Flags) -> float:
    return float(passed[labels].mean() + (~passed[~labels]).mean()) / 2


def with_interval(rows: list[Row], passed: Flags) -> str:
    """The 95% interval resamples whole groups: rows on one document are not independent."""
    labels = labels_of(rows)
    groups = np.array([row.extra["group"] for row in rows])
    if len(np.unique(groups)) < _FEWEST_GROUPS:
        return f"{balanced_accuracy(labels, passed):.2f} (too few groups for an interval)"
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    draws = np.random.default_rng(0).integers(len(members), size=(_RESAMPLES, len(members)))
    samples = (np.concatenate([members[group] for group in draw]) for draw in draws)
    found = [
        balanced_accuracy(labels[sample], passed[sample])
        for sample in samples
        if 0 < labels[sample].sum() < len(sample)
    ]
    low, high = np.quantile(found, [0.025, 0.975])
    return f"{balanced_accuracy(labels, passed):.2f} ({low:.2f} to {high:.2f})"


def tuned(measure: Callable[[Row], float], tuning: list[Row]) -> Callable[[list[Row]], Flags]:
    values, labels = np.array([measure(row) for row in tuning]), labels_of(tuning)
    threshold = max(np.unique(values), key=lambda at: balanced_accuracy(labels, values >= at))
    return lambda rows: np.array([measure(row) >= threshold for row in rows])


async def not_flagged(name: str, rows: list[Row], judge: Judge) -> tuple[Flags, int]:
    """A row with nothing to grade, or one that is skipped, is not flagged. They are counted."""
    (metric,) = resolve_metrics([name], judge="local")
    outcomes = [await metric.ascore(row, judge) for row in rows]
    if errors := [outcome.error for outcome in outcomes if outcome.error]:
        raise SystemExit(errors[0])
    ungraded = sum(outcome.score is None for outcome in outcomes)
    return np.array([outcome.status != "FAIL" for outcome in outcomes]), ungraded


async def report(
    name: str, file: Path, overlap: Callable[[Row], float], judge: Judge, on_tuning: bool
) -> None:
    every = [Row.from_dict(jsontext.loads(line)) for line in file.read_bytes().splitlines()]
    by_overlap = tuned(overlap, [row for row in every if is_for_tuning(row)])
    rows = [row for row in every if is_for_tuning(row) == on_tuning]
    started, cached = time.process_time(), judge.tally.cached
    passed, ungraded = await not_flagged(name, rows, judge)
    seconds = (time.process_time() - started) / len(rows)
    print(f"\n{name}: {ungraded} rows ungraded; {seconds:.2f} CPU seconds a row,", end=" ")
    print(f"with {judge.tally.cached - cached} saved replies.\n")
    print("| Source | Rows | Groups | Local judge | Word overlap |\n|---|---|---|---|---|")
    sources = np.array([row.extra["source"] for row in rows])
    for source in [*np.unique(sources), "all"]:
        chosen = (sources == source) | (source == "all")
        some = [row for row, is_chosen in zip(rows, chosen, strict=True) if is_chosen]
        groups = len({row.extra["group"] for row in some})
        figures = with_interval(some, passed[chosen]), with_interval(some, by_overlap(some))
        print(f"| {source} | {len(some)} | {groups} | {' | '.join(figures)} |", flush=True)
    labels = labels_of(rows)
    print(f"\nFlagged: {1 - passed[~labels].mean():.0%} of bad rows,", end=" ")
    print(f"{1 - passed[labels].mean():.0%} of good ones.")
    if name == "faithfulness":
        await report_negation(rows, by_overlap, judge)


async def report_negation(
    rows: list[Row], by_overlap: Callable[[list[Row]], Flags], judge: Judge
) -> None:
    """Put "not" after the first auxiliary verb of each faithful answer."""
    before = [row for row in rows if row.reference["label"] and _UNNEGATED_VERB.search(row.output)]
    after = [
        replace(row, output=_UNNEGATED_VERB.sub(r"\g<0> not", row.output, count=1))
        for row in before
    ]
    print(f"\n| Flagged, of {len(before)} faithful answers | Local judge | Word overlap |")
    print("|---|---|---|")
    for title, some in (("As written", before), ("Negated", after)):
        passed, _ = await not_flagged("faithfulness", some, judge)
        print(f"| {title} | {(~passed).sum()} | {(~by_overlap(some)).sum()} |", flush=True)


def question_overlap(row: Row) -> float:
    asked = stems(row.input)
    return len(asked & stems(row.output)) / max(len(asked), 1)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--replies", default=":memory:", help="a file that keeps raw model outputs")
    parser.add_argument("--tuning", action="store_true", help="report on the tuning groups")
    arguments = parser.parse_args()
    (context_overlap,) = resolve_metrics(["context_overlap"])
    judge = Judge("local", cache=SavedReplies(arguments.replies))
    for name, overlap in (
        ("answer_relevancy", question_overlap),
        ("faithfulness", lambda row: float(context_overlap.score(row).score or 0)),
    ):
        await report(name, arguments.folder / f"{name}.jsonl", overlap, judge, arguments.tuning)
    await judge.aclose()


if __name__ == "__main__":
    asyncio.run(main())
