"""Read OTLP files as a stream of protobuf requests."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from tracegrade import jsontext
from tracegrade.collector import genkit_files, otlp_json
from tracegrade.collector.refusals import MalformedError, RefusalError
from tracegrade.collector.signals import LOGS, TRACES, Signal
from tracegrade.errors import UsageError

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_OTLP_NAME = re.compile(r".*\.(binpb|pb|json|jsonl|ndjson)(\.gz|\.zst)?", re.IGNORECASE)
_GENKIT_NAME = re.compile("[0-9a-f]{32}")
_FIRST_FIELD = b"\n"
_PIECE_BYTES = 8 * 2**20


@dataclass
class FileRequest:
    signal: Signal
    body: bytes
    #: The file, and the line or byte, for messages.
    place: str


class NotOtlpError(UsageError):
    """JSON of some other kind."""


def find_files(paths: Iterable[Path]) -> list[Path]:
    """Files as they are named; of a folder, its Genkit traces or else its OTLP files."""
    files = []
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path} does not exist.")
        files += _files_in(path) if path.is_dir() else [path]
    return files


def _files_in(folder: Path) -> list[Path]:
    names = [
        *((folder / below, _GENKIT_NAME) for below in (".genkit/traces", "traces", "")),
        (folder, _OTLP_NAME),
    ]
    for place, name in names:
        if found := [path for path in sorted(place.glob("*")) if name.fullmatch(path.name)]:
            return found
    raise UsageError(f"{folder} holds no OTLP files (.binpb, .json, .jsonl) or Genkit traces.")


def read_requests(path: Path) -> Iterator[FileRequest]:
    suffixes = [suffix.lower() for suffix in path.suffixes]
    try:
        with path.open("rb") as file, _inflated(file) as stream:
            if set(suffixes[-2:]) & set(_JSON_SUFFIXES) or stream.peek(1)[:1] == b"{":
                yield from _json_requests(stream, str(path))
            else:
                signal = LOGS if "logs" in path.name.lower().split(".") else TRACES
                yield from _protobuf_requests(stream, signal, str(path))
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read {path}: {cause}.") from None


def _inflated(file: Any) -> Any:
    magic = file.peek(4)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.open(file)
    if magic.startswith(b"\x28\xb5\x2f\xfd"):
        return io.BufferedReader(pa.CompressedInputStream(file, "zstd"))
    return file


@contextmanager
def _at_place(place: str) -> Iterator[None]:
    try:
        yield
    except RefusalError as error:
        raise UsageError(f"{place}: {error}") from None


def _json_requests(stream: Any, name: str) -> Iterator[FileRequest]:
    for place, document in _documents(stream, name):
        for request in document if isinstance(document, list) else [document]:
            with _at_place(place):
                yield from _requests_in(request, place)


def _documents(stream: Any, name: str) -> Iterator[tuple[str, Any]]:
    """One document a line, as the OTLP file format has it, or else one in the whole file."""
    text = io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), errors="replace")
    lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
    for count, (number, line) in enumerate(lines):
        try:
            document = jsontext.loads(line)
        except ValueError as error:
            if count:
                problem = re.sub(r"line \d+ ", "", str(error))
                raise UsageError(f"{name}, line {number}: Not valid JSON: {problem}.") from None
            with _at_place(name):
                yield name, otlp_json.parse("\n" * (number - 1) + line + text.read())
        else:
            yield f"{name}, line {number}", document


def _requests_in(document: Any, place: str) -> Iterator[FileRequest]:
    if genkit_files.is_genkit_trace(document):
        document = genkit_files.as_otlp_request(document)
    signals = otlp_json.signals_in(document)
    if not signals and document != {}:
        raise NotOtlpError(f"{place}: Not OTLP traces or logs: no resourceSpans or resourceLogs.")
    for signal in signals:
        yield FileRequest(signal, otlp_json.to_protobuf(document, signal), place)


def _protobuf_requests(stream: Any, signal: Signal, name: str) -> Iterator[FileRequest]:
    head = stream.peek(5)
    is_framed = head[:1] != _FIRST_FIELD and head[4:5] == _FIRST_FIELD
    offset = 0
    try:
        for body in _frames(stream) if is_framed else _pieces(stream):
            yield FileRequest(signal, body, f"{name}, from byte {offset}" if offset else name)
            offset += len(body) + 4 * is_framed
    except MalformedError as error:
        raise UsageError(f"{name}, after byte {offset}: {error}") from None


def _frames(stream: IO[bytes]) -> Iterator[bytes]:
    """Requests that each follow their length, as the Collector's file exporter writes them."""
    while length := stream.read(4):
        yield _exactly(stream, int.from_bytes(length))


def _pieces(stream: IO[bytes]) -> Iterator[bytes]:
    """One request of any size, cut between its resources so that memory stays flat."""
    piece = bytearray()
    while tag := stream.read(1):
        if tag != _FIRST_FIELD:  # Not ours to judge: the decoder says what it is.
            piece += tag + stream.read()
            break
        piece += tag
        length = 0
        for shift in range(0, 35, 7):
            piece += _exactly(stream, 1)
            length |= (piece[-1] & 0x7F) << shift
            if piece[-1] < 0x80:
                break
        piece += _exactly(stream, length)
        if len(piece) > _PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)


def _exactly(stream: IO[bytes], length: int) -> bytes:
    read = stream.read(length) if length < 2**31 else b""
    if len(read) < length:
        raise MalformedError("The file is cut off, or is not OTLP in protobuf.")
    return read
