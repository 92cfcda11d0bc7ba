"""Ask the store questions in SQL."""

from pathlib import Path
from typing import Any

import click

from tracegrade.cli.options import app_option, evals_config_option, store_option
from tracegrade.errors import UsageError


@click.command("sql")
@click.argument("query", required=False)
@store_option
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", "csv", "parquet"]),
    help="json is an array of objects. [default: by the name of --output, or table]",
)
@click.option("--output", metavar="FILE", help="Write to a .json, .csv or .parquet file.")
@click.option("--recipe", metavar="NAME", help="Run a query of the cookbook.")
@click.option("--cookbook", is_flag=True, help="Print the cookbook's queries.")
@click.option(
    "--rows", metavar="FLOW", help="Add the view `rows`: this flow's extracted rows; '*' for all."
)
@click.option("--label", help="Only the traces with this label, in `rows`.")
@click.option("--since", metavar="TIME", help="Only those from this time or age, in `rows`.")
@app_option
@evals_config_option
def sql(
    query: str | None,
    store: str | None,
    form: str | None,
    output: str | None,
    recipe: str | None,
    cookbook: bool,
    **rows_options: Any,
) -> None:
    """Query the views: spans, model_calls, traces, logs, runs, run_rows and scores.

    With no QUERY, read statements from a prompt or from standard input.

    \b
    Examples:
      tracegrade sql "select model, sum(cost_usd) from model_calls group by all"
      tracegrade sql "from search('refund')" --format json
      tracegrade sql --rows qaFlow "select input from rows where context = []"
    """
    from tracegrade.cli import sql_output, sql_prompt
    from tracegrade.store.sql.cookbook import find_recipe

    if cookbook:
        sql_output.print_cookbook()
        return
    if recipe is not None:
        if query is not None:
            raise UsageError("Give a QUERY or a --recipe, not both.")
        query = find_recipe(recipe).sql
    form = sql_output.format_of(form, output)
    if query is None and (output or form == "parquet"):
        raise UsageError("Give the QUERY whose result is to be written.")
    connection = _connect(store, **rows_options)
    # Or a mistyped view would be looked for among this program's variables.
    connection.execute("SET python_enable_replacements = false")
    sql_prompt.stop_queries_on_ctrl_c(connection)
    if query is None:
        sql_prompt.converse(connection, form)
    else:
        sql_output.answer(connection, query, form, output)


def _connect(
    store: str | None,
    rows: str | None,
    label: str | None,
    since: str | None,
    app: str | None,
    config: Path | None,
) -> Any:
    if rows is None:
        if label or since:
            raise UsageError("--label and --since narrow --rows. For other views, use WHERE.")
        from tracegrade.store import connect

        return connect(store)
    from tracegrade.cli.console import say
    from tracegrade.evaluation import load_config, rows_view
    from tracegrade.extractors import Selection

    selection = Selection(flow=None if rows == "*" else rows, label=label, since=since)
    settings = load_config(config, app=app)
    return rows_view.connect(store, rows=selection, config=settings, on_note=say)
