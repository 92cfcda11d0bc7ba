"""Walk through the main commands on the packaged example."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from tracegrade.errors import UsageError

_PROGRAMS = {"python": [sys.executable], "tracegrade": [sys.executable, "-m", "tracegrade.cli"]}
_QUERY = (
    "SELECT step, name, count(*) AS spans, round(median(duration_ms), 2) AS median_ms "
    "FROM spans WHERE label = 'demo' GROUP BY ALL ORDER BY min(start_time)"
)
_WALK = {
    "Run the app. Its spans travel over OTLP into Parquet.": "python app.py",
    "Ask a question in SQL.": f'tracegrade sql "{_QUERY}"',
    "Extract a row. evals.yaml takes its context from the step keepReviewed.": (
        "tracegrade eval:extractData qaFlow --label demo --maxRows 1"
    ),
    "Grade every trace that has the label.": (
        "tracegrade eval:run --flow qaFlow --label demo --references questions.jsonl"
    ),
}


@click.command()
@click.option("--model", metavar="NAME", help="Such as gemini/MODEL. [default: a stand-in]")
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Leave the example and its store in this new folder.",
)
@click.option("--store", metavar="DIR_OR_URL", help="[default: a new one beside the example]")
def demo(model: str | None, keep: Path | None, store: str | None) -> None:
    """Trace, query and grade a small example app. It needs no key.

    \b
    Example:
      tracegrade demo --keep bakery
    """
    if keep and keep.exists() and any(keep.iterdir()):
        raise UsageError(f"{keep} is not empty. Name a new folder.")
    if model:
        from tracegrade.models import get_model

        get_model(model)
    with tempfile.TemporaryDirectory(prefix="tracegrade-demo-") as temporary:
        folder = keep or Path(temporary)
        _copy_example(folder)
        _walk(folder, store or str(folder / ".tracegrade"), model, is_kept=bool(keep or store))
    if keep:
        click.echo(f"\nTo see it in a browser: cd {shlex.quote(str(keep))} && tracegrade start")
    else:
        click.echo("\nTo keep the example and go on from here: tracegrade demo --keep bakery")


def _copy_example(folder: Path) -> None:
    from tracegrade import examples

    package = Path(examples.__file__).parent
    shutil.copytree(package, folder, ignore=shutil.ignore_patterns("__*"), dirs_exist_ok=True)


def _walk(folder: Path, store: str, model: str | None, *, is_kept: bool) -> None:
    from tracegrade.collector import Collector, load_config

    # None of the user's own settings may send these spans elsewhere.
    settings = load_config(os.devnull, store=store, http="127.0.0.1:0", grpc="off")
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("OTEL_", "TRACEGRADE_"))
    }
    with Collector(settings) as collector:
        click.echo(f"A collector is listening at {collector.http_url}.")
        environment["OTEL_EXPORTER_OTLP_ENDPOINT"] = str(collector.http_url)
        environment["TRACEGRADE_STORE"] = collector.store.location
        environment["QA_MODEL"] = model or ""
        environment["no_proxy"] = ",".join(filter(None, ["127.0.0.1", os.getenv("no_proxy")]))
        if not is_kept:
            environment["TRACEGRADE_UI_URL"] = ""
        for number, (purpose, command) in enumerate(_WALK.items(), 1):
            click.secho(f"\n{number}. {purpose}", bold=True)
            click.secho(f"$ {command}\n", fg="cyan")
            program, *arguments = shlex.split(command)
            step = subprocess.run([*_PROGRAMS[program], *arguments], cwd=folder, env=environment)
            if step.returncode:
                raise click.exceptions.Exit(step.returncode)
