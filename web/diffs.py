"""Which words of two texts differ."""

import re

from rapidfuzz.distance import Indel

#: A piece of a text, and whether the other text lacks it.
Piece = tuple[str, bool]

LONGEST = 20_000
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
# A word takes the space before it along, so that a changed phrase is marked as one piece.
_WORDS = re.compile(rf" ?(?:[^\W{_UNSPACED}]+|.)", re.DOTALL)


def word_diff(before: str, after: str) -> tuple[list[Piece], list[Piece]]:
    """Each text in pieces. Only the first `LONGEST` characters are compared."""
    old, new = (_WORDS.findall(text[:LONGEST]) for text in (before, after))
    removed, added = [], []
    for edit in Indel.opcodes(old, new):
        if edit.tag != "insert":
            removed.append(("".join(old[edit.src_start : edit.src_end]), edit.tag != "equal"))
        if edit.tag != "delete":
            added.append(("".join(new[edit.dest_start : edit.dest_end]), edit.tag != "equal"))
    return removed, added
