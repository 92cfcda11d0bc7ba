"""Values that are typed on the command line as JSON."""

from typing import Any

import click

from tracegrade.errors import UsageError


def typed_value(text: str | None, what: str) -> Any:
    """JSON, or else plain text. What begins like JSON but is none has been mistyped."""
    from tracegrade import jsontext

    try:
        return None if text is None else jsontext.loads(text)
    except ValueError as error:
        if text and text.lstrip().startswith(("{", "[")):
            raise UsageError(
                f"{what} is not valid JSON: {error}. To pass it as text, put it in double quotes."
            ) from None
        return text


def json_object(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    """An option's callback. The value is never quoted back, as it may hold a credential."""
    flag = max(option.opts, key=len)
    value = typed_value(text, flag)
    if not isinstance(value, dict | None):
        raise UsageError(f'{flag} must be a JSON object, such as {{"key": "value"}}.')
    return value
