"""The text of PDF, Markdown and text files, cut into passages."""

import logging
import unicodedata
from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, cast

from tracegrade.errors import UsageError
from tracegrade.evaluation.files.text import open_text

_PAGE_BREAK = "\n\n"
# Less than this on a page is a page number or a scanner's stamp.
_FEWEST_LETTERS_ON_A_PAGE = 30


@dataclass(frozen=True)
class Text:
    source: str
    #: A file that is no PDF is one page.
    pages: list[str]
    is_paged: bool = False
    #: Pages, from 1, that hold a picture and no text.
    scanned_pages: tuple[int, ...] = ()


@dataclass(frozen=True)
class Passage:
    text: str
    source: str
    #: Where it begins in a PDF, from 1.
    page: int | None = None

    @property
    def place(self) -> str:
        return f"{self.source}, page {self.page}" if self.page else self.source


def extract_text(file: str | Path) -> Text:
    path = Path(file)
    if not path.is_file():
        raise UsageError(f"{file} is {'a folder' if path.is_dir() else 'missing'}. Name a file.")
    with path.open("rb") as raw:
        start = raw.read(1024)
    if start.startswith(b"%PDF-") or path.suffix.lower() == ".pdf":
        return _pdf_text(path)
    if start.startswith(b"PK\x03\x04"):
        raise UsageError(f"{file} is not PDF, Markdown or text. Save it as one of them.")
    with open_text(path) as text:
        content = unicodedata.normalize("NFC", "\n".join(map(str.rstrip, text)).strip())
    if not content:
        raise UsageError(f"{file} is empty.")
    return Text(path.name, [content])


def _pdf_text(path: Path) -> Text:
    import pypdf

    # It reports each flaw that it has worked around.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        reader = pypdf.PdfReader(path)
        if reader.is_encrypted and not reader.decrypt(""):
            raise UsageError(f"{path} is encrypted. Save a copy without the password.")
        pages = [page.extract_text() for page in reader.pages]
        scanned = tuple(
            number
            for number, text in enumerate(pages, 1)
            if sum(map(str.isalpha, text)) < _FEWEST_LETTERS_ON_A_PAGE
            and len(reader.pages[number - 1].images)
        )
    except UsageError:
        raise
    except Exception as error:  # A damaged file raises nearly anything.
        raise UsageError(f"{path} is not a readable PDF: {error}.") from None
    pages = ["" if number in scanned else text for number, text in enumerate(pages, 1)]
    if not any(map(str.strip, pages)):
        raise UsageError(f"{path} holds no text. If it is scanned, run OCR on it first.")
    return Text(path.name, pages, is_paged=True, scanned_pages=scanned)


def chunk(text: Text, size: int) -> list[Passage]:
    """Passages of at most `size` characters, cut between paragraphs or sentences if possible."""
    from semchunk.semchunk import chunk as split

    whole = _PAGE_BREAK.join(text.pages)
    pieces, spans = cast(Any, split(whole, size, len, memoize=False, offsets=True))
    page_ends = list(accumulate(len(page) + len(_PAGE_BREAK) for page in text.pages))
    return [
        Passage(piece, text.source, bisect_right(page_ends, start) + 1 if text.is_paged else None)
        for piece, (start, _) in zip(pieces, spans, strict=True)
    ]
