"""A measured figure, and how it stands against its budget on this machine."""

import time
from dataclasses import dataclass
from typing import Literal

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks import load

#: The yardstick for which the budgets are stated.
REFERENCE_YARDSTICK = 170_000


@dataclass
class Figure:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    #: A CPU-bound budget follows the yardstick; sizes, counts and waits do not.
    scales_as: Literal["rate", "time"] | None = None
    note: str = ""

    def budget(self, yardstick: float) -> float | None:
        stated = self.at_least if self.at_least is not None else self.at_most
        speed = yardstick / REFERENCE_YARDSTICK
        factor = {"rate": speed, "time": 1 / speed, None: 1}[self.scales_as]
        return None if stated is None else stated * factor

    def is_met(self, yardstick: float) -> bool | None:
        budget = self.budget(yardstick)
        if budget is None:
            return None
        return self.value >= budget if self.at_least is not None else self.value <= budget


def rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def measure_yardstick() -> float:
    """Spans a second at which plain Python parses the standard load and makes attribute dicts."""
    spans = 40 * load.SPANS_A_REQUEST
    bodies = list(load.requests(spans))
    rates = []
    for _ in range(7):
        started = time.perf_counter()
        for body in bodies:
            for group in ExportTraceServiceRequest.FromString(body).resource_spans:
                for scope in group.scope_spans:
                    for span in scope.spans:
                        _ = {
                            pair.key: getattr(pair.value, pair.value.WhichOneof("value"))
                            for pair in span.attributes
                        }
        rates.append(spans / (time.perf_counter() - started))
    return sorted(rates)[len(rates) // 2]
