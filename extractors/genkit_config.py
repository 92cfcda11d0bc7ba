"""The extractors of a genkit-tools.conf.js, read as text. No JavaScript is run."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from tracegrade.configfile import validate
from tracegrade.errors import UsageError
from tracegrade.extractors.config import FIELDS, FlowExtractors

FILE_NAME = "genkit-tools.conf.js"

_TOKEN = re.compile(
    r"""(?P<gap>\s+|//[^\n]*|/\*.*?\*/)
    |(?P<text>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`(?:[^`\\]|\\.)*`)
    |(?P<word>[\w$]+)
    |(?P<sign>=>|\.\.\.|.)""",
    re.VERBOSE | re.DOTALL,
)
_REGEX = re.compile(r"/(?![/*])(?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*\])+/")
_BEFORE_A_REGEX = frozenset([*"(,=:[!&|?{;", "=>", "return"])
_ESCAPE = re.compile(r"\\(u\{[0-9a-fA-F]+\}|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")
_ENDS_OF_A_VALUE = (",", ";", "", *_CLOSING)
_DEEPEST = 50

_PYTHON_FORM = """\
{path}, line {line}: the {field} extractor of {flow} is JavaScript, which tracegrade cannot run. \
Write it in Python, say in extractors.py:

    def {field}(trace):
        return [span.output for span in trace.find("stepName")]

and name it in evals.yaml, which overrides this file:

    evaluators:
      - actionRef: {flow}
        extractors:
          {field}: {{python: "extractors.py:{field}"}}"""


@dataclass
class _Code:
    """An expression that is not plain data."""

    line: int


def genkit_extractors(folder: Path | None = None) -> list[FlowExtractors]:
    """The entries of the nearest genkit-tools.conf.js in or above a folder, if there is one."""
    start = (folder or Path.cwd()).resolve()
    for path in (place / FILE_NAME for place in (start, *start.parents)):
        if path.is_file():
            return _read(path)
    return []


def _read(path: Path) -> list[FlowExtractors]:
    try:
        source = _Source(path, path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text.") from None
    entries = source.evaluators()
    if not isinstance(entries, list):
        source.refuse(entries)
    return [_entry(source, entry) for entry in entries]


def _entry(source: "_Source", entry: Any) -> FlowExtractors:
    if not isinstance(entry, dict):
        source.refuse(entry)
    flow = entry.get("actionRef", entry.get("flowName"))
    fields = entry.get("extractors", {})
    for value, expected in ((flow, str | None), (fields, dict)):
        if not isinstance(value, expected):
            source.refuse(value)
    fields = {
        field: _refusal(source.path, value.line, field, flow)
        if isinstance(value, _Code) and field in FIELDS
        else value
        for field, value in fields.items()
    }
    return validate(FlowExtractors, {"actionRef": flow, "extractors": fields}, str(source.path))


def _refusal(path: Path, line: int, field: str, flow: str | None) -> Callable[[Any], NoReturn]:
    """Only extracting that flow fails, so one function does not hold up the other flows."""

    def refuse(trace: Any) -> NoReturn:
        raise UsageError(_PYTHON_FORM.format(path=path, line=line, field=field, flow=flow))

    return refuse


class _Source:
    """Reads literals, and the constants that they name. Anything else is `_Code`."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self._tokens: list[str] = []
        self._lines: list[int] = []
        place, line = 0, 1
        while place < len(text):
            may_be_regex = self._tokens and self._tokens[-1] in _BEFORE_A_REGEX
            match = (may_be_regex and _REGEX.match(text, place)) or _TOKEN.match(text, place)
            assert match
            if match.lastgroup != "gap":
                self._tokens.append(match[0])
                self._lines.append(line)
            place, line = match.end(), line + match[0].count("\n")
        self._tokens += [""] * 3
        self._lines += [line] * 3

    def evaluators(self) -> Any:
        tokens = self._tokens
        for at, token in enumerate(tokens[:-3]):
            if token.strip("\"'") == "evaluators" and tokens[at + 1] in (":", "="):
                return self._value(at + 2, 0)[0]
        if "evaluators" in tokens:
            self.refuse(_Code(self._lines[tokens.index("evaluators")]))
        return []

    def refuse(self, value: Any) -> NoReturn:
        place = f", line {value.line}" if isinstance(value, _Code) else ""
        raise UsageError(
            f"{self.path}{place}: `evaluators` must be a list of plain {{actionRef, extractors}} "
            "objects, since tracegrade does not run JavaScript. Or move them to evals.yaml."
        )

    def _value(self, at: int, depth: int) -> tuple[Any, int]:
        """The value that begins at a token, and the place after it."""
        token, value, end = self._tokens[at], None, at + 1
        if depth > _DEEPEST:
            self.refuse(_Code(self._lines[at]))
        if token in ("[", "{"):
            value, end = self._collection(at, depth)
        elif len(token) > 1 and token[0] in "\"'`" and not (token[0] == "`" and "${" in token):
            value = _unescaped(token[1:-1])
        elif token.isidentifier() and self._is_end(end):
            value = self._constant(token, depth)
        if value is not None and self._is_end(end):
            return value, end
        return _Code(self._lines[at]), self._skip(at)

    def _is_end(self, at: int) -> bool:
        """A statement may end at the end of its line, with no semicolon."""
        token = self._tokens[at]
        starts_statement = token.isidentifier() and self._lines[at] > self._lines[at - 1]
        return token in _ENDS_OF_A_VALUE or starts_statement

    def _constant(self, name: str, depth: int) -> Any:
        tokens = self._tokens
        for at in range(len(tokens) - 3):
            if tokens[at] in ("const", "let", "var") and tokens[at + 1 : at + 3] == [name, "="]:
                return self._value(at + 3, depth + 1)[0]
        return None

    def _collection(self, start: int, depth: int) -> tuple[Any, int]:
        tokens, at = self._tokens, start + 1
        is_list = tokens[start] == "["
        items: list[Any] = []
        fields: dict[str, Any] = {}
        while tokens[at] != ("]" if is_list else "}"):
            if tokens[at] in (*_ENDS_OF_A_VALUE, "..."):
                self.refuse(_Code(self._lines[at]))
            if is_list:
                item, at = self._value(at, depth + 1)
                items.append(item)
            else:
                at += tokens[at] == "async" and tokens[at + 1] != ":"
                key = tokens[at].strip("\"'")
                # With no colon it is a method, or the name of a constant.
                fields[key], at = self._value(at + 2 if tokens[at + 1] == ":" else at, depth + 1)
            if tokens[at] not in (",", "]", "}"):
                self.refuse(_Code(self._lines[at]))
            at += tokens[at] == ","
        return items if is_list else fields, at + 1

    def _skip(self, at: int) -> int:
        depth = 0
        while (token := self._tokens[at]) and (depth or token not in _ENDS_OF_A_VALUE):
            depth += (token in _OPENING) - (token in _CLOSING)
            at += 1
        return at


def _unescaped(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        code = match[1]
        if len(code) > 1:
            return chr(min(int(code[1:].strip("{}"), 16), 0x10FFFF))
        return {"n": "\n", "t": "\t", "r": "\r"}.get(code, code)

    # JavaScript spells a rare character as two halves.
    return (
        _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )
