"""A language model as the judge: its requests, and what they cost."""

import asyncio
import logging
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from tracegrade import jsontext
from tracegrade.errors import UnknownNameError, UsageError
from tracegrade.metrics.judging.requests import Reply, Request
from tracegrade.metrics.judging.settings import JudgeSettings
from tracegrade.metrics.judging.spending import Use
from tracegrade.models import (
    GenerateResponse,
    OutputConfig,
    build_request,
    classify_failure,
    get_model,
)
from tracegrade.prices import Prices

_BYTES_A_TOKEN = 4
_PROMPT_TOKENS_A_REPLY_TOKEN = 4
_LONGEST_EXPECTED_REPLY = 1000
#: What a model may refuse and still be a judge. Without `output`, the prompt gives the schema.
_DISPENSABLE = ("temperature", "output")
_FAULTS = {
    "length": "The judge's reply was cut short at its token limit",
    "blocked": "The judge's provider blocked the request or the reply",
    "other": "The judge's reply ended abnormally",
}

_log = logging.getLogger(__name__)


class LanguageModel:
    def __init__(self, settings: JudgeSettings, prices: Prices, *, dry_run: bool = False) -> None:
        assert settings.model
        self._name, self._fingerprint = settings.model, ""
        try:
            self._model = get_model(settings.model)
            self._name, self._fingerprint = self._model.name, self._model.fingerprint
        except UsageError as error:
            # People ask what a judge would cost before they get a key for it.
            if not dry_run or isinstance(error, UnknownNameError):
                raise
            _log.warning("%s Without that, the estimate takes no reply as cached.", error)
        self._settings = settings
        self._prices = prices
        self._config = {"temperature": 0, **settings.config}
        self._refused: set[str] = set()

    @property
    def has_price(self) -> bool:
        return self._cost(0, 0) is not None

    def request(self, prompt: str, reply_type: type[BaseModel]) -> Request:
        schema = _schema_text(reply_type)
        input_tokens = _tokens_in(prompt) + _tokens_in(schema)
        output_tokens = min(input_tokens // _PROMPT_TOKENS_A_REPLY_TOKEN, _LONGEST_EXPECTED_REPLY)
        cost = self._cost(input_tokens, output_tokens)
        expected = Use(input_tokens, output_tokens, cost, estimated=True)

        async def send() -> Reply:
            response = await self._generate(prompt, schema)
            return Reply(response.text, self._used(response, expected), _fault(response))

        conditions = [self._fingerprint, sorted(self._config.items()), schema]
        return Request(self._name, prompt, conditions, expected, send)

    async def _generate(self, prompt: str, schema: str) -> GenerateResponse:
        refused = set(self._refused)
        request = build_request(
            prompt=prompt,
            config={key: value for key, value in self._config.items() if key not in refused},
            output=OutputConfig(
                format="json", schema=jsontext.loads(schema), constrained="output" not in refused
            ),
        )
        seconds = self._settings.timeout
        try:
            # A client's own time-out is for each read, which a trickling server never trips.
            async with asyncio.timeout(seconds):
                return await self._model.agenerate(request, timeout=seconds + 1)
        except TimeoutError:
            raise TimeoutError(f"no reply within {seconds:g} s") from None
        except Exception as error:
            parameter = classify_failure(error).parameter
            if parameter not in _DISPENSABLE or parameter in refused:
                raise
        if parameter in self._settings.config and parameter not in self._refused:
            _log.warning("%s takes no %s. Judging without it.", self._name, parameter)
        self._refused.add(parameter)
        return await self._generate(prompt, schema)

    def _used(self, response: GenerateResponse, expected: Use) -> Use:
        usage = response.usage
        said_read, said_written = _credible(usage.input_tokens), _credible(usage.output_tokens)
        read, written = (
            said_read or expected.input_tokens,
            said_written or _tokens_in(response.text),
        )
        cost = self._cost(read, written, _credible(usage.cached_input_tokens) or 0)
        return Use(read, written, cost, None in (said_read, said_written))

    def _cost(self, read: int, written: int, cached: int = 0) -> float | None:
        return self._prices.cost(self._name, read, written, cached_input_tokens=cached)


@lru_cache(maxsize=256)
def _schema_text(reply_type: Any) -> str:
    output = build_request(prompt="", output=reply_type).output
    assert output
    return jsontext.dumps(output.json_schema)


def _tokens_in(text: str) -> int:
    return len(text.encode(errors="replace")) // _BYTES_A_TOKEN


def _credible(tokens: int | None) -> int | None:
    """Servers that do not count say 0 or -1, under which no cost cap would ever be reached."""
    return tokens if tokens and 0 < tokens < 2**31 else None


def _fault(response: GenerateResponse) -> str | None:
    if response.finish_reason in _FAULTS:
        words = f" ({response.finish_message})" if response.finish_message else ""
        return f"{_FAULTS[response.finish_reason]}{words}."
    return None if response.text.strip() else "The judge's reply is empty."
