"""Read from a metric function's parameters what it wants: row fields, the judge, settings."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args

from pydantic import ConfigDict, Field, create_model

from tracegrade.calling import name_of
from tracegrade.configfile import validate
from tracegrade.errors import UnknownNameError, UsageError

RowField = Literal["input", "output", "context", "reference", "tools", "messages", "usage"]
ROW_FIELDS: tuple[str, ...] = get_args(RowField)
#: Keys of an entry under `metrics:` that are not passed to the function.
_RESERVED = ("name", "metric", "threshold")


@dataclass(frozen=True)
class Signature:
    #: The parameter that takes the whole row, if there is one.
    row: str | None
    fields: tuple[str, ...]
    required_fields: tuple[str, ...]
    takes_judge: bool
    settings: tuple[inspect.Parameter, ...]

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Signature":
        parameters = {
            name: parameter
            for name, parameter in inspect.signature(function).parameters.items()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }
        if not parameters:
            raise UsageError(f"The metric {name_of(function)} must take a row or its fields.")
        fields = tuple(name for name in parameters if name in ROW_FIELDS)
        others = [name for name in parameters if name not in (*ROW_FIELDS, "judge")]
        row = "row" if "row" in others else others[0] if others and not fields else None
        settings = tuple(parameters[name] for name in others if name != row)
        for setting in settings:
            if setting.name in _RESERVED:
                raise UsageError(
                    f"The metric {name_of(function)} cannot take a parameter named "
                    f"{setting.name!r}: give it to @metric, or rename it."
                )
        required = tuple(f for f in fields if parameters[f].default is inspect.Parameter.empty)
        return cls(row, fields, required, "judge" in parameters, settings)

    def defaults(self) -> dict[str, Any]:
        """Each setting's default; None for one that must be given."""
        return {s.name: None if s.default is s.empty else s.default for s in self.settings}

    def check_settings(
        self, function: Callable[..., Any], given: dict[str, Any], source: str
    ) -> dict[str, Any]:
        """Every setting's value, checked against its type hint, with defaults filled in."""
        if not self.settings and not given:
            return {}
        fields: dict[str, Any] = {
            # Aliased, so that a setting can share a name with a method of BaseModel.
            f"setting_{setting.name}": _field(function, setting)
            for setting in self.settings
        }
        known = [*self.defaults(), *_RESERVED]
        if unknown := [key for key in given if key not in known]:
            raise UnknownNameError("key", unknown[0], known, where=f"in {source}")
        # A number is never taken for text: YAML has made 7 of 007, and 750 of 12:30.
        config = ConfigDict(arbitrary_types_allowed=True)
        try:
            checked = validate(create_model("Settings", __config__=config, **fields), given, source)
        except UsageError as error:
            advice = " Put it in quotes." if "valid string" in str(error) else ""
            raise UsageError(f"In {error}{advice}") from None
        return {name.removeprefix("setting_"): value for name, value in checked}


def _field(function: Callable[..., Any], setting: inspect.Parameter) -> tuple[Any, Any]:
    hint = Any if setting.annotation is setting.empty else setting.annotation
    if isinstance(hint, str):
        hint = inspect.signature(function, eval_str=True).parameters[setting.name].annotation
    default = ... if setting.default is setting.empty else setting.default
    return hint, Field(default, alias=setting.name)
