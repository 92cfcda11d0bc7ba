"""How parts of otel-config.yaml take what people type."""

from typing import Annotated, Any

from pydantic import BeforeValidator, model_validator

from tracegrade import configfile


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


#: A list of texts, or just one.
Texts = Annotated[tuple[str, ...], BeforeValidator(as_list)]


class Section(configfile.Section):
    """As in the OpenTelemetry Collector, a key with no value has its default."""

    @model_validator(mode="before")
    @classmethod
    def _null_means_default(cls, settings: Any) -> Any:
        if isinstance(settings, dict):
            return {k: v for k, v in settings.items() if v is not None or k not in cls.model_fields}
        return {} if settings is None else settings
