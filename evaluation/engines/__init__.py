"""Where rows are made and scored: in this process, or by the workers of a Ray cluster."""

from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from tracegrade.errors import UnknownNameError, UsageError

if TYPE_CHECKING:
    from tracegrade.evaluation.config import Config
    from tracegrade.evaluation.scoring.plan import ScoringPlan
    from tracegrade.evaluation.scoring.scorer import Batches
    from tracegrade.extractors.extraction import RowMaker
    from tracegrade.extractors.planning import Chunk
    from tracegrade.metrics import Tally
    from tracegrade.rows import Row
    from tracegrade.store import Store

ENGINES = ("local", "ray")

#: Hears how many rows are stored, and what the judge has used.
OnSaved = Callable[[int, "Tally"], None]


class ClusterError(OSError):
    """The cluster cannot finish the work. Rows that were scored are kept."""


class Engine:
    """The local engine. Another does the same two jobs elsewhere, with the same results."""

    def running(self, config: "Config") -> AbstractContextManager[None]:
        """The block within which the other methods are used."""
        return nullcontext()

    def make_rows(
        self, maker: "RowMaker", chunks: Iterable["Chunk"]
    ) -> Generator[list["Row"], None, None]:
        return maker.batches(chunks)

    def score(
        self,
        store: "Store",
        run_id: str,
        plan: "ScoringPlan",
        batches: "Batches",
        on_saved: OnSaved,
    ) -> None:
        """Return once every row is scored and stored, or raise JudgeStopped."""
        from tracegrade.evaluation.scoring.scorer import Scorer

        with Scorer(store, run_id, plan, on_saved=on_saved) as scorer:
            scorer.score(batches)


LOCAL = Engine()


def engine_named(
    engine: Engine | str, *, workers: int | None = None, send_folder: bool = False
) -> Engine:
    if isinstance(engine, Engine):
        return engine
    if engine not in ENGINES:
        raise UnknownNameError("engine", engine, ENGINES)
    if engine == "ray":
        from tracegrade.evaluation.engines.on_ray import RayEngine

        return RayEngine(workers=workers, send_folder=send_folder)
    if workers or send_folder:
        raise UsageError(f"{'--workers' if workers else '--send-folder'} needs --engine ray.")
    return LOCAL
