"""OTLP files in and out."""

import sys
from pathlib import Path

import click

from tracegrade.cli.commands.serve import collector_config_option
from tracegrade.cli.console import progress, say
from tracegrade.cli.options import store_option

_PROBLEMS_SHOWN = 10


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=Path)
@store_option
@collector_config_option
def import_(files: tuple[Path, ...], store: str | None, config: Path | None) -> None:
    """Store OTLP files, folders of them, or the traces of a .genkit folder.

    Files are .binpb, .json or .jsonl, perhaps compressed with gzip or zstd; *.logs.binpb holds
    log records. They are redacted as otel-config.yaml says. Nothing is ever stored twice.

    \b
    Example:
      tracegrade import traces.jsonl.gz .genkit
    """
    from tracegrade.collector import import_files, load_config
    from tracegrade.collector.tuning import tune_process

    settings = load_config(config, store=store)
    tune_process()
    with progress("Importing files") as report:
        done = import_files(settings.store, files, redaction=settings.redaction, progress=report)
    for problem in done.problems[:_PROBLEMS_SHOWN]:
        say(problem)
    others = {"already stored": done.duplicates, "rejected": done.rejected}
    rest = "".join(f"; {count:,} {what}" for what, count in others.items() if count)
    say(f"Imported {_amounts(done.spans, done.logs)}{rest}.")


@click.command()
@store_option
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .jsonl, .json or .binpb file, perhaps with .gz. Log records go beside it, in "
    "NAME.logs.*. [default: JSON Lines on standard output]",
)
@click.option("--trace", "trace_ids", metavar="ID", multiple=True, help="Only these traces.")
@click.option("--label", help="Only traces with this label.")
@click.option("--since", metavar="TIME", help="From this time (2027-01-31, UTC) or age (2h).")
@click.option("--until", metavar="TIME", help="Before this time or age.")
def export(
    store: str | None,
    output: Path | None,
    trace_ids: tuple[str, ...],
    label: str | None,
    since: str | None,
    until: str | None,
) -> None:
    """Write spans and log records as OTLP, which `import` reads back with nothing lost.

    \b
    Example:
      tracegrade export --label canary --since 7d --output canary.jsonl.gz
    """
    from tracegrade.collector import export

    with progress("Exporting") as report:
        done = export(
            store,
            output or sys.stdout.buffer,
            trace_ids=trace_ids,
            label=label,
            since=since,
            until=until,
            progress=report,
        )
    where = f" to {' and '.join(map(str, done.files))}" if done.files else ""
    say(f"Exported {_amounts(done.spans, done.logs)}{where}.")


def _amounts(spans: int, logs: int) -> str:
    of_logs = f" and {logs:,} log record{'s' * (logs != 1)}" if logs else ""
    return f"{spans:,} span{'s' * (spans != 1)}{of_logs}"
