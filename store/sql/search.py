r"""Find text in any case, as it is or as JSON escapes it (`\u00fc`, `\n`, `\"`), however deeply.

Values are matched as they are stored: decoding a million of them first would take far longer.
"""

import re
import unicodedata
from functools import lru_cache

from tracegrade import jsontext

_SHORT_ESCAPES = {'"': '"', "/": "/", "\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}
#: No JSON writer escapes these. Some do escape < > & ' + = and `.
_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9 !#$%()*,\-.:;?@\[\]^_{|}~]+")
_ESCAPES = re.compile(r'(?:\\+u[0-9a-fA-F]{4})+|\\+["/nrt]')
_EXCERPT_MARGIN = 60


@lru_cache(maxsize=64)
def pattern(text: str) -> str:
    """A regular expression for `text`, in DuckDB's syntax, RE2."""
    forms = dict.fromkeys([text, *(unicodedata.normalize(form, text) for form in ("NFC", "NFD"))])
    return "|".join("".join(map(_any_spelling, form)) for form in forms)


def plain_part(text: str) -> str:
    """A pattern that every match of `text` contains, and that RE2 can skip ahead to."""
    runs = _NEVER_ESCAPED.findall(unicodedata.normalize("NFC", text))
    return pattern(max(runs, key=len, default=""))


def excerpt(value: str, match: str) -> str:
    """A match with the words around it, unescaped."""
    start = value.index(match)
    end = start + len(match)
    # Escapes take up to twelve times the room, and one that is cut in half must fall off the end.
    room = 13 * _EXCERPT_MARGIN
    before = _unescaped(value[max(start - room, 0) : start])
    after = _unescaped(value[end : end + room])
    if len(before) > _EXCERPT_MARGIN:
        before = "…" + before[-_EXCERPT_MARGIN:]
    if len(after) > _EXCERPT_MARGIN:
        after = after[:_EXCERPT_MARGIN] + "…"
    return " ".join((before + _unescaped(value[start:end]) + after).split())


def _any_spelling(character: str) -> str:
    cases = sorted({character, character.lower(), character.upper(), character.upper().lower()})
    cases = [case for case in cases if len(case) == 1]
    # A class, because RE2's own case folding cannot skip ahead to a word with a k or an s.
    itself = f"[{''.join(_quoted(case) for case in cases)}]"
    if _NEVER_ESCAPED.fullmatch(character):
        return itself
    if character == "\\":
        return r"\\+"
    spellings = [itself, *map(_as_escapes, cases)]
    if character in _SHORT_ESCAPES:
        spellings.append(r"\\+" + _SHORT_ESCAPES[character])
    return f"(?:{'|'.join(spellings)})"


def _quoted(character: str) -> str:
    return f"\\x{ord(character):02x}" if character.isascii() else character


def _as_escapes(character: str) -> str:
    units = character.encode("utf-16-be").hex(" ", 2).split()
    return "".join(
        r"\\+u" + "".join(f"[{d}{d.upper()}]" if d.isalpha() else d for d in unit) for unit in units
    )


def _unescaped(text: str) -> str:
    def decode(escapes: re.Match[str]) -> str:
        return jsontext.loads('"' + re.sub(r"\\+", r"\\", escapes[0]) + '"')

    return _ESCAPES.sub(decode, text)
