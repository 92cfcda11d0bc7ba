"""Where each instrumentation library puts what."""

from tracegrade.dialects.dialect import Dialect, Rule
from tracegrade.dialects.facts import (
    FACT_SOURCES,
    FACTS_VERSION,
    LOG_FACTS,
    SPAN_FACTS,
    log_facts,
    span_facts,
)
from tracegrade.dialects.messages import read_messages
from tracegrade.dialects.readers import json_at, messages_at, text_at
from tracegrade.dialects.registry import added_dialects, all_dialects, register, unregister
from tracegrade.dialects.span import Span

__all__ = [
    "FACTS_VERSION",
    "FACT_SOURCES",
    "LOG_FACTS",
    "SPAN_FACTS",
    "Dialect",
    "Rule",
    "Span",
    "added_dialects",
    "all_dialects",
    "json_at",
    "log_facts",
    "messages_at",
    "read_messages",
    "register",
    "span_facts",
    "text_at",
    "unregister",
]
