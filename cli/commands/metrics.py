"""List the metrics."""

from pathlib import Path
from typing import Any

import click

from tracegrade.cli.console import print_table
from tracegrade.cli.options import app_option, evals_config_option

_JUDGES = {"model": "model", "local": "model or local", "service": "its own"}


@click.command("metrics:list")
@app_option
@evals_config_option
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table")
def list_all(app: str | None, config: Path | None, form: str) -> None:
    """Show every metric: built in, from plug-ins, from your app and from evals.yaml.

    \b
    Example:
      tracegrade metrics:list --app app.py
    """
    from tracegrade import jsontext
    from tracegrade.evaluation.config import load_config
    from tracegrade.metrics import list_metrics

    listed = list_metrics(load_config(config, app=app).metrics)
    if form == "json":
        click.echo(jsontext.dumps(listed, indent=2))
    else:
        print_table(["Metric", "Needs", "Judge", "Passes", "Measures"], map(_cells, listed))


def _cells(metric: dict[str, Any]) -> list[str | None]:
    passes = "" if metric["higherIsBetter"] else "lower is better"
    if metric["threshold"] is not None:
        passes = f"{'≥' if metric['higherIsBetter'] else '≤'} {metric['threshold']:g}"
    origin = "" if metric["origin"] == "built-in" else f" (from {metric['origin']})"
    settings = f" Settings: {', '.join(metric['settings'])}." if metric["settings"] else ""
    return [
        metric["name"],
        ", ".join(metric["needs"]),
        _JUDGES.get(metric["judgedBy"]),
        passes,
        f"{metric['description']}{settings}{origin}".strip(),
    ]
