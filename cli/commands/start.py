"""Run the collector and the web UI."""

from contextlib import ExitStack
from pathlib import Path

import click

from tracegrade.cli.commands import serve
from tracegrade.cli.console import say
from tracegrade.cli.options import app_option
from tracegrade.cli.signals import stop_requested
from tracegrade.errors import UsageError


@click.command()
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option(
    "--port",
    default=4000,
    show_default=True,
    type=click.IntRange(0, 65535),
    help="The web UI's port.",
)
@click.option(
    "--host",
    default="localhost",
    show_default=True,
    help="The address that the UI listens on. Any but loopback needs a token.",
)
@click.option(
    "--allow-host",
    "host_names",
    multiple=True,
    metavar="NAME",
    help="Another name by which browsers reach the UI, such as a proxy's. Needs a token.",
)
@click.option("-o", "--open", "opens_browser", is_flag=True, help="Open the UI in a browser.")
@app_option
@click.option(
    "--evals",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Evaluation settings. [default: evals.yaml, if there is one]",
)
@serve.collector_options
def start(
    command: tuple[str, ...],
    port: int,
    host: str,
    host_names: tuple[str, ...],
    opens_browser: bool,
    app: str | None,
    evals: Path | None,
    store: str | None,
    config: Path | None,
    http: str | None,
    grpc: str | None,
) -> None:
    """Run the collector and the web UI, and COMMAND with its spans pointed at them.

    They go on after COMMAND ends, until Ctrl-C.

    \b
    Examples:
      tracegrade start --open
      tracegrade start --app app.py -- python app.py
    """
    from tracegrade.web.companion import running_beside
    from tracegrade.web.launch import serving_ui
    from tracegrade.web.settings import Project

    if app and app.endswith(".py") and not Path(app).is_file():
        raise UsageError(f"The app file {app} does not exist.")
    stopping = stop_requested()
    with ExitStack() as running:
        collector = running.enter_context(serve.running_collector(store, config, http, grpc))
        project = Project(collector.store.location, app, evals)
        ui = running.enter_context(
            serving_ui(collector, project, host=host, port=port, host_names=host_names)
        )
        say(f"The web UI is at {ui.url}")
        if opens_browser:
            click.launch(ui.url)
        companion = None
        if command:
            companion = running.enter_context(running_beside(command, collector, ui.url))
        while not stopping.wait(0.2):
            if companion and companion.poll() is not None:
                say(f"{command[0]} ended with {companion.returncode}. Press Ctrl-C to stop the UI.")
                companion = None
            if not ui.is_running and not stopping.wait(0.2):
                say("The web UI has stopped. The collector goes on.")
                while not stopping.wait(0.2):
                    pass
