"""Models behind OpenAI's Chat Completions API, which most other servers speak too."""

import asyncio
import os
from collections.abc import AsyncGenerator, Generator
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import openai

from tracegrade.errors import UsageError
from tracegrade.models.base import DEFAULT_TIMEOUT_S, Model, StreamItem
from tracegrade.models.openai_format import Reply, request_body
from tracegrade.models.request import GenerateRequest
from tracegrade.models.response import GenerateResponse
from tracegrade.scopes import uninstrumented

_PATH = "/chat/completions"


class OpenAIModel(Model):
    """Posts plain JSON through the client: its typed methods refuse other servers' settings."""

    provider = "openai"

    def __init__(self, model_id: str) -> None:
        self.name, self.id = f"openai/{model_id}", model_id
        key, base_url = os.environ.get("OPENAI_API_KEY"), os.environ.get("OPENAI_BASE_URL")
        if not key and not base_url:
            raise UsageError(
                f"{self.name} needs OPENAI_API_KEY, or OPENAI_BASE_URL for a compatible server."
            )
        self._is_openai = not base_url or (urlsplit(base_url).hostname or "").endswith(
            (".openai.com", ".openai.azure.com")
        )
        self._client_options: dict[str, Any] = {
            # The client insists on a key, which local servers ignore.
            "api_key": key or "none",
            "base_url": base_url or "https://api.openai.com/v1",
            "max_retries": 0,
        }
        self._async_clients: dict[asyncio.AbstractEventLoop, openai.AsyncOpenAI] = {}
        self._closers: dict[asyncio.AbstractEventLoop, AsyncGenerator[None, None]] = {}

    @property
    def fingerprint(self) -> str:
        return self._client_options["base_url"].rstrip("/")

    def generate(self, request: GenerateRequest, timeout: float | None = None) -> GenerateResponse:
        with uninstrumented():
            return Reply.whole(self._client.post(_PATH, **self._arguments(request, timeout)))

    async def agenerate(
        self, request: GenerateRequest, timeout: float | None = None
    ) -> GenerateResponse:
        client = await self._async_client()
        with uninstrumented():
            return Reply.whole(await client.post(_PATH, **self._arguments(request, timeout)))

    def stream(
        self, request: GenerateRequest, timeout: float | None = None
    ) -> Generator[StreamItem, None, None]:
        arguments = self._arguments(request, timeout, streamed=True)
        with uninstrumented():
            events = self._client.post(_PATH, stream_cls=openai.Stream[object], **arguments)
        reply = Reply()
        with events:
            for event in events:
                if text := reply.add(event):
                    yield text
        yield reply.streamed()

    async def astream(
        self, request: GenerateRequest, timeout: float | None = None
    ) -> AsyncGenerator[StreamItem, None]:
        client = await self._async_client()
        arguments = self._arguments(request, timeout, streamed=True)
        with uninstrumented():
            events = await client.post(_PATH, stream_cls=openai.AsyncStream[object], **arguments)
        reply = Reply()
        async with events:
            async for event in events:
                if text := reply.add(event):
                    yield text
        yield reply.streamed()

    def _arguments(
        self, request: GenerateRequest, timeout: float | None, streamed: bool = False
    ) -> dict[str, Any]:
        body = request_body(self.id, request, is_openai=self._is_openai)
        if streamed:
            body.update(stream=True, stream_options={"include_usage": True})
        options = {"timeout": timeout or DEFAULT_TIMEOUT_S, "security": {"bearer_auth": True}}
        return {"cast_to": object, "body": body, "options": options, "stream": streamed}

    @cached_property
    def _client(self) -> openai.OpenAI:
        return openai.OpenAI(**self._client_options)

    async def _async_client(self) -> openai.AsyncOpenAI:
        """The running loop's client: connections cannot move from one loop to another."""
        loop = asyncio.get_running_loop()
        if loop not in self._async_clients:
            self._async_clients[loop] = openai.AsyncOpenAI(**self._client_options)
            self._closers[loop] = self._close_with(loop)
            await anext(self._closers[loop])
        return self._async_clients[loop]

    async def _close_with(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None, None]:
        # A loop's only shutdown hook is that it closes its unfinished async generators.
        try:
            yield
        finally:
            del self._closers[loop]
            await self._async_clients.pop(loop).close()
