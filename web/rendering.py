"""The templates, and how values are put into words in them. All text is escaped."""

import shlex
from datetime import datetime
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from tracegrade import jsontext, phrases
from tracegrade.documents import Document, context_text
from tracegrade.errors import UsageError
from tracegrade.evaluation import wording

UNKNOWN = "–"


def readable(value: Any) -> str:
    """Text as it is, and any other value as indented JSON."""
    return value if isinstance(value, str) else jsontext.dumps(value, indent=2)


def editable(value: Any) -> str:
    """What to show in a field, so that saving it unchanged gives the same value back."""
    if value is None:
        return ""
    if isinstance(value, str) and value.strip() and "\r" not in value and "\0" not in value:
        try:
            if jsontext.typed_value(value, "") == value:
                return value
        except UsageError:
            pass
    return jsontext.dumps(value, indent=2)


def document(entry: Any) -> Document:
    try:
        return Document.of(entry)
    except OverflowError:  # Its score is an integer that no float can hold.
        return Document(context_text(entry))


def count(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def compact(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    for size, letter in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if 999.5 * size > abs(value) >= 0.9995 * size:
            return f"{value / size:.3g}{letter}"
    return f"{value:.3g}"


def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    for size, unit in ((3_600_000, "h"), (60_000, "min"), (1000, "s")):
        if abs(ms) >= size:
            return f"{round(ms / size, 2):,g} {unit}"
    return f"{round(ms, 0 if abs(ms) >= 10 else 2):g} ms"


def dollars(amount: float | None) -> str:
    return UNKNOWN if amount is None else wording.dollars(amount)


def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    # One failure in ten thousand must read neither as none nor as all.
    return f"{min(share * 100, 100 if share >= 1 else 99.9):.3g}%"


def moment(time: datetime | None) -> str:
    return UNKNOWN if time is None else time.strftime("%Y-%m-%d %H:%M:%S")


def is_objects(value: Any) -> bool:
    """What users' files and metrics give may have any shape."""
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.tests["objects"] = is_objects
TEMPLATES.filters.update(
    {each.__name__: each for each in (readable, editable, duration, dollars, percent, moment)},
    context_text=context_text,
    counted=phrases.counted,
    grouped=count,
    document=document,
    excerpt=phrases.excerpt,
    interval=wording.interval,
    number=wording.number,
    p_value=wording.p_value,
    shell_word=shlex.quote,
    segment=lambda text: quote(text, safe=""),
)
