"""The geometry of a chart, which a template draws as SVG. An unknown value is a gap, never 0."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Literal

from tracegrade.web.rendering import compact

#: Marks are placed in a square of this side, which is then stretched to fit.
SIDE = 1000
_MOST_LABELS = 4

Series = Mapping[str, Sequence[float | None]]


@dataclass(frozen=True)
class Chart:
    title: str
    #: Bars are stacked, so they are for amounts that add up. Columns stand side by side.
    kind: Literal["bars", "columns", "lines"]
    labels: Sequence[str]
    series: Series
    in_words: Callable[[float | None], str] = compact
    note: str = ""
    #: More to say about each label.
    details: Sequence[str] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return all(value is None for values in self.series.values() for value in values)

    @property
    def slot(self) -> float:
        return SIDE / len(self.labels)

    @cached_property
    def ticks(self) -> list[float]:
        """Round values that enclose zero and every mark, lowest first."""
        values = [value or 0 for values in self.series.values() for value in values]
        if self.kind == "bars":
            values = [sum(filter(None, stack)) for stack in zip(*self.series.values(), strict=True)]
        low, high = min(0, *values), max(0, *values)
        rough = (high / 4 - low / 4) or 0.25
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * each for each in (1, 2, 2.5, 5, 10) if power * each >= rough)
        if self.kind != "lines" and all(float(value).is_integer() for value in values):
            step = math.ceil(step)
        first = math.floor(low / step)
        return [n * step for n in range(first, max(math.ceil(high / step), first + 1) + 1)]

    def y(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        return round(SIDE * (high - value) / (high - low), 1)

    def boxes(self) -> Iterator[tuple[int, float, float, float, float]]:
        """The number of its series, then x, y, width and height, of each bar."""
        is_stacked = self.kind == "bars"
        width = self.slot * 0.8 / (1 if is_stacked else len(self.series))
        for place, stack in enumerate(zip(*self.series.values(), strict=True)):
            base = 0.0
            for number, value in enumerate(stack):
                if value:
                    top, bottom = sorted((self.y(base), self.y(base + value)))
                    x = self.slot * (place + 0.1) + (0 if is_stacked else number * width)
                    yield number, round(x, 1), top, round(width, 1), round(max(bottom - top, 4), 1)
                    base += value if is_stacked else 0

    def paths(self) -> Iterator[tuple[int, str]]:
        """The number of its series, and the SVG path, of each unbroken stretch of a line."""
        for number, values in enumerate(self.series.values()):
            for is_gap, stretch in groupby(enumerate(values), lambda point: point[1] is None):
                if not is_gap:
                    points = [f"{self.slot * (x + 0.5):.1f} {self.y(y or 0)}" for x, y in stretch]
                    yield number, f"M{' L'.join(points)} h0"

    def axis_labels(self) -> list[tuple[float, str]]:
        """A few labels, each with its distance from the left in percent."""
        count = len(self.labels)
        every = 1 if count <= _MOST_LABELS + 1 else math.ceil(count / _MOST_LABELS)
        return [
            ((at + 0.5) / count * 100, self.labels[at])
            for at in range(every // 2, count - every // 3, every)
        ]

    def tooltip(self, place: int) -> str:
        known = {name: values[place] for name, values in self.series.items()}
        lines = [f"{name}: {self.in_words(v)}" for name, v in known.items() if v is not None]
        return "\n".join([self.labels[place], *lines, *self.details[place : place + 1]])
