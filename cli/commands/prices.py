"""The user's own prices for models."""

from dataclasses import asdict, fields

import click

from tracegrade.cli.console import print_table, say
from tracegrade.cli.options import store_option


@click.command("prices:set")
@click.argument("model")
@click.option(
    "--input", "input_price", type=float, required=True, metavar="USD", help="For prompt tokens."
)
@click.option(
    "--output", "output_price", type=float, required=True, metavar="USD", help="For reply tokens."
)
@click.option("--cached-input", type=float, metavar="USD", help="[default: as --input]")
@click.option("--cache-write", type=float, metavar="USD", help="[default: as --input]")
@store_option
def set_price(
    model: str,
    input_price: float,
    output_price: float,
    cached_input: float | None,
    cache_write: float | None,
    store: str | None,
) -> None:
    """Set a model's price in dollars a million tokens, for all its calls in the store.

    MODEL is a name or a pattern with *.

    \b
    Example:
      tracegrade prices:set 'acme-large*' --input 2.5 --output 10 --cached-input 0.25
    """
    from tracegrade.prices import Price
    from tracegrade.store import price_table

    price_table.set_price(store, Price(model, input_price, output_price, cached_input, cache_write))
    say(f"{model} costs ${input_price:g} in and ${output_price:g} out, a million tokens.")


@click.command("prices:unset")
@click.argument("model")
@store_option
def unset_price(model: str, store: str | None) -> None:
    """Remove a price of your own.

    \b
    Example:
      tracegrade prices:unset 'acme-large*'
    """
    from tracegrade.store import price_table

    price_table.unset_price(store, model)
    say(f"Removed your price for {model}.")


@click.command("prices:list")
@store_option
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table")
def list_prices(store: str | None, form: str) -> None:
    """Show your own prices, and today's price of each model in the store.

    \b
    Example:
      tracegrade prices:list
    """
    from tracegrade import jsontext
    from tracegrade.store.sql.price_list import ListedPrice, list_prices

    prices = [asdict(price) for price in list_prices(store)]
    if form == "json":
        click.echo(jsontext.dumps(prices, indent=2))
    else:
        rows = (price.values() for price in prices)
        headers = [field.name for field in fields(ListedPrice)]
        print_table(headers, map(list, rows), title="Dollars a million tokens")
