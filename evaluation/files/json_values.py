"""The values in a JSON array or a JSON Lines file, told apart by content and not by name."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tracegrade import jsontext
from tracegrade.errors import UsageError
from tracegrade.evaluation.files.text import open_text

#: A larger array is parsed item by item, so that memory stays flat.
STREAM_ABOVE_BYTES = 32 * 2**20

# Strings are matched first, so that what looks like a comment or a comma in them stays.
# A JSON5 parser would do this too, but it reads the mistyped regex "\d+" as "d+" without a word.
_TYPED_BY_HAND = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|(//.*|,(?=(?:\s|//.*+)*+(?:[\]}]|\Z)))')
_BETWEEN_INDENTED_OBJECTS = re.compile(r"(?<=\n\})(?=\s*\n\{)")
_POSITION = re.compile(r" at line (\d+) column (\d+)$")


def json_values(path: Path) -> Iterator[tuple[str, Any]]:
    """Each value, with its place: `line 3` or `row 3`."""
    streamed = 0
    if path.stat().st_size > STREAM_ABOVE_BYTES:
        import ijson

        try:
            for streamed, value in enumerate(_array_items(path), 1):
                yield f"row {streamed}", value
            if streamed:
                return
        except (ijson.JSONError, UnicodeDecodeError):
            pass  # Parsed whole below, which reads more (NaN, huge integers) or names the place.
    yield from islice(_values(path), streamed, None)


def read_object(file: str | Path) -> dict[str, Any]:
    """A file that is one JSON object, such as a schema."""
    with open_text(Path(file)) as text:
        value = _parse(text.read(), Path(file), 1)
    if not isinstance(value, dict):
        raise UsageError(f"{file} must hold a JSON object.")
    return value


def _array_items(path: Path) -> Iterator[Any]:
    import ijson

    with path.open("rb") as file:
        if re.match(rb"\s*\[\s*\{", file.peek()):
            yield from ijson.items(file, "item", use_float=True)


def _values(path: Path) -> Iterator[tuple[str, Any]]:
    with open_text(path) as file:
        lines = (
            (number, line)
            for number, line in enumerate(file, 1)
            if not line.isspace() and not line.lstrip().startswith("//")
        )
        first = next(lines, None)
        if first is None:
            return
        if first[1].startswith("```"):
            raise UsageError(f"{path}, line {first[0]}: remove the Markdown code fence (```).")
        second = next(lines, None)
        if second and (_is_whole_value(first[1]) or _is_lines_despite(first[1], second[1])):
            for number, line in chain((first, second), lines):
                yield f"line {number}", _parse(line, path, number)
            return
        # Blank lines stand in for those passed over, so that errors name the right line.
        text = first[1] + ("\n" * (second[0] - first[0] - 1) + second[1] if second else "")
        text += file.read()
    if text.startswith("{") and _BETWEEN_INDENTED_OBJECTS.search(text):
        text = f"[{_BETWEEN_INDENTED_OBJECTS.sub(',', text)}]"
    for number, value in enumerate(_items(_parse(text, path, first[0])), 1):
        yield f"row {number}", value


def _is_lines_despite(broken_first: str, second: str) -> bool:
    return broken_first.startswith("{") and second.startswith("{") and _is_whole_value(second)


def _items(document: Any) -> list[Any]:
    if isinstance(document, dict) and "input" not in document:
        # Such as Genkit's stored runs, `{key, results: [...]}`.
        for value in document.values():
            match value:
                case [{"input": _}, *_]:
                    return value
    return document if isinstance(document, list) else [document]


def _is_whole_value(line: str) -> bool:
    try:
        _loads(line)
    except ValueError:
        return False
    return True


def _loads(text: str) -> Any:
    try:
        return jsontext.loads(text)
    except ValueError:
        return jsontext.loads(_TYPED_BY_HAND.sub(_blanked, text))


def _blanked(match: re.Match[str]) -> str:
    return " " * len(match[1]) if match[1] else match[0]


def _parse(text: str, path: Path, first_line: int) -> Any:
    try:
        return _loads(text)
    except ValueError:
        pass
    try:
        # Without the last line end, a line that is cut short is reported as that line.
        return _loads(text.rstrip())
    except ValueError as error:
        problem = str(error)
    position = _POSITION.search(problem)
    place = f"line {first_line}"
    if position:
        line, column = int(position[1]), int(position[2])
        # The parser places a line break inside a string at the start of the next line.
        place = f"line {first_line + line - 1 - (line > 1 and column == 0)}"
        place += f", column {column}" if column else ""
        problem = problem[: position.start()]
    raise UsageError(f"{path}, {place}: not valid JSON: {_explained(problem)}.")


def _explained(problem: str) -> str:
    if problem.startswith("EOF"):
        return "it ends too early; a quote or bracket is not closed"
    if problem.startswith("invalid escape"):
        return "invalid escape; write a backslash as \\\\"
    if problem.startswith("control character"):
        return "a string is not closed, or holds a raw line break or tab"
    if problem.startswith("key must be a string"):
        return 'a key must be in straight double quotes (")'
    return problem
