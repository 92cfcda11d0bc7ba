"""Give rows their references from a file, joined by testCaseId or else by input."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tracegrade.errors import UsageError
from tracegrade.evaluation.files import input_key, read_records
from tracegrade.phrases import counted, excerpt
from tracegrade.rows import Row

#: A reference, and the place in the file that gave it.
_Entry = tuple[Any, str]


class References:
    def __init__(self, file: str | Path) -> None:
        self._file = file
        self._by_id: dict[str, _Entry] = {}
        self._by_input: dict[str, _Entry] = {}
        self._disputed: dict[str, str] = {}
        self._rows = self._joined = 0
        for place, record in read_records(file):
            if record.get("reference") is not None:
                self._add(place, record)
        if not self._by_id and not self._by_input:
            raise UsageError(f"{file} has no row with a `reference`.")

    def join(self, batches: Iterable[list[Row]]) -> Iterator[list[Row]]:
        """The same batches. A row that the file has nothing for keeps the reference it had."""
        for batch in batches:
            for row in batch:
                self._rows += 1
                if entry := self._by_id.get(row.test_case_id) or self._of_input(row):
                    row.reference = entry[0]
                    self._joined += 1
            yield batch
        if self._rows and not self._joined:
            raise UsageError(
                f"No reference in {self._file} fits a row by testCaseId or by input. "
                f"The last row has the testCaseId {row.test_case_id!r} and the input "
                f"{excerpt(row.input)!r}."
            )

    def notes(self) -> list[str]:
        missing = self._rows - self._joined
        if not missing:
            return []
        return [f"{self._file} has no reference for {missing:,} of {counted(self._rows, 'row')}."]

    def _add(self, place: str, record: dict[str, Any]) -> None:
        entry = record["reference"], place
        case = str(record["testCaseId"]).strip() if record.get("testCaseId") is not None else ""
        if not case and record.get("input") is None:
            raise UsageError(f"{self._file}, {place}: a reference needs a testCaseId or an input.")
        if case and (first := self._by_id.setdefault(case, entry))[0] != entry[0]:
            raise UsageError(
                f"{self._file}: {first[1]} and {place} give the testCaseId {case!r} "
                "different references. Keep one."
            )
        if record.get("input") is not None:
            key = input_key(record["input"])
            if self._by_input.setdefault(key, entry)[0] != entry[0]:
                self._disputed.setdefault(key, place)

    def _of_input(self, row: Row) -> _Entry | None:
        key = input_key(row.input)
        if key in self._disputed:
            raise UsageError(
                f"{self._file}: {self._by_input[key][1]} and {self._disputed[key]} give the input "
                f"{excerpt(row.input)!r} different references. Keep one."
            )
        return self._by_input.get(key)
