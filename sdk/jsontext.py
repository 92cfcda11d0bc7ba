"""JSON as traces need it: every digit of a large integer kept, NaN read, valid JSON written."""

import re
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_json

from tracegrade.errors import UsageError

# An escaped backslash and a whole pair are matched first, so that only a lone half is captured.
_LONE_SURROGATE = re.compile(
    r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2}|[\ud800-\udfff])",
    re.IGNORECASE,
)


def loads(text: str | bytes) -> Any:
    """Parse JSON or raise ValueError. Half a surrogate pair, as cut text has, becomes U+FFFD."""
    try:
        return from_json(text, cache_strings="keys")
    except (ValueError, TypeError):
        decoded = text if isinstance(text, str) else text.decode(errors="replace")
        mended = _without_lone_surrogates(decoded)
        if mended == decoded and isinstance(text, str):
            raise
        return from_json(mended, cache_strings="keys")


def parse_or_text(text: str) -> Any:
    """The value that `text` spells in JSON, or else the text itself."""
    try:
        return loads(text)
    except ValueError:
        return text


def typed_value(text: str | None, what: str) -> Any:
    """What a person typed: JSON, or else plain text. What only begins like JSON is mistyped."""
    try:
        return None if text is None else loads(text)
    except ValueError as error:
        if text and text.lstrip().startswith(("{", "[")):
            raise UsageError(
                f"{what} is not valid JSON: {error}. To pass it as text, put it in double quotes."
            ) from None
        return text


def dumps(value: Any, *, indent: int | None = None) -> str:
    """Compact JSON with text unescaped. NaN and infinities become strings, as in OTLP."""
    try:
        return to_json(
            value, indent=indent, inf_nan_mode="strings", bytes_mode="base64", fallback=str
        ).decode()
    except (PydanticSerializationError, UnicodeEncodeError):
        import json

        # Only the standard library writes lone surrogates; `loads` then replaces them.
        return dumps(loads(json.dumps(value, default=str)), indent=indent)


def as_text(value: Any) -> str:
    """Text as it is, any other value as compact JSON."""
    return value if isinstance(value, str) else dumps(value)


def _without_lone_surrogates(text: str) -> str:
    return _LONE_SURROGATE.sub(lambda match: "\ufffd" if match[1] else match[0], text)
