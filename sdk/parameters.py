"""Which of a call's arguments are recorded, and in what shape."""

import inspect
from collections.abc import Callable
from types import MethodDescriptorType, MethodType
from typing import Any

from tracegrade.credentials import is_secret_key

#: Stands for "no value", where None is one.
NOTHING: Any = type("Nothing", (), {"__repr__": lambda self: "NOTHING"})()

_Kind = inspect.Parameter
_ANY_ARGUMENTS = inspect.signature(lambda *args, **kwargs: None)
_MOST_REMEMBERED = 4096


class Parameters:
    """A lone parameter is recorded as its value, and several as an object, by name."""

    def __init__(self, function: Callable[..., Any], *, by_name: bool = False) -> None:
        try:
            self.declared = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            self.declared = list(_ANY_ARGUMENTS.parameters.values())
        self._positional = [p.name for p in self.declared if p.kind <= _Kind.POSITIONAL_OR_KEYWORD]
        self._rest = next((p.name for p in self.declared if p.kind is _Kind.VAR_POSITIONAL), "")
        # In `run("shout", str.upper, text)`, what the signature calls self is the data.
        is_builtin = isinstance(function, MethodDescriptorType)
        self.is_method = self._positional[:1] in (["self"], ["cls"]) and not is_builtin
        self.shown = [p for p in self.declared[self.is_method :] if not is_secret_key(p.name)]
        only = self.shown[0] if len(self.shown) == 1 else None
        is_variadic = only and only.kind in (_Kind.VAR_POSITIONAL, _Kind.VAR_KEYWORD)
        self.lone = None if is_variadic or by_name else only
        self._takes_only_lone = self.lone is not None and len(self.declared) == 1

    def has(self, keyword: str) -> bool:
        return any(p.name == keyword or p.kind is _Kind.VAR_KEYWORD for p in self.declared)

    def recorded(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The input of a call, without `self` and credentials, or NOTHING."""
        if self._takes_only_lone and args:
            return args[0]
        if not self.shown:
            return NOTHING
        passed = dict(zip(self._positional, args, strict=False))
        if self.is_method:
            passed.pop(self._positional[0], None)
        rest = args[len(self._positional) :]
        if len(rest) == 1 and not passed and not kwargs:
            return rest[0]
        if rest:
            passed[self._rest or "args"] = rest
        passed.update(kwargs)
        if self.lone is not None:
            return passed.get(self.lone.name, NOTHING)
        return without_credentials(passed) or NOTHING


def without_credentials(arguments: Any) -> Any:
    if not isinstance(arguments, dict):
        return arguments
    return {name: value for name, value in arguments.items() if not is_secret_key(name)}


_by_code: dict[tuple[int, bool], tuple[object, Parameters]] = {}


def parameters_of(function: Callable[..., Any]) -> Parameters:
    """Remembered by code, as each call of a flow makes its lambdas and inner functions anew."""
    # All the wrappers that one decorator makes share their code.
    plain = inspect.unwrap(function) if hasattr(function, "__wrapped__") else function
    code = getattr(plain, "__code__", None)
    if code is None:
        return Parameters(function)
    key = (id(code), type(function) is MethodType)
    known = _by_code.get(key)
    if known is None:
        if len(_by_code) >= _MOST_REMEMBERED:
            _by_code.clear()
        # The code object is kept so that its id stays its own.
        known = _by_code[key] = (code, Parameters(function))
    return known[1]
