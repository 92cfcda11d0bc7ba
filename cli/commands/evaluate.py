"""Make rows of traces, and score rows."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tracegrade.cli.console import progress, say
from tracegrade.cli.engines import engine_options
from tracegrade.cli.options import (
    GenkitCommand,
    app_option,
    evals_config_option,
    selection_options,
    store_option,
)
from tracegrade.cli.scoring import finish, output_options, scoring_options, scoring_progress
from tracegrade.errors import UsageError
from tracegrade.evaluation.stdout import reserve_stdout

if TYPE_CHECKING:
    from tracegrade.evaluation import Engine, ScoringOptions


@click.command("eval:extractData", cls=GenkitCommand)
@click.argument("flow", required=False)
@selection_options
@output_options
@engine_options
@app_option
@evals_config_option
@store_option
def extract_data_command(
    output: str | None,
    output_format: str | None,
    engine: "Engine",
    app: str | None,
    config: Path | None,
    store: str | None,
    **selection: Any,
) -> None:
    """Turn traces into rows to score.

    \b
    Example:
      tracegrade eval:extractData qaFlow --label canary --output rows.json
    """
    from tracegrade.evaluation import extract_data, load_config
    from tracegrade.extractors import Selection
    from tracegrade.phrases import counted

    reserve_stdout()
    with progress("Extracting") as report:
        tally = extract_data(
            Selection(**selection),
            output,
            output_format=output_format,
            store=store,
            config=load_config(config, app=app),
            progress=report,
            engine=engine,
        )
    for note in tally.notes():
        say(note)
    say(f"Extracted {counted(tally.rows, 'row')}{f' to {output}' if output else ''}.")


@click.command("eval:run", cls=GenkitCommand)
@click.argument("file", required=False)
@click.option("--flow", help="Score the traces of this flow.")
@selection_options
@click.option("--references", metavar="FILE", help="References, by testCaseId or by input.")
@scoring_options
@engine_options
@app_option
@evals_config_option
@store_option
def eval_run_command(
    file: str | None,
    references: str | None,
    options: "ScoringOptions",
    engine: "Engine",
    app: str | None,
    config: Path | None,
    store: str | None,
    **selection: Any,
) -> None:
    """Score a file of rows, or stored traces.

    \b
    Examples:
      tracegrade eval:run rows.json --evaluators regex --output results.csv
      tracegrade eval:run --flow qaFlow --label canary --judge gemini/MODEL
    """
    from tracegrade.evaluation import eval_run, load_config
    from tracegrade.extractors import Selection

    picks = [name for name, value in selection.items() if value is not None]
    if file and picks:
        flag = picks[0].replace("_", "-")
        raise UsageError(f"--{flag} picks traces, so it cannot go with a file. Leave one out.")
    if not file and not picks:
        raise UsageError("Name a file of rows, or pick traces with --flow, --label or --since.")
    reserve_stdout()
    with scoring_progress() as report:
        result = eval_run(
            file or Selection(**selection),
            options,
            references=references,
            store=store,
            config=load_config(config, app=app),
            progress=report,
            on_note=say,
            engine=engine,
        )
    finish(result, options)
