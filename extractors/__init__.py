"""Select traces, and turn each into a row."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tracegrade.dialects import Span as Span
    from tracegrade.extractors.config import FlowExtractors as FlowExtractors
    from tracegrade.extractors.extraction import Extraction as Extraction
    from tracegrade.extractors.extraction import check_names as check_names
    from tracegrade.extractors.extraction import extract_rows as extract_rows
    from tracegrade.extractors.genkit_config import genkit_extractors as genkit_extractors
    from tracegrade.extractors.inspection import list_steps as list_steps
    from tracegrade.extractors.reading import load_trace as load_trace
    from tracegrade.extractors.selection import Selection as Selection
    from tracegrade.extractors.selection import Tally as Tally
    from tracegrade.extractors.trace import Trace as Trace

# Reading evals.yaml must not load Arrow and DuckDB.
_MODULES = {
    "Extraction": "extraction",
    "FlowExtractors": "config",
    "Selection": "selection",
    "Span": "trace",
    "Tally": "selection",
    "Trace": "trace",
    "check_names": "extraction",
    "extract_rows": "extraction",
    "genkit_extractors": "genkit_config",
    "list_steps": "inspection",
    "load_trace": "reading",
}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
