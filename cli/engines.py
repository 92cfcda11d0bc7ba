"""The options that choose where rows are made and scored."""

import functools
from typing import Any

import click

from tracegrade.cli.options import Command, combine

_OPTIONS = combine(
    click.option(
        "--engine",
        type=click.Choice(["local", "ray"]),
        default="local",
        show_default=True,
        help="ray uses the cluster at $RAY_ADDRESS, or else this machine's cores.",
    ),
    click.option(
        "--workers", type=click.IntRange(min=1), help="Ray workers. [default: one a free CPU]"
    ),
    click.option(
        "--send-folder", is_flag=True, help="Send the working folder to Ray nodes that lack it."
    ),
)


def engine_options(command: Command) -> Command:
    """Add the options, and hand them to the command as one `engine`."""

    @functools.wraps(command)
    def with_engine(engine: str, workers: int | None, send_folder: bool, **flags: Any) -> Any:
        from tracegrade.evaluation.engines import engine_named

        chosen = engine_named(engine, workers=workers, send_folder=send_folder)
        return command(engine=chosen, **flags)

    return _OPTIONS(with_engine)  # type: ignore[return-value]
