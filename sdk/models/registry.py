"""Find a model by its name."""

import os
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, overload

from tracegrade.errors import UnknownNameError
from tracegrade.models.base import Model
from tracegrade.models.function_model import FunctionModel

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

_PROVIDERS = ("gemini", "vertexai", "openai")
_GENKIT_SPELLINGS = {"googleai": "gemini"}
CLIENT_VARIABLES = (
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_GEMINI_BASE_URL",
    "GOOGLE_VERTEX_BASE_URL",
    "GOOGLE_GENAI_USE_ENTERPRISE",
    "GOOGLE_GENAI_USE_VERTEXAI",
    "GOOGLE_CLOUD_PROJECT",
    "GOOGLE_CLOUD_LOCATION",
)

_registered: dict[str, Model] = {}


@overload
def model(function: FunctionT, /, *, name: str | None = None) -> FunctionT: ...
@overload
def model(
    function: str | None = None, /, *, name: str | None = None
) -> Callable[[FunctionT], FunctionT]: ...
def model(function: Any = None, /, *, name: str | None = None) -> Any:
    """Register a function of a GenerateRequest as a model.

    It returns text or a GenerateResponse, or yields pieces of text, and may be async.
    """
    if not callable(function):
        return lambda decorated: model(decorated, name=name or function)
    name = name or function.__name__
    _registered[name] = FunctionModel(name, function)
    return function


def registered_models() -> dict[str, Model]:
    return dict(_registered)


def get_model(name: str) -> Model:
    """The app's model of that name, or else a hosted one. Clients are shared between calls."""
    if name in _registered:
        return _registered[name]
    provider, _, model_id = name.partition("/")
    provider = _GENKIT_SPELLINGS.get(provider, provider)
    if provider not in _PROVIDERS or not model_id:
        meant = model_id or ("MODEL" if provider in _PROVIDERS else name)
        raise UnknownNameError("model", name, [*_registered, *(f"{p}/{meant}" for p in _PROVIDERS)])
    # A changed key needs a new client, and a forked child must not share its parent's sockets.
    circumstances = (os.getpid(), *map(os.environ.get, CLIENT_VARIABLES))
    return _hosted_model(provider, model_id, circumstances)


@lru_cache(maxsize=64)
def _hosted_model(provider: str, model_id: str, circumstances: object) -> Model:
    if provider == "openai":
        from tracegrade.models.openai_chat import OpenAIModel

        return OpenAIModel(model_id)
    from tracegrade.models.gemini import GeminiModel

    return GeminiModel(model_id, on_vertex=provider == "vertexai")
