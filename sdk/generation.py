"""Ask a model, with tools, retries and structured output, and record each call."""

import asyncio
import time
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing
from typing import Any, Generic, Unpack, overload

from tracegrade.calling import OwnedGenerator
from tracegrade.conversation import Conversation, GenerateOptions, Prompt
from tracegrade.errors import UsageError
from tracegrade.models import GenerateResponse, Model
from tracegrade.models.base import StreamItem
from tracegrade.models.response import OutputT
from tracegrade.streams import Stream


@overload
def generate(
    model: str | Model,
    prompt: Prompt = None,
    *,
    output: type[OutputT],
    **options: Unpack[GenerateOptions],
) -> GenerateResponse[OutputT]: ...
@overload
def generate(
    model: str | Model,
    prompt: Prompt = None,
    *,
    output: Any = None,
    **options: Unpack[GenerateOptions],
) -> GenerateResponse[Any]: ...
def generate(
    model: str | Model,
    prompt: Prompt = None,
    *,
    output: Any = None,
    **options: Unpack[GenerateOptions],
) -> GenerateResponse[Any]:
    """Ask `gemini/…`, `vertexai/…`, `openai/…` or a model that the app has registered.

    `output` is a type or a JSON schema; the parsed reply is then the response's `output`.
    """
    talk = Conversation(model, prompt, output, options)
    for _ in _converse(talk, streamed=False):
        pass
    return _answer(talk)


@overload
async def agenerate(
    model: str | Model,
    prompt: Prompt = None,
    *,
    output: type[OutputT],
    **options: Unpack[GenerateOptions],
) -> GenerateResponse[OutputT]: ...
@overload
async def agenerate(
    model: str | Model,
    prompt: Prompt = None,
    *,
    output: Any = None,
    **options: Unpack[GenerateOptions],
) -> GenerateResponse[Any]: ...
async def agenerate(
    model: str | Model,
    prompt: Prompt = None,
    *,
    output: Any = None,
    **options: Unpack[GenerateOptions],
) -> GenerateResponse[Any]:
    """`generate` for async code. Tools run side by side, sync ones in threads."""
    talk = Conversation(model, prompt, output, options)
    async for _ in _converse_async(talk, streamed=False):
        pass
    return _answer(talk)


def generate_stream(
    model: str | Model,
    prompt: Prompt = None,
    *,
    output: type[OutputT] | dict[str, Any] | None = None,
    **options: Unpack[GenerateOptions],
) -> "ResponseStream[OutputT]":
    """`generate`, piece by piece. Read the stream with `for` or with `async for`."""
    return ResponseStream(Conversation(model, prompt, output, options))


class ResponseStream(Stream, Generic[OutputT]):
    """The text of a reply as it comes. Leaving the loop early hangs up on the model."""

    def __init__(self, talk: Conversation) -> None:
        super().__init__(
            lambda: _converse(talk, streamed=True), lambda: _converse_async(talk, streamed=True)
        )
        self._talk = talk

    @property
    def response(self) -> GenerateResponse[OutputT]:
        """The whole reply, once the stream has been read to its end."""
        return _answer(self._talk)


def _answer(talk: Conversation) -> GenerateResponse[Any]:
    if talk.answer is None:
        raise UsageError("Read the stream to its end before asking for its response.")
    return talk.answer


def _converse(talk: Conversation, *, streamed: bool) -> Generator[str, None, None]:
    with talk.as_one_trace():
        while talk.answer is None:
            try:
                with talk.model_call(), closing(_reply(talk, streamed)) as items:
                    for item in items:
                        if text := talk.take(item):
                            yield text
            except Exception as error:
                if (delay := talk.retry_delay(error)) is None:
                    raise
                time.sleep(delay)
            if calls := talk.tool_requests:
                with talk.under_parent():
                    talk.continue_with(talk.toolbox.answer(calls))


async def _converse_async(talk: Conversation, *, streamed: bool) -> AsyncGenerator[str, None]:
    with talk.as_one_trace():
        while talk.answer is None:
            try:
                with talk.model_call():
                    async with aclosing(OwnedGenerator(_reply_async(talk, streamed))) as items:
                        async for item in items:
                            if text := talk.take(item):
                                yield text
            except Exception as error:
                if (delay := talk.retry_delay(error)) is None:
                    raise
                await asyncio.sleep(delay)
            if calls := talk.tool_requests:
                with talk.under_parent():
                    talk.continue_with(await talk.toolbox.answer_async(calls))


def _reply(talk: Conversation, streamed: bool) -> Generator[StreamItem, None, None]:
    """The model's code runs under the call's span, and the reader's code does not."""
    if not streamed:
        with talk.under_call():
            response = talk.model.generate(talk.request, talk.timeout)
        yield response
        return
    with closing(talk.model.stream(talk.request, talk.timeout)) as items:
        while True:
            with talk.under_call():
                item = next(items, None)
            if item is None:
                return
            yield item


async def _reply_async(talk: Conversation, streamed: bool) -> AsyncGenerator[StreamItem, None]:
    if not streamed:
        with talk.under_call():
            response = await talk.model.agenerate(talk.request, talk.timeout)
        yield response
        return
    async with aclosing(OwnedGenerator(talk.model.astream(talk.request, talk.timeout))) as items:
        while True:
            with talk.under_call():
                item = await anext(items, None)
            if item is None:
                return
            yield item
