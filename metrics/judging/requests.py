"""One request to whatever judges: a language model, the local classifiers or a service."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from tracegrade.metrics.judging.spending import Use


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    used: Use
    #: Why the reply is no verdict whatever it says: it was cut short, or blocked.
    fault: str | None = None


@dataclass(frozen=True, slots=True)
class Request:
    #: Who is asked, as the user names it.
    model: str
    prompt: str
    #: All else that decides the reply. With the model and the prompt it makes the cache key.
    conditions: Any
    expected: Use
    #: One attempt. The provider's exceptions pass through.
    send: Callable[[], Awaitable[Reply]]
