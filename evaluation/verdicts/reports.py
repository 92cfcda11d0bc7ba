"""Reports for CI: JUnit XML for the test tab, and Markdown for a pull request."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from tracegrade.evaluation.outputs import replacing
from tracegrade.evaluation.verdicts import tables
from tracegrade.evaluation.verdicts.tables import Block, Table
from tracegrade.evaluation.wording import interval

if TYPE_CHECKING:
    from tracegrade.evaluation.verdicts.review import Evaluation

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
# What could start markup, a table cell, an entity, a formula or an image.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])")
# Code hosts also link these, and notify whoever is named after an @.
_LINKED = re.compile(r"(?<=@)(?=\w)|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)


def write_reports(
    evaluation: "Evaluation", *, junit: str | Path | None, markdown: str | Path | None
) -> None:
    for path, render in ((junit, junit_report), (markdown, markdown_report)):
        if path:
            with replacing(path) as file:
                file.write(render(evaluation))


def evaluation_blocks(evaluation: "Evaluation") -> Iterator[Block]:
    yield from tables.summary_blocks(evaluation.summary)
    if evaluation.comparison:
        yield from tables.comparison_blocks(evaluation.comparison)
    elif evaluation.worst:
        yield tables.results_table("Worst rows", evaluation.worst)
    if evaluation.gates:
        yield tables.gates_table(evaluation.gates)


def markdown_report(evaluation: "Evaluation") -> str:
    outcomes = {gate.outcome for gate in evaluation.gates}
    verdict = next((f": {o}" for o in ("failed", "inconclusive", "passed") if o in outcomes), "")
    parts = [f"## Evaluation{verdict}", *map(_markdown, evaluation_blocks(evaluation))]
    return "\n\n".join(parts) + "\n"


def _markdown(block: Block) -> str:
    if not isinstance(block, Table):
        return "\n".join(f"- {_plain(line)}" for line in block)
    rule = ["---"] * len(block.headers)
    rows = [map(_plain, block.headers), rule, *(map(_plain, row) for row in block.rows)]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"### {_plain(block.title)}\n\n{lines}"


def _plain(text: str) -> str:
    one_line = _NOT_IN_XML.sub("\ufffd", " ".join(text.split()))
    return _LINKED.sub("\u2060", _MARKUP.sub(r"\\\g<0>", one_line))


def junit_report(evaluation: "Evaluation") -> str:
    """A test case for each gate, and one for each metric, which carries its figures."""
    run = evaluation.run
    outcomes = [gate.outcome for gate in evaluation.gates]
    counts = {
        "tests": str(len(outcomes) + len(evaluation.summary.metrics)),
        "failures": str(outcomes.count("failed")),
        "errors": "0",
        "skipped": str(outcomes.count("inconclusive")),
    }
    root = ElementTree.Element("testsuites", counts)
    started = run.created_at.strftime("%Y-%m-%dT%H:%M:%S")
    seconds = f"{(run.updated_at - run.created_at).total_seconds():.3f}"
    suite = ElementTree.SubElement(
        root, "testsuite", counts, name=run.name or "tracegrade", timestamp=started, time=seconds
    )
    for gate in evaluation.gates:
        case = ElementTree.SubElement(suite, "testcase", classname="gates", name=gate.name)
        tag = {"failed": "failure", "inconclusive": "skipped"}.get(gate.outcome)
        said = {"message": gate.message} if tag else {}
        ElementTree.SubElement(case, tag or "system-out", said).text = gate.message
    for key, metric in evaluation.summary.metrics.items():
        case = ElementTree.SubElement(suite, "testcase", classname="metrics", name=key)
        ElementTree.SubElement(case, "system-out").text = (
            f"mean {interval(metric.mean)}, pass rate {interval(metric.pass_rate)}; "
            f"{metric.scored} scored, {metric.errors} errors, {metric.skipped} skipped"
        )
    ElementTree.indent(root)
    text = _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'
