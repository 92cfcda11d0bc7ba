"""Rows, runs and a judge for the tests of evaluation."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.commands import TRACEGRADE
from tests.support.model_servers import OpenAIServer
from tests.support.scoring import verdict
from tracegrade.evaluation import ScoringOptions, eval_run
from tracegrade.rows import Row
from tracegrade.store import connect


def graded(results, *, first=0):
    """A row for each letter: exact_match passes p, fails f and skips s, and x has crashed."""
    return [
        Row(
            f"case-{number}",
            input=f"question {number}",
            output={"p": "right", "f": "wrong", "s": "right", "x": None}[letter],
            reference=None if letter == "s" else "right",
            error="It broke." if letter == "x" else None,
        )
        for number, letter in enumerate(results, first)
    ]


def run_of(rows, name=None, *, config=None, **options):
    """Score rows, or the letters of `graded`, into the working folder's store."""
    rows = graded(rows) if isinstance(rows, str) else rows
    options.setdefault("evaluators", None if config else ["exact_match"])
    return eval_run(rows, ScoringOptions(name=name, **options), config=config)


def rows_file(rows, name="rows.jsonl"):
    rows = graded(rows) if isinstance(rows, str) else rows
    records = (row.to_dict() if isinstance(row, Row) else row for row in rows)
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


def query(sql):
    with connect() as connection:
        return connection.sql(sql).fetchall()


@contextmanager
def relevancy_judge(monkeypatch):
    """A judge for answer_relevancy that likes every answer."""
    with OpenAIServer([verdict("full")]) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        server.options = {"evaluators": ["answer_relevancy"], "judge": server.model}
        server.flags = ["-e", "answer_relevancy", "--judge", server.model]
        yield server


@contextmanager
def started(*args):
    """A command that the test will signal. It is killed if it outlives the block."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*TRACEGRADE, *map(str, args)], env=os.environ, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()
