"""`tracegrade` with its upkeep sped up, so that a life of seconds merges and vacuums."""

from datetime import timedelta
from functools import partial

from tracegrade.cli.main import main
from tracegrade.collector import server

if __name__ == "__main__":
    server.Upkeep = partial(server.Upkeep, tick=0.02, grace=timedelta(seconds=30))
    main()
