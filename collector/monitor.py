"""What the collector counts for Prometheus, and what it logs."""

import logging
import math
import time
from collections.abc import Callable

import prometheus_client as prometheus

from tracegrade.collector.ingestion import Ingested
from tracegrade.collector.refusals import RefusalError
from tracegrade.collector.signals import STORED_SIGNALS, Signal

logger = logging.getLogger("tracegrade.collector")

_QUIET_SECONDS = 10
_COMMIT_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Monitor:
    def __init__(self, bytes_in_flight: Callable[[], float]) -> None:
        prometheus.disable_created_metrics()
        registry = self._registry = prometheus.CollectorRegistry()

        def counter(name: str, meaning: str, label: str) -> prometheus.Counter:
            return prometheus.Counter(f"tracegrade_{name}", meaning, [label], registry=registry)

        self._accepted = counter("accepted_records", "Records newly stored.", "signal")
        self._duplicates = counter(
            "duplicate_records", "Records that were stored before.", "signal"
        )
        self._rejected = counter("rejected_records", "Records left out of a request.", "signal")
        self._refused = counter("refused_requests", "Requests answered with an error.", "reason")
        self._commits = prometheus.Histogram(
            "tracegrade_commit_seconds",
            "Time to decode and commit a group of requests.",
            buckets=_COMMIT_BUCKETS,
            registry=registry,
        )
        prometheus.Gauge(
            "tracegrade_bytes_in_flight", "Request bytes not yet answered.", registry=registry
        ).set_function(bytes_in_flight)
        prometheus.ProcessCollector(registry=registry)
        # A series that starts at 0 lets rate() see its first increase.
        for name in STORED_SIGNALS:
            self._count(name, Ingested())
        for kind in RefusalError.__subclasses__():
            self._refused.labels(kind.reason)
        self._logged_at: dict[str, float] = {}
        self._failed_at = -math.inf

    @property
    def is_failing(self) -> bool:
        """Whether the last commit failed. This lapses, lest a load balancer stay away for good."""
        return time.monotonic() - self._failed_at < _QUIET_SECONDS

    def exposition(self) -> bytes:
        return prometheus.generate_latest(self._registry)

    def committed(self, signal: Signal, result: Ingested, seconds: float) -> None:
        self._count(signal.name, result)
        if result.new or result.duplicates:
            self._commits.observe(seconds)
        if result.new:
            self._failed_at = -math.inf
        if result.rejections and signal.name in STORED_SIGNALS:
            # Most exporters never read a partial success, so it is said here too.
            self._log("rejected", next(iter(result.rejections.values())).message)

    def commit_failed(self) -> None:
        self._failed_at = time.monotonic()

    def refused(self, refusal: RefusalError) -> None:
        self._refused.labels(refusal.reason).inc()
        self._log(refusal.reason, f"Refused a request: {refusal}")

    def _count(self, signal: str, result: Ingested) -> None:
        self._accepted.labels(signal).inc(result.new)
        self._duplicates.labels(signal).inc(result.duplicates)
        self._rejected.labels(signal).inc(result.rejected)

    def _log(self, topic: str, message: str) -> None:
        """At most one line on a topic every few seconds."""
        now = time.monotonic()
        if now - self._logged_at.get(topic, -math.inf) >= _QUIET_SECONDS:
            self._logged_at[topic] = now
            logger.warning("%s", message)
