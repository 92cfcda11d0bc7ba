from types import SimpleNamespace

import pytest

from tracegrade.documents import Document, context_text, text_parts


@pytest.mark.parametrize(
    ("entry", "text", "parts"),
    [
        ("a", "a", ["a"]),
        ("", "", []),
        (Document("a", id="1"), "a", ["a"]),
        ({"content": [{"text": "a"}, {"media": {"url": "u"}}, {"text": "b"}]}, "a\nb", ["a", "b"]),
        (SimpleNamespace(page_content="a"), "a", ["a"]),
        ({"lc": 1, "kwargs": {"page_content": "a"}}, "a", ["a"]),
        ({"id": "é", "score": 1}, '{"id":"é","score":1}', []),
        (0, "0", []),
    ],
)
def test_the_text_of_a_context_entry(entry, text, parts):
    assert context_text(entry) == Document.of(entry).text == text
    assert text_parts(entry) == parts
