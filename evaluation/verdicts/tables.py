"""Results as tables and sentences, which the terminal and the Markdown report both show."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tracegrade import jsontext
from tracegrade.evaluation.runs.records import Run
from tracegrade.evaluation.runs.results import Result
from tracegrade.evaluation.runs.summary import MetricSummary, Summary
from tracegrade.evaluation.verdicts.changes import Change
from tracegrade.evaluation.verdicts.compare import Comparison, Flip
from tracegrade.evaluation.verdicts.gates import Gate
from tracegrade.evaluation.wording import dollars, interval, number, p_value
from tracegrade.metrics import Outcome
from tracegrade.phrases import counted, excerpt

_LABELS_SHOWN = 6


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: list[list[str]]


#: A table, or lines of text.
Block = Table | list[str]


def summary_blocks(summary: Summary) -> Iterator[Block]:
    size = counted(summary.rows, "row")
    if summary.cases != summary.rows:
        size += f" of {counted(summary.cases, 'case')}"
    title = f"Run {summary.run.title}: {size}"
    headers = ["metric", "mean [95%]", "pass rate [95%]", "scored", "errors", "skipped"]
    rows = [
        [
            _directed(key, metric.higher_is_better),
            interval(metric.mean),
            interval(metric.pass_rate),
            *(f"{count:,}" for count in (metric.scored, metric.errors, metric.skipped)),
        ]
        for key, metric in summary.metrics.items()
    ]
    yield Table(title, headers, rows) if rows else [f"{title}, with no metric."]
    notes = [note for metric in summary.metrics.values() for note in _metric_notes(metric)]
    if notes := [*_run_notes(summary), *notes]:
        yield notes


def _directed(name: str, higher_is_better: bool) -> str:
    return name if higher_is_better else f"{name} (lower is better)"


def _run_notes(summary: Summary) -> Iterator[str]:
    run = summary.run
    if run.state != "finished":
        of_total = f" of {run.rows_total:,}" if run.rows_total else ""
        yield f"The run is {run.state}, with {summary.rows:,}{of_total} rows. {run.message or ''}"
    if summary.failed_rows:
        yield (
            f"The app failed on {summary.failed_rows:,} of {counted(summary.rows, 'row')}. "
            "Metrics skip those; gates count them as errors."
        )
    if took := summary.duration_ms:
        median, p95 = (f"{ms:,.{0 if ms >= 10 else 2}f} ms" for ms in (took.median, took.p95))
        yield f"The app's latency: median {median}, p95 {p95}."
    if cost := summary.cost_usd:
        yield f"The app's cost: {dollars(cost.total)} for {counted(cost.rows, 'row')} with a price."
    if run.judge_calls or run.judge_cached_calls:
        yield judge_note(run)


def judge_note(run: Run) -> str:
    return (
        f"Judge{f' {run.judge}' if run.judge else ''}: {counted(run.judge_calls, 'call')} and "
        f"{run.judge_cached_calls:,} from the cache, {run.judge_input_tokens:,} tokens in and "
        f"{run.judge_output_tokens:,} out, for {dollars(run.judge_cost_usd)}."
    )


def _metric_notes(metric: MetricSummary) -> Iterator[str]:
    if metric.labels:
        labels = [f"{excerpt(label, 30)} {count:,}" for label, count in metric.labels.items()]
        more = ", …" if len(labels) > _LABELS_SHOWN else "."
        yield f"{metric.metric}: {', '.join(labels[:_LABELS_SHOWN])}{more}"
    if metric.ungraded:
        yield f"{metric.metric} found nothing to grade in {counted(metric.ungraded, 'row')}."
    if metric.commonest_error:
        yield f"{metric.metric}, commonest error: {excerpt(metric.commonest_error, 240)}"
    if metric.commonest_skip:
        yield f"{metric.metric}, why skipped: {excerpt(metric.commonest_skip, 240)}"


def results_table(title: str, results: Sequence[Result]) -> Table:
    rows = [
        [
            excerpt(result.row.test_case_id, 64),
            excerpt(result.row.input),
            _answer(result),
            "; ".join(
                f"{outcome.metric} {outcome_words(outcome)}"
                for outcome in result.outcomes
                if outcome.kind != "skipped"
            ),
        ]
        for result in results
    ]
    return Table(title, ["testCaseId", "input", "output", "scores"], rows)


def _answer(result: Result) -> str:
    row = result.row
    return excerpt(row.output if row.error is None else f"error: {row.error}")


def outcome_words(outcome: Outcome) -> str:
    if outcome.kind != "scored":
        return outcome.kind
    score = outcome.score
    shown = "" if isinstance(score, bool) else excerpt(score, 30)
    if isinstance(score, float):
        shown = number(score)
    return shown if shown and outcome.status == "UNKNOWN" else f"{shown} {outcome.status}".strip()


def comparison_blocks(comparison: Comparison) -> Iterator[Block]:
    how = (
        f"{counted(comparison.shared_cases, 'case')}, paired"
        if comparison.is_paired
        else f"{comparison.base_cases:,} and {comparison.new_cases:,} cases, unpaired"
    )
    changes = [*comparison.metrics.values(), comparison.errors, *comparison.usage.values()]
    yield Table(
        f"From {comparison.base.title} to {comparison.new.title}: {how}",
        ["measure", "base", "new", "difference [95%]", "cases", "worse/better", "verdict"],
        [row for change in changes for row in _change_rows(change)],
    )
    if comparison.notes:
        yield comparison.notes
    if comparison.flips:
        yield Table(
            f"Flipped rows ({len(comparison.flips):,} of {comparison.flips_total:,})",
            ["testCaseId", "flip", "input", "base output", "new output"],
            list(map(_flip_row, comparison.flips)),
        )


def _change_rows(change: Change) -> Iterator[list[str]]:
    p = {"worse": change.p_worse, "better": change.p_better}.get(change.verdict)
    verdict = change.verdict if p is None else f"{change.verdict} ({p_value(p)})"
    yield [_directed(change.name, change.higher_is_better), *_change_cells(change), verdict]
    if change.pass_rate:
        yield [change.pass_rate.name, *_change_cells(change.pass_rate), ""]


def _change_cells(change: Change) -> list[str]:
    return [
        number(change.base),
        number(change.new),
        interval(change.difference, signed=True),
        f"{change.difference.cases if change.difference else 0:,}",
        "-" if change.worsened is None else f"{change.worsened:,}/{change.improved:,}",
    ]


def _flip_row(flip: Flip) -> list[str]:
    if flip.metric is None:
        what = "now an error" if flip.is_worse else "no longer an error"
    else:
        what = f"{flip.metric} {'PASS to FAIL' if flip.is_worse else 'FAIL to PASS'}"
    row = flip.new.row
    answers = _answer(flip.base), _answer(flip.new)
    return [excerpt(row.test_case_id, 64), what, excerpt(row.input), *answers]


def gates_table(gates: Sequence[Gate]) -> Table:
    rows = [[gate.outcome.upper(), gate.name, excerpt(gate.message, 400)] for gate in gates]
    return Table("Gates", ["outcome", "gate", "why"], rows)


def result_lines(result: Result) -> Iterator[str]:
    """One result in full, with all that the judge was asked and said."""
    for name, value in result.row.to_dict().items():
        yield f"{name}: {jsontext.as_text(value)}"
    for outcome in result.outcomes:
        yield f"\n{outcome.metric}: {outcome_words(outcome)}"
        said = [outcome.rationale, outcome.error]
        if outcome.details:
            said.append(jsontext.dumps(outcome.details, indent=2))
        for call in outcome.judge_calls or ():
            cached = " (from the cache)" if call["cached"] else ""
            said += [f"Prompt to {call['model']}:", textwrap.indent(call["prompt"], "  ")]
            said += [f"Reply{cached}:", textwrap.indent(call["reply"] or "(none)", "  ")]
        yield from (textwrap.indent(text, "  ") for text in said if text)
