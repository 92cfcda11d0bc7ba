"""Run a user's SQL: its result as plain values, and errors that say what there is to ask for."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, NamedTuple

import duckdb

from tracegrade import jsontext
from tracegrade.errors import UsageError
from tracegrade.store.sql.text import identifier

_ROWS_AT_ONCE = 256
_MODELS_NAMED = 5
_STORE_FILE = re.compile(r"/\d+-[0-9a-f]+\.parquet")
_TOTAL = re.compile(r"\b(?:sum|avg|mean)\s*\([^;]*?(cost_usd|put_tokens)", re.IGNORECASE)


class Result(NamedTuple):
    #: Distinct, so that each can be a key.
    columns: list[str]
    #: Fetched as they are read.
    rows: Iterator[tuple[Any, ...]]


def run(connection: duckdb.DuckDBPyConnection, query: str, *, select_only: bool = False) -> Result:
    """The result of the last statement. Raises a UsageError, also while its rows are read."""
    if not any(statements(query)):
        raise UsageError("The query is empty. Try: SELECT * FROM traces LIMIT 10")
    with explained(connection, query):
        if select_only:
            # As the argument of query(), no other statement can run, not even inside a WITH.
            connection.execute("FROM query(?)", [query])
        else:
            connection.execute(query)
    described = connection.description or []
    return Result(
        _distinct([column[0] for column in described]),
        _rows(connection, query, [str(column[1]) for column in described]),
    )


def statements(text: str) -> tuple[list[str], str]:
    """The statements that end in a semicolon, and the unfinished one after them, if any."""
    try:
        encoded = text.encode()
    except UnicodeEncodeError:
        raise UsageError("The SQL is not UTF-8 text. Save it as UTF-8.") from None
    whole: list[str] = []
    start = None
    for offset, kind in duckdb.tokenize(text):
        if kind == duckdb.token_type.operator and encoded[offset : offset + 1] == b";":
            if start is not None:
                whole.append(encoded[start:offset].decode())
            start = None
        elif start is None and kind != duckdb.token_type.comment:
            start = offset
    return whole, "" if start is None else encoded[start:].decode()


def views(connection: duckdb.DuckDBPyConnection) -> dict[str, dict[str, str]]:
    """The type of each column of each view, and of each table that the user has made."""
    return {name: _columns(connection, identifier(name)) for name in _view_names(connection)}


@contextmanager
def explained(connection: duckdb.DuckDBPyConnection, query: str) -> Iterator[None]:
    """Turn DuckDB's errors into UsageErrors, with the real names beside an unknown one."""
    try:
        yield
    except (duckdb.Error, RuntimeError) as error:
        # DuckDB reports Ctrl-C in one of these three ways.
        if re.search("^Query interrupted|^INTERRUPT|UDF: KeyboardInterrupt", str(error)):
            raise KeyboardInterrupt from None
        message = str(error).partition("\n\nAt:\n")[0].strip()
        if re.search(r"Table with name \S+ does not exist", message):
            names = ", ".join(_view_names(connection))
            message = f"{message.splitlines()[0]}\nThe views: {names}."
            if "name rows " in message:
                message += " For `rows`, name a flow: `tracegrade sql --rows FLOW`."
        elif re.search(r"Referenced column|does not have a column|Column .* not exist", message):
            message += "".join(_column_lists(connection, query))
        elif _STORE_FILE.search(message):
            message += (
                "\nIf traces were being deleted just now, run the query again. "
                "Otherwise see `tracegrade store:verify`."
            )
        raise UsageError(message) from None


def partial_totals(connection: duckdb.DuckDBPyConnection, query: str) -> list[str]:
    """If a query adds up tokens or costs, what such totals over this store leave out."""
    if not _TOTAL.search(query) or not re.search(r"\b(spans|model_calls|traces)\b", query, re.I):
        return []
    wants_cost = "cost_usd" in query.lower()
    lacks_price = "cost_partial AND NOT tokens_partial" if wants_cost else "false"
    ((calls, uncounted, unpriced, models),) = connection.execute(
        f"SELECT count(*), count(*) FILTER (tokens_partial), count(*) FILTER ({lacks_price}), "
        f"list(DISTINCT coalesce(model, 'an unnamed model')) FILTER ({lacks_price}) "
        "FROM model_calls"
    ).fetchall()
    notes, of_all = [], f"of the store's {calls:,} model calls"
    if uncounted:
        notes.append(
            f"Totals are partial if they cover the {uncounted:,} {of_all} whose tokens were not "
            "all recorded (tokens_partial)."
        )
    if unpriced:
        more = " and others" if len(models) > _MODELS_NAMED else ""
        notes.append(
            f"Costs are partial if they cover the {unpriced:,} {of_all} that have no price "
            f"(cost_partial): {', '.join(sorted(models)[:_MODELS_NAMED])}{more}. "
            "Give one with `tracegrade prices:set`."
        )
    return notes


def _rows(
    connection: duckdb.DuckDBPyConnection, query: str, types: list[str]
) -> Iterator[tuple[Any, ...]]:
    is_json = [kind == "JSON" for kind in types]
    needs_converting = any(is_json) or any("DECIMAL" in kind for kind in types)
    with explained(connection, query):
        while types and (rows := connection.fetchmany(_ROWS_AT_ONCE)):
            if needs_converting:
                rows = [tuple(map(_plain, row, is_json)) for row in rows]
            yield from rows


def _plain(value: Any, is_json: bool = False) -> Any:
    """JSON as its value, and a decimal as a number unless that would lose a digit."""
    match value:
        case str() if is_json:
            return jsontext.parse_or_text(value)
        case Decimal() if value == value.to_integral_value():
            return int(value)
        case Decimal() if Decimal(repr(float(value))) == value:
            return float(value)
        case list() | tuple():
            return [_plain(item) for item in value]
        case dict():
            return {key: _plain(item) for key, item in value.items()}
    return value


def _distinct(names: list[str]) -> list[str]:
    distinct: dict[str, None] = {}
    for name in names:
        unique, number = name, 0
        while unique in distinct or (number and unique in names):
            number += 1
            unique = f"{name}_{number}"
        distinct[unique] = None
    return list(distinct)


def _columns(connection: duckdb.DuckDBPyConnection, source: str) -> dict[str, str]:
    return {row[0]: row[1] for row in connection.execute(f"DESCRIBE FROM {source}").fetchall()}


def _view_names(connection: duckdb.DuckDBPyConnection) -> list[str]:
    return [name for (name,) in connection.execute("SHOW TABLES").fetchall()]


def _column_lists(connection: duckdb.DuckDBPyConnection, query: str) -> Iterator[str]:
    words = set(re.findall(r"\w+", query.lower()))
    sources = {name: identifier(name) for name in _view_names(connection)}
    for name, source in (sources | {"search": "search('')"}).items():
        if name.lower() in words:
            line = f"The columns of {name}: {', '.join(_columns(connection, source))}."
            yield "\n" + textwrap.fill(line, 100, subsequent_indent="  ")
    if re.search(r'=\s*"', query):
        yield "\nText goes in 'single quotes'; \"double quotes\" name a column."
