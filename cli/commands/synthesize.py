"""Make examples from documents."""

from typing import Any

import click

from tracegrade.cli.console import say
from tracegrade.cli.options import app_option, evals_config_option, store_option
from tracegrade.cli.scoring import output_options, scoring_progress


@click.command("dataset:synthesize")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--model", required=True, help="gemini/MODEL, openai/MODEL or one of the app's.")
@click.option("--dataset", metavar="NAME", help="Add the questions to this dataset.")
@output_options
@click.option("--max-questions", type=click.IntRange(min=1), help="[default: no limit]")
@click.option(
    "--per-passage",
    type=click.IntRange(1, 20),
    default=1,
    show_default=True,
    help="Questions on each.",
)
@click.option(
    "--passage-size",
    type=click.IntRange(min=100),
    default=2000,
    show_default=True,
    help="In characters.",
)
@click.option("--concurrency", default=8, show_default=True, help="Calls in flight.")
@app_option
@evals_config_option
@store_option
def synthesize_command(files: tuple[str, ...], output: str | None, **settings: Any) -> None:
    """Have a model write questions, with reference answers, on PDF, Markdown and text files.

    \b
    Example:
      tracegrade dataset:synthesize manual.pdf --model gemini/MODEL --dataset manual
    """
    from tracegrade.evaluation import synthesize
    from tracegrade.evaluation.stdout import reserve_stdout
    from tracegrade.phrases import counted

    reserve_stdout()
    dataset = settings["dataset"]
    with scoring_progress("Asking") as report:
        made = synthesize(
            files, output=output or (None if dataset else "-"), progress=report, **settings
        )
    for warning in made.warnings:
        say(warning)
    where = f" for the dataset {dataset}" if dataset else ""
    say(f"Made {counted(len(made.questions), 'question')}{where}.")
