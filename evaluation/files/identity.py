"""Which rows are the same test case."""

import json
import unicodedata
from hashlib import blake2b
from typing import Any

from tracegrade.errors import UsageError

_PLACE_BITS = 40
_sorted_json = json.JSONEncoder(sort_keys=True, ensure_ascii=False, default=str).encode


def input_key(value: Any) -> str:
    """Equal for inputs that differ only in key order, outer spaces or invisibly in encoding."""
    text = f'"{value.strip()}' if isinstance(value, str) else _sorted_json(value)
    encoded = unicodedata.normalize("NFC", text.replace("\xa0", " ")).encode(errors="replace")
    return blake2b(encoded, digest_size=8).hexdigest()


class CaseIds:
    """Ids for the rows of one file. A made-up id follows the input, not the row's position."""

    def __init__(self) -> None:
        self._uses: dict[int, int] = {}

    def of(self, record: dict[str, Any], where: str) -> str:
        given = record.get("testCaseId")
        if isinstance(given, bool | list | dict):
            raise UsageError(f"{where}: testCaseId must be text or a number.")
        if given is not None and (text := str(given).strip()):
            return text
        key = input_key(record.get("input"))
        self._uses[hash(key)] = uses = self._uses.get(hash(key), 0) + 1
        return key if uses == 1 else f"{key}-{uses}"


class Duplicates:
    """Refuses a second row with one id, unless the two come from different traces.

    It remembers every row of a file that is streamed, so it keeps 64-bit hashes and no text.
    """

    def __init__(self, source: object) -> None:
        self._source = source
        #: By the hash of an id: the hash of the first row's trace, then the number of its place.
        self._first: dict[int, int] = {}
        self._repeats: dict[int, str] = {}

    def is_repeat(self, case_id: str, trace_id: str | None, place: str) -> bool:
        trace = hash(trace_id) if trace_id else 0
        first = self._first.get(hash(case_id))
        if first is None:
            self._first[hash(case_id)] = trace << _PLACE_BITS | int(place.partition(" ")[2])
            return False
        if not trace or first >> _PLACE_BITS in (0, trace):
            raise self.refusal(case_id, place)
        other = self._repeats.setdefault(hash((case_id, trace)), place)
        if other != place:
            raise self.refusal(case_id, place, other)
        return True

    def refusal(self, case_id: str, place: str, other: str | None = None) -> UsageError:
        first = f"{place.partition(' ')[0]} {self._first[hash(case_id)] % 2**_PLACE_BITS}"
        return UsageError(
            f"{self._source}: {other or first} and {place} both have the testCaseId {case_id!r}. "
            "Give each row its own, or none."
        )
