"""Instrument an LLM application: flows, steps and model calls."""

import importlib
from typing import TYPE_CHECKING

# Every command imports this package, so each name loads on first use.
_NAMES_BY_MODULE = {
    "conversation": ("GenerationError",),
    "documents": ("Document",),
    "flows": ("flow",),
    "generation": ("agenerate", "generate", "generate_stream"),
    "models": ("GenerateRequest", "GenerateResponse", "Message", "Usage", "model"),
    "scopes": ("carry", "context", "label", "session", "use_context"),
    "startup": ("export_stats", "flush", "init"),
    "steps": ("Step", "step"),
    "tracing": ("retrieve", "retriever", "run", "tool"),
}
_HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

if TYPE_CHECKING:
    from tracegrade.conversation import GenerationError as GenerationError
    from tracegrade.documents import Document as Document
    from tracegrade.flows import flow as flow
    from tracegrade.generation import agenerate as agenerate
    from tracegrade.generation import generate as generate
    from tracegrade.generation import generate_stream as generate_stream
    from tracegrade.models import GenerateRequest as GenerateRequest
    from tracegrade.models import GenerateResponse as GenerateResponse
    from tracegrade.models import Message as Message
    from tracegrade.models import Usage as Usage
    from tracegrade.models import model as model
    from tracegrade.scopes import carry as carry
    from tracegrade.scopes import context as context
    from tracegrade.scopes import label as label
    from tracegrade.scopes import session as session
    from tracegrade.scopes import use_context as use_context
    from tracegrade.startup import export_stats as export_stats
    from tracegrade.startup import flush as flush
    from tracegrade.startup import init as init
    from tracegrade.steps import Step as Step
    from tracegrade.steps import step as step
    from tracegrade.tracing import retrieve as retrieve
    from tracegrade.tracing import retriever as retriever
    from tracegrade.tracing import run as run
    from tracegrade.tracing import tool as tool
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'tracegrade' has no attribute {name!r}")
        value = getattr(importlib.import_module(f"tracegrade.{_HOMES[name]}"), name)
        globals()[name] = value
        return value

    def __dir__():
        return sorted({*globals(), *_HOMES})
