"""`sql` with no query: statements from a person at a prompt, or from a pipe."""

import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress

import click
import duckdb

from tracegrade.cli.console import print_table, say
from tracegrade.cli.sql_output import answer
from tracegrade.errors import UnknownNameError, UsageError
from tracegrade.store.sql import queries
from tracegrade.store.sql.cookbook import find_recipe, recipes

_HELP = """End a statement with ;  Tab completes names, Ctrl-C stops a query and Ctrl-D leaves.
.views           the views and their columns
.cookbook        the names of ready-made queries
.cookbook NAME   show one and run it
.quit"""
_LEAVE = (".quit", ".exit", "quit", "exit", "\\q")


def stop_queries_on_ctrl_c(connection: duckdb.DuckDBPyConnection) -> None:
    """DuckDB looks for signals only between its tasks, and one task can take minutes."""
    heard, told = os.pipe()
    os.set_blocking(told, False)
    signal.set_wakeup_fd(told)

    def listen() -> None:
        while True:
            if os.read(heard, 1)[0] == signal.SIGINT:
                connection.interrupt()

    threading.Thread(target=listen, daemon=True).start()


def converse(connection: duckdb.DuckDBPyConnection, form: str) -> None:
    """An error does not end it, but a piped script that had one exits with 2."""
    is_person = sys.stdin.isatty()
    if is_person:
        _offer_completion(connection)
        say(_HELP)
    elif isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="surrogateescape")
    has_failed = False
    for statement in _statements(is_person):
        try:
            if statement.startswith("."):
                _obey(connection, statement.rstrip("; ").split(), form)
            else:
                answer(connection, statement, form)
        except UsageError as error:
            has_failed = True
            say(f"Error: {error}")
        except KeyboardInterrupt:
            if not is_person:
                raise
            say("Interrupted.")
    if has_failed and not is_person:
        raise click.exceptions.Exit(2)


def _statements(is_person: bool) -> Iterator[str]:
    unfinished = ""
    while True:
        try:
            line = input(("...> " if unfinished else "sql> ") if is_person else "")
        except EOFError:
            if unfinished:
                yield unfinished
            return
        except KeyboardInterrupt:
            if not is_person:
                raise
            click.echo()
            unfinished = ""
            continue
        if not unfinished and line.strip(" ;\r").lower() in _LEAVE:
            return
        if not unfinished and line.lstrip().startswith("."):
            yield line.strip()
        else:
            whole, unfinished = queries.statements(f"{unfinished}{line}\n")
            yield from whole


def _obey(connection: duckdb.DuckDBPyConnection, words: list[str], form: str) -> None:
    match words:
        case [".help", *_]:
            say(_HELP)
        case [".views" | ".tables", *_]:
            listed = queries.views(connection).items()
            print_table(["view", "columns"], ((name, ", ".join(cols)) for name, cols in listed))
        case [".cookbook"]:
            print_table(["name", "query"], ((one.name, one.title) for one in recipes()))
        case [".cookbook", name, *_]:
            query = find_recipe(name).sql
            say(query)
            answer(connection, query, form)
        case _:
            raise UnknownNameError("command", words[0], [".help", ".views", ".cookbook", ".quit"])


def _offer_completion(connection: duckdb.DuckDBPyConnection) -> None:
    """History stays in memory, since queries may quote users' text."""
    with suppress(ImportError):
        import readline

        listed = queries.views(connection)
        names = sorted({*listed, *(column for columns in listed.values() for column in columns)})

        def complete(start: str, number: int) -> str | None:
            return [*(name for name in names if name.startswith(start)), None][number]

        readline.set_completer(complete)
        readline.set_completer_delims(" \t\n(),;.=<>+-*/")
        is_libedit = "libedit" in (readline.__doc__ or "")
        readline.parse_and_bind("bind ^I rl_complete" if is_libedit else "tab: complete")
