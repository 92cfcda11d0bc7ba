"""Run the collector."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tracegrade.cli.console import say
from tracegrade.cli.options import combine, store_option
from tracegrade.cli.signals import stop_requested

if TYPE_CHECKING:
    from tracegrade.collector import Collector

collector_config_option = click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Collector settings. [default: otel-config.yaml, if there is one]",
)

collector_options = combine(
    store_option,
    collector_config_option,
    click.option("--http", metavar="HOST:PORT", help="Or `off`. [default: localhost:4318]"),
    click.option("--grpc", metavar="HOST:PORT", help="Or `off`. [default: localhost:4317]"),
)


@contextmanager
def running_collector(
    store: str | None, config: Path | None, http: str | None, grpc: str | None
) -> Iterator["Collector"]:
    """The collector that `collector_options` describe, announced on standard error."""
    import logging

    from tracegrade.collector import Collector, load_config
    from tracegrade.collector.tuning import tune_process

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    settings = load_config(config, store=store, http=http, grpc=grpc)
    for note in settings.notes:
        say(note)
    with Collector(settings) as collector:
        tune_process()
        places = {"HTTP": collector.http_url, "gRPC": collector.grpc_address}
        listening = " and ".join(f"{name} at {place}" for name, place in places.items() if place)
        say(f"Receiving OTLP over {listening} into {collector.store.location}")
        yield collector


@click.command()
@collector_options
def serve(store: str | None, config: Path | None, http: str | None, grpc: str | None) -> None:
    """Receive OTLP traces and logs over HTTP and gRPC, and store them.

    A 200 means on disk, and visible to the next query. SIGTERM or Ctrl-C finishes the requests
    that have begun; a second one ends it at once.

    \b
    Example:
      tracegrade serve --store traces --http localhost:4318
      OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318 python app.py
    """
    stopping = stop_requested()
    with running_collector(store, config, http, grpc):
        while not stopping.wait(0.2):
            pass
