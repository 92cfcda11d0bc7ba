"""How rows are run. Commands import this, so it imports nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tracegrade.errors import UsageError

MOST_AT_ONCE = 1000


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    #: Rows in flight.
    concurrency: int = 8
    #: Seconds that a row may take. None is no limit.
    timeout: float | None = 300
    #: What `tracegrade.context()` returns. Its `auth` is never stored.
    context: Mapping[str, Any] | None = None
    label: str | None = None
    repeat: int = 1

    def __post_init__(self) -> None:
        if not 1 <= self.concurrency <= MOST_AT_ONCE:
            raise UsageError(f"The concurrency must be from 1 to {MOST_AT_ONCE}.")
        if self.repeat < 1:
            raise UsageError("Each row must be run at least once.")
        if self.timeout is not None and not self.timeout > 0:
            raise UsageError("The time-out must be above 0.")


@dataclass(frozen=True, kw_only=True)
class Service:
    """A running service that is posted each input, and how its spans come back."""

    url: str
    headers: Mapping[str, str] | None = None
    #: Post `{body_key: input}` in place of the input itself.
    body_key: str | None = None
    #: Where to receive its spans, unless a collector is there already. None is as for `serve`.
    http: str | None = None
    grpc: str | None = None
    #: Seconds without a new span after which the traces count as whole. Exporters send every 5.
    settle: float = 6.0
