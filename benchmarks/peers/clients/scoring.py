"""What the score_* scripts share. Each runs as `SCRIPT ROWS_FILE CALLS_IN_FLIGHT`."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path


def report(**metrics: Callable[[dict], Awaitable[float]]) -> None:
    """Print [metric, score] for each row and metric."""
    rows = json.loads(Path(sys.argv[1]).read_text())
    # A metric makes its calls one after another, so this bounds the calls and keeps all slots busy.
    slots = asyncio.Semaphore(int(sys.argv[2]))

    async def score(name: str, row: dict) -> tuple[str, float]:
        async with slots:
            return name, await metrics[name](row)

    async def score_all() -> list[tuple[str, float]]:
        return await asyncio.gather(*(score(name, row) for name in metrics for row in rows))

    print(json.dumps(asyncio.run(score_all())))
