"""Print or write what the `sql` command finds."""

import itertools
import shutil
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import click
import duckdb

from tracegrade import jsontext
from tracegrade.cli.console import print_table, printable, say
from tracegrade.errors import UsageError
from tracegrade.evaluation.outputs import check_writable, replacing
from tracegrade.store.sql import formats, queries, recipes

_TABLE_ROWS = 1000
_CELL_CHARACTERS = 400
_FORMAT_OF_SUFFIX = {".json": "json", ".csv": "csv", ".parquet": "parquet"}


def format_of(named: str | None, output: str | None) -> str:
    if output is None or output == "-":
        if named == "parquet" and sys.stdout.isatty():
            raise UsageError("Parquet is binary. Name a file with --output.")
        return named or "table"
    check_writable(output)
    form = named or _FORMAT_OF_SUFFIX.get(Path(output).suffix.lower(), "table")
    if form == "table":
        raise UsageError(f"Cannot write {output}. Name a .json, .csv or .parquet file.")
    return form


def answer(
    connection: duckdb.DuckDBPyConnection, query: str, form: str, output: str | None = None
) -> None:
    if form == "table":
        _print_result(queries.run(connection, query))
    else:
        with replacing(output) as file:
            if form == "parquet":
                formats.write_parquet(connection, query, file.buffer)
            else:
                write = formats.write_json if form == "json" else formats.write_csv
                result = queries.run(connection, query)
                write(_for_terminal(result) if file.isatty() else result, file)
    for note in queries.partial_totals(connection, query):
        say(note)


def print_cookbook() -> None:
    click.echo("\n\n".join(f"-- {one.name}: {one.title}\n{one.sql};" for one in recipes()))


def _print_result(result: queries.Result) -> None:
    rows = [list(map(_cell, row)) for row in itertools.islice(result.rows, _TABLE_ROWS + 1)]
    if result.columns == ["explain_key", "explain_value"]:
        click.echo(printable("\n".join(plan for _, plan in rows)))
        return
    if not result.columns:
        return
    shown = [[_shortened(cell) for cell in row] for row in rows[:_TABLE_ROWS]]
    if len(result.columns) > _columns_that_fit():
        for row in shown:
            print_table(["column", "value"], zip(result.columns, row, strict=True))
            click.echo()
    else:
        print_table(result.columns, shown)
    if not rows:
        say("No rows.")
    elif len(rows) > _TABLE_ROWS:
        say(f"Only the first {_TABLE_ROWS:,} rows are shown. --format json or csv gives them all.")
    elif shown != rows:
        say("Values that end in … are cut. --format json or csv gives them whole.")


def _for_terminal(result: queries.Result) -> queries.Result:
    rows = (tuple(printable(v) if isinstance(v, str) else v for v in row) for row in result.rows)
    return result._replace(rows=rows)


def _columns_that_fit() -> int:
    """Past this many, a terminal would fold each value into a strip: show a row at a time."""
    return shutil.get_terminal_size().columns // 11 if sys.stdout.isatty() else sys.maxsize


def _cell(value: Any) -> str:
    match value:
        case None:
            return "NULL"
        case float():
            return f"{value:.10g}" if abs(value) < 1e10 else repr(value)
        case datetime():
            return value.isoformat(" ", "milliseconds").removesuffix("+00:00")
        case bool() | list() | dict() | tuple():
            return jsontext.dumps(value)
    return str(value)


def _shortened(text: str) -> str:
    return text if len(text) <= _CELL_CHARACTERS else text[:_CELL_CHARACTERS] + "…"
