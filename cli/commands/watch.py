"""Score production traces as they arrive."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tracegrade.cli.console import say
from tracegrade.cli.options import app_option, evals_config_option, store_option
from tracegrade.cli.scoring import finish, gathered, metric_options
from tracegrade.evaluation.stdout import reserve_stdout

if TYPE_CHECKING:
    from tracegrade.evaluation import ScoringOptions


@click.command("eval:watch")
@click.option("--flow", help="Only traces of this flow.")
@click.option("--label", help="Only traces with this label.")
@click.option("--where", metavar="SQL", help="A condition on the `traces` view.")
@click.option("--step", metavar="NAME", help="One row for each span of this name.")
@click.option("--since", metavar="TIME", help="Where a new watch begins. [default: now]")
@click.option(
    "--sample-rate",
    "--rate",
    "rate",
    type=click.FloatRange(0, 1, min_open=True),
    default=1.0,
    show_default=True,
    help="The share of traces to score.",
)
@click.option(
    "--settle",
    metavar="DURATION",
    default="30s",
    show_default=True,
    help="How long nothing more of a trace must have arrived.",
)
@click.option(
    "--interval", metavar="DURATION", default="5s", show_default=True, help="Between two looks."
)
@click.option("--once", is_flag=True, help="Score what has settled, and exit.")
@gathered(
    metric_options,
    click.option("--name", help="A watch of this name goes on from where it was."),
)
@app_option
@evals_config_option
@store_option
def watch_command(
    rate: float,
    settle: str,
    interval: str,
    once: bool,
    options: "ScoringOptions",
    app: str | None,
    config: Path | None,
    store: str | None,
    **selection: Any,
) -> None:
    """Score a sample of new traces as they arrive.

    \b
    Example:
      tracegrade eval:watch --flow qaFlow --sample-rate 0.05 --judge gemini/MODEL --max-cost 20
    """
    from tracegrade.evaluation import eval_watch, load_config
    from tracegrade.extractors import Selection
    from tracegrade.moments import parse_duration

    reserve_stdout()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    evaluation = eval_watch(
        Selection(**selection),
        options,
        rate=rate,
        settle=parse_duration(settle),
        interval=parse_duration(interval),
        once=once,
        store=store,
        config=load_config(config, app=app),
        on_note=say,
    )
    finish(evaluation)
