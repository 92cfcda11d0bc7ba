"""Counts and values in a few words, for messages, tables and pages."""

from typing import Any

from tracegrade import jsontext


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def excerpt(value: Any, width: int = 60) -> str:
    """The start of a value, on one line."""
    whole = "" if value is None else jsontext.as_text(value)
    text = " ".join(whole[: width * 4].split())
    return text if len(text) <= width and len(whole) <= width * 4 else f"{text[: width - 1]}…"
