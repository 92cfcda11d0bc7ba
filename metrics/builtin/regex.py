import re
from functools import lru_cache
from typing import Annotated, Any

from pydantic import StringConstraints
from regress import Regex, RegressError

from tracegrade import jsontext
from tracegrade.metrics import MetricError, Score, metric
from tracegrade.metrics.bounded import run_bounded
from tracegrade.metrics.expectations import checked_by, expected_text

_SAFE_STEPS = 30_000_000
_SPECIAL = re.compile(r"[\\^$.|?*+()\[\]{}]")
_ESCAPE_OR_CLASS = re.compile(r"\\[^1-9k]|\[(?:\\.|[^\]\\])*\]", re.DOTALL)
_REPEATED_GROUP_OR_BACKREFERENCE = re.compile(r"\)[*+{]|\\")
_OPEN_REPEAT = re.compile(r"[*+]|\{\d*,")

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_HALF_ESCAPE = re.compile(r"\\\\|\\u([dD][89a-fA-F][0-9a-fA-F]{2})")
_HALVES_TO_PRIVATE_USE = 0x800


@metric
def regex(
    output: Any,
    reference: Any = None,
    pattern: Annotated[str, checked_by(lambda pattern: _compiled(pattern, ""))] | None = None,
    flags: Annotated[str, StringConstraints(pattern="^[imsuv]*$")] = "",
) -> Score | bool:
    """Whether a JavaScript regular expression matches anywhere in the output."""
    pattern = expected_text(pattern, reference, "a regular expression")
    text = jsontext.as_text(output)
    if not flags and _SPECIAL.search(pattern) is None:
        found = pattern in text
    elif _most_steps(pattern, len(text)) <= _SAFE_STEPS:
        found = matches(pattern, flags, text)
    else:
        found = run_bounded(f"The pattern /{pattern}/", matches, pattern, flags, text)
    return found or Score(False, f"Nothing matches /{pattern}/{flags}.")


def matches(pattern: str, flags: str, text: str) -> bool:
    if not text.isascii():
        text = text.encode(errors="replace").decode()
        text = text if "u" in flags or "v" in flags else _as_code_units(text)
    return _compiled(pattern, flags).find(text) is not None


@lru_cache(maxsize=1024)
def _compiled(pattern: str, flags: str) -> Regex:
    source = pattern
    if "u" not in flags and "v" not in flags:
        source = _HALF_ESCAPE.sub(
            lambda half: _stand_in(int(half[1], 16)) if half[1] else half[0],
            _as_code_units(pattern),
        )
    try:
        return Regex(source, flags)
    except RegressError as error:
        raise MetricError(f"/{pattern}/ is not a valid regular expression: {error}.") from None


def _as_code_units(text: str) -> str:
    """JavaScript sees an emoji as two halves. The engine takes no halves, so others stand in."""

    def halves(match: re.Match[str]) -> str:
        high, low = divmod(ord(match[0]) - 0x10000, 0x400)
        return _stand_in(0xD800 + high) + _stand_in(0xDC00 + low)

    return _ASTRAL.sub(halves, text)


def _stand_in(half: int) -> str:
    return chr(half + _HALVES_TO_PRIVATE_USE)


def _most_steps(pattern: str, length: int) -> float:
    """A bound on backtracking, so that plain patterns need not be sent to another process."""
    choices, repeats = _branching(pattern)
    return choices * float(length + 1) ** (repeats + 1)


@lru_cache(maxsize=1024)
def _branching(pattern: str) -> tuple[float, int]:
    shape = _ESCAPE_OR_CLASS.sub("x", pattern).replace("(?", "(")
    repeats = len(_OPEN_REPEAT.findall(shape))
    forks = shape.count("?") + shape.count("|")
    if repeats > 8 or forks > 24 or _REPEATED_GROUP_OR_BACKREFERENCE.search(shape):
        return float("inf"), 0
    return 2.0**forks, repeats + bool(re.search(r"\{\d{3}", shape))
