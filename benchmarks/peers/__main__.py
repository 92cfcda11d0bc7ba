"""Install the peers, run them beside tracegrade, and print one Markdown table.

Only installing uses the network. All else runs where there is nothing but a loopback interface.
"""

import argparse
import os
import signal
import sys
import tempfile
from pathlib import Path

from benchmarks.figures import measure_yardstick
from benchmarks.peers import judging, table, trace_stores
from benchmarks.peers.environments import PEERS, Environment
from tests.support.commands import REPOSITORY


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(PEERS)}; default all")
    parser.add_argument(
        "--environments",
        type=Path,
        default=REPOSITORY / "build" / "peers",
        help="where the peers are installed, and kept for the next run; default build/peers",
    )
    parser.add_argument("--traces", type=int, default=5000, help="default %(default)s")
    parser.add_argument("--judged-rows", type=int, default=640, help="default %(default)s")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(PEERS):
        parser.error(f"no peer named {', '.join(unknown)}")
    if min(arguments.traces, arguments.judged_rows) < 1:
        parser.error("--traces and --judged-rows must be at least 1")

    place = arguments.environments.absolute()
    peers = [Environment(place / name, PEERS[name]) for name in arguments.names or PEERS]
    for peer in peers:
        peer.install()
    if "LOOPBACK_ONLY" not in os.environ:
        confine = REPOSITORY / "tests" / "support" / "loopback-only"
        os.execv(confine, [confine, sys.executable, "-m", __package__, *sys.argv[1:]])

    # The servers have sessions of their own, so they must be stopped on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"Yardstick: {measure_yardstick():,.0f} spans/s.\n", flush=True)
    comparisons: list[table.Comparison] = []
    with tempfile.TemporaryDirectory() as scratch:
        try:
            comparisons += trace_stores.compare(peers, Path(scratch), arguments.traces)
            comparisons += judging.compare(peers, Path(scratch), arguments.judged_rows)
        finally:
            # A late failure should not cost the minutes of measuring before it.
            if comparisons:
                print(table.as_markdown(comparisons))


if __name__ == "__main__":
    main()
