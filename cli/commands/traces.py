"""Look at stored traces."""

import click

from tracegrade.cli.console import print_table, printable, say
from tracegrade.cli.options import combine, store_option
from tracegrade.errors import UsageError

_SAMPLE_WIDTH = 60

_common_options = combine(
    click.option("--format", "output_format", type=click.Choice(["text", "json"]), default="text"),
    click.option("--app", metavar="FILE_OR_MODULE", help="Your code, if it registers dialects."),
    store_option,
)


@click.command("traces:show")
@click.argument("trace_id", metavar="ID")
@click.option("--full", is_flag=True, help="Print whole values, not one line of each.")
@_common_options
def show(trace_id: str, full: bool, output_format: str, app: str | None, store: str | None) -> None:
    """Print a trace as a tree. The first digits of its ID are enough.

    \b
    Example:
      tracegrade traces:show 4bf92f35
    """
    from tracegrade import jsontext
    from tracegrade.extractors import inspection, load_trace

    _load(app)
    trace = load_trace(store, trace_id)
    if output_format == "json":
        click.echo(jsontext.dumps(inspection.span_records(trace), indent=2))
        return
    for line in inspection.tree_lines(trace, None) if full else inspection.tree_lines(trace):
        click.echo(printable(line))


@click.command("traces:steps")
@click.argument("flow", required=False)
@click.option("--label", help="Only traces with this label.")
@click.option("--since", metavar="TIME", help="From this time (2027-01-31, UTC) or age (2h).")
@click.option(
    "--runs",
    type=click.IntRange(min=1),
    default=1000,
    show_default=True,
    help="How many of the newest runs to look at.",
)
@_common_options
def steps(
    flow: str | None,
    label: str | None,
    since: str | None,
    runs: int,
    output_format: str,
    app: str | None,
    store: str | None,
) -> None:
    """List a flow's steps, with counts and sample values, to choose extractors from.

    \b
    Example:
      tracegrade traces:steps qaFlow
    """
    from tracegrade import jsontext
    from tracegrade.extractors import Selection, list_steps
    from tracegrade.extractors.inspection import preview

    _load(app)
    found = list_steps(store, Selection(flow, label=label, since=since, max_rows=runs))
    if not found.runs:
        raise UsageError("No finished trace fits.")
    if output_format == "json":
        click.echo(jsontext.dumps(found.steps, indent=2))
    else:
        print_table(
            ["Step", "Kind", "Runs", "Spans", "Errors", "Sample input", "Sample output"],
            (
                [
                    *(step.name, step.step, step.runs, step.spans, step.errors),
                    *(preview(value, _SAMPLE_WIDTH) for value in (step.input, step.output)),
                ]
                for step in found.steps
            ),
        )
    which = "the newest" if found.runs == runs else "all"
    say(
        f"Counted in {which} {found.runs:,} runs. In evals.yaml, write context: {{outputOf: STEP}}."
    )


def _load(app: str | None) -> None:
    from tracegrade.apps import load_app

    if app:
        load_app(app)
