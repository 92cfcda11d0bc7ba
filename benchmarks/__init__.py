"""Timings. `make bench` runs every module here whose name starts with `bench_`."""

import importlib
from pathlib import Path
from typing import Any


def measure(name: str, scratch: Path) -> list[Any]:
    return list(importlib.import_module(f"benchmarks.bench_{name}").measure(scratch))
