"""The `evaluators:` section of evals.yaml: which step gives a flow's input, output or context."""

from collections.abc import Callable, Iterable
from typing import Any

from pydantic import ConfigDict, Field, model_validator

from tracegrade.configfile import Section

FIELDS = ("input", "output", "context")


class Source(Section):
    """Where one field comes from. A bare name means that step's output."""

    model_config = ConfigDict(validate_by_name=True)

    input_of: str | None = Field(None, alias="inputOf", min_length=1)
    output_of: str | None = Field(None, alias="outputOf", min_length=1)
    #: `model` for the last model call, or a step's name for the last one within that step.
    prompt_of: str | None = Field(None, alias="promptOf", min_length=1)
    #: A function of a Trace, or `module:function`.
    python: str | Callable[..., Any] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, value: Any) -> Any:
        if isinstance(value, str):
            return {"outputOf": value}
        if callable(value):
            return {"python": value}
        if not isinstance(value, dict | Source):
            raise ValueError("write a step's name, or a mapping such as {outputOf: NAME}")
        return value

    @model_validator(mode="after")
    def _has_one_source(self) -> "Source":
        given = (self.input_of, self.output_of, self.prompt_of, self.python)
        if sum(source is not None for source in given) != 1:
            raise ValueError("give exactly one of inputOf, outputOf, promptOf and python")
        return self

    @property
    def step(self) -> str | None:
        """The name of the step that this reads, if it reads one."""
        within = None if self.prompt_of == "model" else self.prompt_of
        return self.input_of or self.output_of or within


class Sources(Section):
    input: Source | None = None
    output: Source | None = None
    context: Source | None = None


class FlowExtractors(Section):
    """One entry of `evaluators:`. Without an `actionRef` it applies to every flow."""

    model_config = ConfigDict(validate_by_name=True)

    action_ref: str | None = Field(None, alias="actionRef")
    extractors: Sources = Sources()

    @property
    def flow(self) -> str | None:
        if self.action_ref is None:
            return None
        for kind in ("/flow/", "flow/", "/model/", "/executable-prompt/"):
            if self.action_ref.startswith(kind):
                return self.action_ref.removeprefix(kind)
        return self.action_ref


def sources_by_flow(entries: Iterable[FlowExtractors]) -> dict[str | None, dict[str, Source]]:
    """Later entries win, field by field, and a flow's own win over those for every flow."""
    own: dict[str | None, dict[str, Source]] = {None: {}}
    for entry in entries:
        given = {field: source for field, source in entry.extractors if source is not None}
        own.setdefault(entry.flow, {}).update(given)
    return {flow: own[None] | sources for flow, sources in own.items()}
