"""Run an app's flows."""

from pathlib import Path
from typing import Any

import click

from tracegrade.cli.console import say
from tracegrade.cli.options import (
    GenkitCommand,
)
from tracegrade.cli.running import repeat_option, running_users_code, shared_options, timeout_option
from tracegrade.cli.scoring import output_options, scoring_progress

_FAILURES_SHOWN = 5


# Genkit's scripts pass it, and Genkit ignores it too.
_wait_option = click.option("-w", "--wait", is_flag=True, expose_value=False, hidden=True)


@click.command("flow:run", cls=GenkitCommand)
@click.argument("flow")
@click.argument("data", metavar="[JSON]", required=False)
@click.option("-s", "--stream", is_flag=True, help="First print each chunk, as a line of JSON.")
@click.option("-o", "--output", metavar="FILE", help="Also write the result here.")
@timeout_option("0")
@_wait_option
@shared_options
def flow_run(flow: str, data: str | None, stream: bool, output: str | None, **more: Any) -> None:
    """Run a flow once, print its result as JSON, and store its trace.

    \b
    Example:
      tracegrade flow:run qaFlow '"Who is our best friend?"' --app app.py
    """
    from tracegrade import jsontext
    from tracegrade.evaluation import run_flow
    from tracegrade.evaluation.outputs import check_writable, replacing

    def write(value: Any, to: str | None = None, indent: int | None = None) -> None:
        with replacing(to) as file:
            file.write(f"{jsontext.dumps(value, indent=indent)}\n")

    check_writable(output)
    value = jsontext.typed_value(data, "The input")
    with running_users_code():
        attempt = run_flow(flow, value, on_chunk=write if stream else None, **more)
        if attempt.error is not None:
            say(f"The flow failed: {attempt.error}")
            say(f"See `tracegrade traces:show {attempt.trace_id}`.")
            raise click.exceptions.Exit(1)
        if output not in (None, "-"):
            write(attempt.output, output, indent=2)
        write(attempt.output, indent=None if stream else 2)
        say(f"Trace {attempt.trace_id}")


@click.command("flow:batchRun", cls=GenkitCommand)
@click.argument("flow")
@click.argument("inputs", metavar="FILE_OR_DATASET")
@click.option("--concurrency", default=8, show_default=True, help="Rows in flight.")
@timeout_option("5m")
@repeat_option
@output_options
@_wait_option
@shared_options
def flow_batch_run(
    flow: str,
    inputs: str,
    output: str | None,
    output_format: str | None,
    app: str | None,
    config: Path | None,
    store: str | None,
    **running: Any,
) -> None:
    """Run a flow on each row, print the inputs and outputs, and store the traces.

    A failing row does not end the batch. The exit code is 1 only if every row fails.

    \b
    Example:
      tracegrade flow:batchRun qaFlow questions.json --label canary --app app.py
    """
    from tracegrade.evaluation import RunOptions, batch_run
    from tracegrade.phrases import counted, excerpt

    with running_users_code():
        with scoring_progress("Running") as report:
            attempts = batch_run(
                flow,
                inputs,
                RunOptions(**running),
                output=output or "-",
                output_format=output_format,
                app=app,
                config=config,
                store=store,
                progress=report,
            )
        failed = [attempt for attempt in attempts if attempt.error is not None]
        for attempt in failed[:_FAILURES_SHOWN]:
            example = attempt.example
            say(f"{example.place or example.test_case_id}: {excerpt(attempt.error, 300)}")
        label = f" under the label {running['label']}" if running["label"] else ""
        say(f"Ran {counted(len(attempts), 'row')}{label}; {len(failed):,} failed.")
        if len(failed) == len(attempts):
            raise click.exceptions.Exit(1)
