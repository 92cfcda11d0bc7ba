"""Read, compare, gate and delete past runs."""

from dataclasses import replace
from typing import TYPE_CHECKING

import click

from tracegrade.cli.console import print_table, say
from tracegrade.cli.options import store_option
from tracegrade.cli.scoring import (
    baseline_option,
    finish,
    format_option,
    gate_options,
    gathered,
    output_options,
    print_blocks,
    print_json,
    rows_option,
)

if TYPE_CHECKING:
    from tracegrade.evaluation import ScoringOptions


@click.command("eval:list")
@click.option("--limit", type=click.IntRange(min=1), help="Only the newest. [default: all]")
@format_option
@store_option
def list_command(limit: int | None, shown_as: str, store: str | None) -> None:
    """List runs, newest first.

    \b
    Example:
      tracegrade eval:list --limit 10
    """
    from tracegrade.evaluation import list_runs

    runs = list_runs(store, limit=limit)
    if shown_as == "json":
        print_json(runs)
    elif not runs:
        say("There are no runs yet. eval:run and eval:flow make them.")
    else:
        rows = (
            [
                run.run_id,
                run.name,
                f"{run.created_at:%Y-%m-%d %H:%M}",
                run.state,
                f"{run.rows_done:,}",
                ", ".join(run.metric_keys),
                run.source,
            ]
            for run in runs
        )
        print_table(["run", "name", "created (UTC)", "state", "rows", "metrics", "source"], rows)


@click.command("eval:show")
@click.argument("run")
@click.option("--case", metavar="ID", help="One test case, with the judge's prompts and replies.")
@rows_option
@format_option
@gathered(output_options, baseline_option, gate_options)
@store_option
def show_command(
    run: str,
    case: str | None,
    rows: int,
    shown_as: str,
    options: "ScoringOptions",
    store: str | None,
) -> None:
    """Show, export or gate a run, named by its id or its name.

    \b
    Examples:
      tracegrade eval:show canary --fail-under faithfulness=0.9
      tracegrade eval:show canary --case q-17
    """
    from tracegrade.evaluation import case_results, export_run, review_run
    from tracegrade.evaluation.verdicts.tables import result_lines

    if case is not None:
        results = case_results(store, run, case)
        if shown_as == "json":
            print_json(results)
        else:
            print_blocks(list(result_lines(result)) for result in results)
        return
    evaluation = review_run(store, run, options, rows_shown=rows)
    if options.output or options.output_format:
        export_run(store, evaluation.run, options.output, options.output_format)
    finish(evaluation, options, shown_as)


@click.command("eval:compare")
@click.argument("base")
@click.argument("new")
@rows_option
@format_option
@gathered(gate_options)
@store_option
def compare_command(
    base: str, new: str, rows: int, shown_as: str, options: "ScoringOptions", store: str | None
) -> None:
    """Compare two runs, named by id or by name (the latest of that name).

    \b
    Example:
      tracegrade eval:compare main my-branch --fail-on-regression
    """
    from tracegrade.evaluation import review_run

    options = replace(options, baseline=base)
    finish(review_run(store, new, options, rows_shown=rows), options, shown_as)


@click.command("eval:delete")
@click.argument("run")
@store_option
def delete_command(run: str, store: str | None) -> None:
    """Delete a run with its rows, scores and marks.

    \b
    Example:
      tracegrade eval:delete 3f9c0a17b2d4e865
    """
    from tracegrade.evaluation import delete_run

    say(f"Deleted the run {delete_run(store, run).title}.")
