"""OTLP in and out: transports, decoding, redaction."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tracegrade.collector.config import Config
    from tracegrade.collector.config_file import load_config
    from tracegrade.collector.exporting import export
    from tracegrade.collector.importing import import_files
    from tracegrade.collector.ingestion import decode, ingest
    from tracegrade.collector.redaction import Redaction
    from tracegrade.collector.server import Collector

__all__ = [
    "Collector",
    "Config",
    "Redaction",
    "decode",
    "export",
    "import_files",
    "ingest",
    "load_config",
]

# Loaded on first use, so that `ingest` never imports a web server.
_MODULES = {
    "Collector": "server",
    "Config": "config",
    "Redaction": "redaction",
    "decode": "ingestion",
    "export": "exporting",
    "import_files": "importing",
    "ingest": "ingestion",
    "load_config": "config_file",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
