"""A model as the target of a run."""

from collections.abc import Mapping
from typing import Any

from tracegrade import step_formats
from tracegrade.evaluation.inference.runner import Target
from tracegrade.generation import generate
from tracegrade.models import FailureKind, GenerateRequest, classify_failure, get_model
from tracegrade.steps import Step

#: Enough to wait out a per-minute quota.
RETRIES = 8

_FATAL = {
    FailureKind.BAD_KEY: "refused the key or credentials",
    FailureKind.QUOTA_SPENT: "has no quota left",
    FailureKind.UNKNOWN_MODEL: "was not found",
}


def model_target(name: str, config: Mapping[str, Any] | None = None) -> Target:
    """`config` holds generation settings for the rows that do not set their own."""
    get_model(name)

    def call(value: Any) -> Any:
        request = GenerateRequest.of(value)
        if config:
            shared = request.model_copy(update={"config": dict(config)}).settings()
            request = request.model_copy(update={"config": shared | request.settings()})
        # As a flow, a row is one trace however often it is retried, and its documents are context.
        with Step(name, step_formats.FLOW, request.prompt) as row:
            if request.docs:
                with Step("docs", step_formats.RETRIEVE) as given:
                    given.output = request.docs
            response = generate(name, request=request, retries=RETRIES)
            calls = [{"name": call.name, "input": call.input} for call in response.tool_requests]
            said = response.text or calls or ""
            row.output = said if response.output is None else response.output
            if response.finish_reason == "length":
                row.warn("The reply was cut short at the token limit.")
        return row.output

    return Target(name, call, lambda error: fatal_cause(name, error))


def fatal_cause(model: str, error: BaseException) -> str | None:
    """Why no further call to the model can succeed, if none can."""
    if isinstance(error, Exception) and (failure := classify_failure(error)).kind in _FATAL:
        return f"The model {model} {_FATAL[failure.kind]}: {failure.message}"
    return None
