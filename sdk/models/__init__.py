"""Call a model by name, untraced and without retries. `tracegrade.generate` adds both."""

from tracegrade.models.base import Model
from tracegrade.models.failures import Failure, FailureKind, classify_failure
from tracegrade.models.registry import get_model, model, registered_models
from tracegrade.models.request import (
    GenerateRequest,
    Media,
    Message,
    OutputConfig,
    Part,
    ToolDefinition,
    ToolRequest,
    ToolResponse,
    build_request,
)
from tracegrade.models.response import GenerateResponse, Usage, parse_json_reply

__all__ = [
    "Failure",
    "FailureKind",
    "GenerateRequest",
    "GenerateResponse",
    "Media",
    "Message",
    "Model",
    "OutputConfig",
    "Part",
    "ToolDefinition",
    "ToolRequest",
    "ToolResponse",
    "Usage",
    "build_request",
    "classify_failure",
    "get_model",
    "model",
    "parse_json_reply",
    "registered_models",
]
