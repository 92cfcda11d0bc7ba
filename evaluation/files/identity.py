"""Which rows are the same test case."""

import json
import unicodedata
from collections import Counter
from hashlib import blake2b
from typing import Any

from tracegrade.errors import UsageError

_sorted_json = json.JSONEncoder(sort_keys=True, ensure_ascii=False, default=str).encode


def input_key(value: Any) -> str:
    """Equal for inputs that differ only in key order, outer spaces or invisibly in encoding."""
    text = f'"{value.strip()}' if isinstance(value, str) else _sorted_json(value)
    encoded = unicodedata.normalize("NFC", text.replace("\xa0", " ")).encode(errors="replace")
    return blake2b(encoded, digest_size=8).hexdigest()


class CaseIds:
    """Ids for the rows of one file. A made-up id follows the input, not the row's position."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def of(self, record: dict[str, Any], where: str) -> str:
        given = record.get("testCaseId")
        if isinstance(given, bool | list | dict):
            raise UsageError(f"{where}: testCaseId must be text or a number.")
        if given is not None and (text := str(given).strip()):
            return text
        key = input_key(record.get("input"))
        self._uses[key] = uses = self._uses.get(key, 0) + 1
        return key if uses == 1 else f"{key}-{uses}"


class Duplicates:
    """Refuses a second row with one id, unless the two come from different traces."""

    def __init__(self, source: object) -> None:
        self._source = source
        self._first: dict[str, tuple[str, str | None]] = {}
        self._repeats: dict[tuple[str, str], str] = {}

    def is_repeat(self, case_id: str, trace_id: str | None, place: str) -> bool:
        first = self._first.get(case_id)
        if first is None:
            self._first[case_id] = place, trace_id
            return False
        other, first_trace = first
        if trace_id and first_trace and trace_id != first_trace:
            if (case_id, trace_id) not in self._repeats:
                self._repeats[case_id, trace_id] = place
                return True
            other = self._repeats[case_id, trace_id]
        raise self.refusal(case_id, place, other)

    def refusal(self, case_id: str, place: str, other: str | None = None) -> UsageError:
        return UsageError(
            f"{self._source}: {other or self._first[case_id][0]} and {place} both have the "
            f"testCaseId {case_id!r}. Give each row its own, or none."
        )
