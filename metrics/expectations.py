"""What a metric compares the output with: its own setting, or else the row's reference."""

from typing import Any

from tracegrade import jsontext
from tracegrade.metrics.scores import MetricError, Skip
from tracegrade.metrics.words import prose


def expected(setting: Any, reference: Any) -> Any:
    if setting is None and reference is None:
        raise Skip("The row has no reference.")
    return reference if setting is None else setting


def expected_text(setting: str | None, reference: Any, kind: str) -> str:
    value = expected(setting, reference)
    if not isinstance(value, str):
        raise MetricError(f"The reference must be text ({kind}), not {brief(value)}.")
    return value


def accepted_texts(output: Any, reference: Any) -> list[str]:
    """The reference as text. Against a text output, a list of texts holds alternatives."""
    if isinstance(output, str) and isinstance(reference, list) and reference:
        return [prose(alternative) for alternative in reference]
    return [prose(reference)]


def as_data(value: Any) -> Any:
    """Text that spells a JSON object or array, parsed; any other value as it is."""
    is_json_like = isinstance(value, str) and value.lstrip().startswith(("{", "["))
    return jsontext.parse_or_text(value) if is_json_like else value


def brief(value: Any, limit: int = 80) -> str:
    text = jsontext.dumps(value)
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
