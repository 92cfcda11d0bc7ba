"""Terminal output. Data goes to standard output; messages and progress to standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

# Trace content is untrusted: control characters in it must not steer the terminal.
_CONTROLS = {code: "\ufffd" for code in (*range(32), *range(127, 160)) if chr(code) not in "\t\n"}


def printable(text: str) -> str:
    return text.replace("\r\n", "\n").translate(_CONTROLS)


def say(message: str) -> None:
    click.echo(printable(message), err=True)


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[Any]],
    *,
    title: str | None = None,
    stderr: bool = False,
) -> None:
    """Print cells as plain text, never as markup. None is blank; a pipe gets unwrapped lines."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        table.add_column(Text(printable(header)), overflow="fold")
    for row in rows:
        table.add_row(*(Text("" if cell is None else printable(str(cell))) for cell in row))
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    console = Console(stderr=stderr, width=None if is_terminal else 10_000)
    with console.capture() as drawn:
        if title:
            console.print(Text(printable(title), style="bold"))
        console.print(table)
    click.echo("\n".join(line.rstrip(" ") for line in drawn.get()[:-1].split("\n")), err=stderr)


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int | None], None]]:
    """A bar, on a terminal only. Yields `report(done, total)`; total is None while unknown."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(escape(description), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
