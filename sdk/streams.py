"""Keep a step open while its generator is read, and current only while that generator runs."""

from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from opentelemetry import context as otel_context

from tracegrade import scopes
from tracegrade.calling import OwnedGenerator
from tracegrade.errors import UsageError
from tracegrade.snapshots import CUT, Snapshot
from tracegrade.step_formats import StepFormat
from tracegrade.steps import Step


class _StreamedStep:
    """Entered around each resumption, so the reader's own spans never become its children."""

    def __init__(self, step: Step, step_format: StepFormat) -> None:
        self._step, self._format = step, step_format
        self._context = step.context
        self._snapshot = Snapshot()
        self._chunks: list[Any] = []

    def __enter__(self) -> None:
        self._outside = otel_context.get_current()
        otel_context.attach(self._context)

    def __exit__(self, kind: object, error: BaseException | None, trace_back: object) -> None:
        # The generator may be suspended inside a span or label of its own.
        entered, self._context = self._context, otel_context.get_current()
        scopes.leave(entered, self._outside, error)

    def add(self, chunk: Any) -> None:
        if not self._step.wants_content:
            return
        if self._snapshot.is_spent:
            self._snapshot.was_cut = True
            return
        try:
            self._chunks.append(self._format.chunk(chunk, self._snapshot))
        except Exception:
            self._chunks.append(f"<{type(chunk).__name__}>")

    def finish(self, error: BaseException | None = None, returned: Any = None) -> None:
        if returned is None and self._snapshot.was_cut:
            self._step.warn(f"The stream was too long, and is cut at {CUT}.")
            self._chunks.append(CUT)
        self._step.output = self._format.whole(self._chunks) if returned is None else returned
        self._step.finish(error)


def traced_generator(
    start: Callable[[], Step], step_format: StepFormat, source: Generator[Any, Any, Any]
) -> Generator[Any, Any, Any]:
    stream = _StreamedStep(start(), step_format)
    resume: Callable[[Any], Any] = source.send
    given: Any = None
    try:
        while True:
            with stream:
                chunk = resume(given)
            stream.add(chunk)
            try:
                resume, given = source.send, (yield chunk)
            except GeneratorExit:
                with stream:
                    source.close()
                raise
            except BaseException as thrown:
                resume, given = source.throw, thrown
    except StopIteration as end:
        stream.finish(returned=end.value)
        return end.value
    except BaseException as error:
        stream.finish(error)
        raise


async def traced_async_generator(
    start: Callable[[], Step], step_format: StepFormat, source: AsyncGenerator[Any, Any]
) -> AsyncGenerator[Any, Any]:
    stream = _StreamedStep(start(), step_format)
    owned = OwnedGenerator(source)
    try:
        pending = owned.asend(None)
        while True:
            with stream:
                chunk = await pending
            stream.add(chunk)
            try:
                pending = owned.asend((yield chunk))
            except GeneratorExit:
                with stream:
                    await owned.aclose()
                raise
            except BaseException as thrown:
                pending = owned.athrow(thrown)
    except StopAsyncIteration:
        stream.finish()
    except BaseException as error:
        stream.finish(error)
        raise


class Waiting:
    """Hands an open step to the work that continues it, and ends the step if that work is dropped
    before it starts, as it then runs no code of its own."""

    def __init__(self, step: Step) -> None:
        self._step: Step | None = step

    def __call__(self) -> Step:
        step, self._step = self._step, None
        assert step is not None
        return step

    def __del__(self) -> None:
        if self._step:
            self._step.finish(GeneratorExit())


class Stream:
    """Text that can be read once, with `for` or `async for`. A step that returns it stays open."""

    def __init__(
        self,
        read: Callable[[], Generator[str, None, None]],
        read_async: Callable[[], AsyncGenerator[str, None]],
    ) -> None:
        self._read, self._read_async = read, read_async
        self._waiting: list[tuple[Waiting, StepFormat]] = []
        self._was_opened = False

    def keep_open(self, step: Step, step_format: StepFormat) -> None:
        if self._was_opened:
            step.finish()
        else:
            self._waiting.append((Waiting(step), step_format))

    def __iter__(self) -> Generator[str, None, None]:
        return self._opened(self._read, traced_generator)

    def __aiter__(self) -> AsyncGenerator[str, None]:
        return self._opened(self._read_async, traced_async_generator)

    def _opened(self, read: Callable[[], Any], trace: Callable[..., Any]) -> Any:
        if self._was_opened:
            raise UsageError("A stream can be read only once.")
        self._was_opened = True
        source = read()
        for start, step_format in self._waiting:
            source = trace(start, step_format, source)
        return source
