"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from tracegrade.errors import UsageError

Command = TypeVar("Command", bound=Callable[..., Any])

store_option = click.option(
    "--store",
    metavar="DIR_OR_URL",
    help="The store. [default: $TRACEGRADE_STORE, or .tracegrade]",
)

app_option = click.option(
    "--app",
    metavar="FILE_OR_MODULE",
    help="Your code: flows, models, metrics and extractors. [default: `app` in evals.yaml]",
)

evals_config_option = click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Evaluation settings. [default: evals.yaml, if there is one]",
)


def combine(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """One decorator for several options, which `--help` lists in this order."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


selection_options = combine(
    click.option("--label", help="Only traces with this label."),
    click.option("--since", metavar="TIME", help="From this time (2027-01-31, UTC) or age (2h)."),
    click.option("--until", metavar="TIME", help="Before this time or age."),
    click.option("--where", metavar="SQL", help="A condition on the `traces` view."),
    click.option("--step", metavar="NAME", help="One row for each span of this name."),
    click.option(
        "--maxRows",
        "--max-rows",
        "max_rows",
        type=click.IntRange(min=1),
        help="Only the newest rows. [default: all]",
    ),
)


class GenkitCommand(click.Command):
    """A command that Genkit has too, where `-- COMMAND` would start the app."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args:
            raise UsageError(
                f"{self.name} takes no `-- COMMAND`. Name your Python code with "
                "--app FILE_OR_MODULE, or a running service with `eval:flow --url URL`."
            )
        return super().parse_args(ctx, args)
