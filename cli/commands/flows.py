"""Run flows, models and services."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tracegrade.cli.arguments import json_object, typed_value
from tracegrade.cli.console import say
from tracegrade.cli.options import (
    GenkitCommand,
    app_option,
    combine,
    evals_config_option,
    store_option,
)
from tracegrade.cli.scoring import finish, output_options, scoring_options, scoring_progress
from tracegrade.errors import UsageError

if TYPE_CHECKING:
    from tracegrade.evaluation import ScoringOptions

_FAILURES_SHOWN = 5
_EXIT_GRACE_S = 3


def _seconds(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    """A duration, or a bare number of seconds."""
    from tracegrade.moments import parse_duration

    if text is None:
        return None
    is_bare = text.replace(".", "", 1).isdigit()
    return parse_duration(f"{text}s" if is_bare else text).total_seconds()


def _timeout_option(default: str) -> Any:
    return click.option(
        "--timeout",
        metavar="DURATION",
        default=default,
        show_default=True,
        callback=lambda *given: _seconds(*given) or None,
        help="For each row; 0 is none.",
    )


_shared_options = combine(
    click.option(
        "-c",
        "--context",
        metavar="JSON",
        callback=json_object,
        help="What tracegrade.context() returns. Its `auth` is never stored.",
    ),
    click.option("--label", help="Label the traces, to select them by later."),
    app_option,
    evals_config_option,
    store_option,
)
_repeat_option = click.option(
    "--repeat", default=1, type=click.IntRange(min=1), help="Run each row so many times."
)
# Genkit's scripts pass it, and Genkit ignores it too.
_wait_option = click.option("-w", "--wait", is_flag=True, expose_value=False, hidden=True)


@contextmanager
def _running_users_code() -> Iterator[None]:
    """Keep standard output for data, and let no thread of a stuck row hold up the exit."""
    from tracegrade.evaluation.inference.workers import left_running
    from tracegrade.evaluation.stdout import data_stream, reserve_stdout

    def exit_soon(code: int) -> None:
        with suppress(BrokenPipeError):
            data_stream().flush()
        if left_running.is_set():
            deadline = threading.Timer(_EXIT_GRACE_S, os._exit, [code])
            deadline.daemon = True
            deadline.start()

    reserve_stdout()
    try:
        yield
    except click.exceptions.Exit as leaving:
        exit_soon(leaving.exit_code)
        raise
    except (UsageError, OSError):
        exit_soon(2)
        raise
    except KeyboardInterrupt:
        exit_soon(130)
        raise
    exit_soon(0)


@click.command("flow:run", cls=GenkitCommand)
@click.argument("flow")
@click.argument("data", metavar="[JSON]", required=False)
@click.option("-s", "--stream", is_flag=True, help="First print each chunk, as a line of JSON.")
@click.option("-o", "--output", metavar="FILE", help="Also write the result here.")
@_timeout_option("0")
@_wait_option
@_shared_options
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
    value = typed_value(data, "The input")
    with _running_users_code():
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
@_timeout_option("5m")
@_repeat_option
@output_options
@_wait_option
@_shared_options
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
    from tracegrade.evaluation.wording import counted, excerpt

    with _running_users_code():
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


def _headers(context: click.Context, option: click.Parameter, lines: list[str]) -> Any:
    if not all(":" in line for line in lines):
        raise UsageError("Write a header as --header 'Name: value'.")
    return dict(line.split(":", 1) for line in lines) or None


@click.command("eval:flow", cls=GenkitCommand)
@click.argument("flow", required=False)
@click.argument("data", metavar="[JSON]", required=False)
@click.option("--input", "inputs", metavar="FILE_OR_DATASET", help="A dataset may be NAME@VERSION.")
@click.option("--model", help="Run this model in place of a flow.")
@click.option("--model-config", metavar="JSON", callback=json_object, help="Its settings.")
@click.option("--url", help="Post each input to this running service.")
@click.option(
    "-H", "--header", "headers", multiple=True, callback=_headers, help="For --url: 'Name: value'."
)
@click.option("--body-key", metavar="KEY", help="For --url: post {KEY: input}.")
@click.option("--http", metavar="HOST:PORT", help="For --url: receive spans here, as in `serve`.")
@click.option("--grpc", metavar="HOST:PORT", help="The same for gRPC.")
@click.option(
    "--settle",
    metavar="DURATION",
    callback=_seconds,
    help="For --url: traces are whole after so long with no new span. [default: 6s]",
)
@click.option("--validate", is_flag=True, help="Run nothing unless every example fits the types.")
@_timeout_option("5m")
@_repeat_option
@scoring_options
@click.option(
    "--judge-concurrency",
    type=click.IntRange(min=1),
    help="If the judge's calls in flight differ from the flow's.",
)
@click.option("--run-id", hidden=True)
@_shared_options
def eval_flow_command(
    flow: str | None,
    data: str | None,
    inputs: str | None,
    options: "ScoringOptions",
    judge_concurrency: int | None,
    **flags: Any,
) -> None:
    """Run a flow, a model or a service on examples, and score what comes out.

    \b
    Examples:
      tracegrade eval:flow qaFlow --input questions --evaluators regex --app app.py
      tracegrade eval:flow --model gemini/MODEL --input prompts.jsonl
      tracegrade eval:flow --url http://localhost:8000/ask --input questions.csv
    """
    from tracegrade.evaluation import RunOptions, Service, eval_flow

    if data is None and inputs is None and (flags["model"] or flags["url"]):
        flow, data = None, flow
    if (data is None) == (inputs is None):
        raise UsageError("Give the examples either with --input or as JSON after the flow's name.")
    inline = typed_value(data, "The input")
    examples = inputs or (inline if isinstance(inline, list) else [inline])

    running = _taken(flags, RunOptions)
    if options.concurrency:
        running["concurrency"] = options.concurrency
    options = replace(options, concurrency=judge_concurrency or options.concurrency)
    service = {name: value for name, value in _taken(flags, Service).items() if value is not None}
    if service and "url" not in service:
        raise UsageError("--header, --body-key, --http, --grpc and --settle are for --url.")

    with _running_users_code():
        with _stages() as (on_stage, report):
            evaluation = eval_flow(
                flow,
                examples,
                options,
                RunOptions(**running),
                url=Service(**service) if service else None,
                progress=report,
                on_stage=on_stage,
                on_note=say,
                **flags,
            )
        finish(evaluation, options)


def _taken(flags: dict[str, Any], settings: Any) -> dict[str, Any]:
    return {name: flags.pop(name) for name in settings.__dataclass_fields__.keys() & flags.keys()}


@contextmanager
def _stages() -> Iterator[tuple[Callable[[str], None], Callable[[int, int | None], None]]]:
    """A new progress bar for each stage."""
    with ExitStack() as bar:
        reports = [bar.enter_context(scoring_progress("Starting"))]

        def begin(stage: str) -> None:
            bar.close()
            reports.append(bar.enter_context(scoring_progress(stage)))

        yield begin, lambda done, total: reports[-1](done, total)
