"""Run the benchmarks and print one Markdown table: `python -m benchmarks [NAME...]`.

A benchmark is a module `bench_NAME` with a function `measure(scratch: Path)` that yields Figures.
Each runs in a fresh process. They share one scratch folder, so that large stores are built once.
"""

import argparse
import multiprocessing
import pkgutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import benchmarks
from benchmarks.figures import REFERENCE_YARDSTICK, Figure, measure_yardstick, rounded


def main() -> None:
    modules = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    known = [name.removeprefix("bench_") for name in modules if name.startswith("bench_")]
    parser = argparse.ArgumentParser(description="Time tracegrade against its budgets.")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(known)}; default all")
    parser.add_argument("--scratch", type=Path, help="keep the stores here, for the next run")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no benchmark named {', '.join(unknown)}")

    yardstick = measure_yardstick()
    print(
        f"Yardstick: {yardstick:,.0f} spans/s; budgets are scaled from {REFERENCE_YARDSTICK:,}.\n"
    )
    print("| Work | Measured | Budget | | Note |\n|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = arguments.scratch or Path(temporary)
        scratch.mkdir(parents=True, exist_ok=True)
        for name in arguments.names or known:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                for figure in process.submit(benchmarks.measure, name, scratch).result():
                    print(_table_row(figure, yardstick), flush=True)


def _table_row(figure: Figure, yardstick: float) -> str:
    budget = figure.budget(yardstick)
    bound = "" if budget is None else f"{'≤' if figure.at_least is None else '≥'} {rounded(budget)}"
    verdict = {True: "met", False: "**missed**", None: ""}[figure.is_met(yardstick)]
    measured = f"{rounded(figure.value)} {figure.unit}"
    return f"| {figure.name} | {measured} | {bound} | {verdict} | {figure.note} |"


if __name__ == "__main__":
    main()
