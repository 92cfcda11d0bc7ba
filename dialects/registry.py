"""The dialects in use, in the order in which they are tried."""

import functools
import importlib
import os

from tracegrade.apps import load_app
from tracegrade.dialects.dialect import Dialect

#: Files or modules that register dialects, separated by commas. Every command loads them.
DIALECTS_VARIABLE = "TRACEGRADE_DIALECTS"

# Many libraries write GenAI keys beside their own, so the general conventions come last.
_BUILT_IN_MODULES = (
    "own",
    "genkit",
    "langfuse",
    "mlflow",
    "llamaindex",
    "openinference",
    "vercel",
    "openllmetry",
    "pydantic_ai",
    "google_adk",
    "google_genai",
    "genai",
)

_added: dict[str, Dialect] = {}


def register(dialect: Dialect) -> Dialect:
    """Try this dialect before the built-in ones. It replaces any other of its name."""
    _added[dialect.name] = dialect
    return dialect


def unregister(name: str) -> None:
    del _added[name]


def added_dialects() -> tuple[Dialect, ...]:
    """The user's dialects, which stored facts may know nothing of."""
    _load(os.environ.get(DIALECTS_VARIABLE, ""))
    return tuple(_added.values())


def all_dialects() -> tuple[Dialect, ...]:
    return (*added_dialects(), *(dialect for dialect in _built_in() if dialect.name not in _added))


@functools.cache
def _load(apps: str) -> None:
    for app in filter(None, map(str.strip, apps.split(","))):
        load_app(app)


@functools.cache
def _built_in() -> tuple[Dialect, ...]:
    modules = (importlib.import_module(f"{__package__}.{name}") for name in _BUILT_IN_MODULES)
    return tuple(dialect for module in modules for dialect in module.DIALECTS)
