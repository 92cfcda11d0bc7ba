"""Look after a store."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from tracegrade.cli.console import print_table, printable, progress, say
from tracegrade.cli.options import store_option

if TYPE_CHECKING:
    from tracegrade.store.erasure import Deletion
    from tracegrade.store.maintenance import StoreInfo


@click.command("store:info")
@store_option
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table")
def info(store: str | None, form: str) -> None:
    """Show a store's tables, with their rows and sizes.

    \b
    Example:
      tracegrade store:info --store s3://traces/prod
    """
    from tracegrade import jsontext
    from tracegrade.store import info

    if form == "json":
        click.echo(jsontext.dumps(asdict(info(store)), indent=2))
    else:
        _print_info(info(store))


@click.command("store:compact")
@store_option
@click.option(
    "--refill",
    is_flag=True,
    help="Work out models, tokens and steps again, as after adding a dialect.",
)
@click.option(
    "--grace",
    metavar="DURATION",
    help="Keep replaced files this long for running queries. "
    "[default: 10m, or 0s if nothing else has the store open]",
)
def compact(store: str | None, refill: bool, grace: str | None) -> None:
    """Merge small files and free the space of replaced ones.

    A collector does this by itself, and may keep running.

    \b
    Example:
      tracegrade store:compact
    """
    from tracegrade.moments import parse_duration
    from tracegrade.store import compact

    kept_for = None if grace is None else parse_duration(grace)
    with progress("Compacting") as report:
        after = compact(store, refill=refill, grace=kept_for, progress=report)
    _print_info(after)
    if any(table.unused_bytes for table in after.tables):
        say("Replaced files are kept for running queries; upkeep or a later compaction frees them.")


@click.command("store:verify")
@store_option
@click.option(
    "--drop-unreadable",
    is_flag=True,
    help="Give up the rows of missing and corrupt files, so that the rest works again.",
)
def verify(store: str | None, drop_unreadable: bool) -> None:
    """Read the whole store, and exit with 1 if any of it is damaged or doubled.

    \b
    Example:
      tracegrade store:verify --store backup/
    """
    from tracegrade.store import verify

    with progress("Verifying") as report:
        result = verify(store, drop_unreadable=drop_unreadable, progress=report)
    for problem in result.problems:
        click.echo(printable(problem))
    verdict = f"{len(result.problems)} problem(s)" if result.problems else "no problems"
    click.echo(f"Checked {result.rows:,} rows in {result.files:,} files: {verdict}.")
    if result.problems:
        sys.exit(1)


@click.command("store:delete")
@store_option
@click.option("--trace", "trace_ids", metavar="ID", multiple=True, help="This trace; repeatable.")
@click.option("--session", help="The traces of this session.")
@click.option("--label", help="The traces with this label.")
@click.option("--older-than", metavar="TIME", help="Traces older than an age (30d) or a date.")
@click.option("--dry-run", is_flag=True, help="Only count what would go.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first. Only a terminal is asked.")
def delete(store: str | None, dry_run: bool, yes: bool, **selection: Any) -> None:
    """Erase traces for good, with every copy of their content in the store.

    Their log records, scored rows, rationales, cached judge replies and dataset examples go too.
    With several options, a trace must meet them all.

    \b
    Example:
      tracegrade store:delete --session s-42
    """
    from tracegrade.store import delete_traces

    if dry_run or (sys.stdin.isatty() and not yes):
        found = delete_traces(store, dry_run=True, **selection)
        click.echo(f"Would delete {_in_words(found)}.")
        if dry_run or not click.confirm("Delete for good?", err=True):
            return
    click.echo(f"Deleted {_in_words(delete_traces(store, **selection))}.")


def _in_words(deletion: "Deletion") -> str:
    if not deletion.rows:
        return "nothing: no trace matches"
    rows = ", ".join(f"{name} {count:,}" for name, count in deletion.rows.items())
    return f"{deletion.traces:,} trace{'' if deletion.traces == 1 else 's'} (rows: {rows})"


def _print_info(about: "StoreInfo") -> None:
    from rich.filesize import decimal

    click.echo(printable(f"{about.location} (format {about.format_version})"))
    if about.first_span and about.last_span:
        click.echo(
            f"Spans from {about.first_span:%Y-%m-%d %H:%M} to {about.last_span:%Y-%m-%d %H:%M} UTC"
        )
    if not about.tables:
        click.echo("Nothing is stored yet.")
        return
    print_table(
        ["table", "rows", "files", "size", "replaced files", "log", "commits"],
        [
            [
                table.name,
                f"{table.rows:,}",
                f"{table.files:,}",
                *map(decimal, (table.bytes, table.unused_bytes, table.log_bytes)),
                f"{table.commits:,}",
            ]
            for table in about.tables
        ],
    )
    if outdated := sum(table.outdated_files for table in about.tables):
        say(f"{outdated:,} files are from an earlier release; upkeep or store:compact renews them.")
