from hypothesis import given
from hypothesis import strategies as st

from tracegrade import jsontext
from tracegrade.store.sql import Answer
from tracegrade.web import rendering
from tracegrade.web.charts import SIDE, Chart
from tracegrade.web.diffs import word_diff
from tracegrade.web.pages.console import quick_chart

amounts = st.none() | st.integers(-(10**12), 10**12) | st.floats(1e-9, 1e15)


@given(st.lists(amounts, min_size=1, max_size=8))
def test_every_mark_lies_within_the_axis(values):
    chart = Chart("", "columns", [""] * len(values), {"a": values})
    assert all(0 <= chart.y(value or 0) <= SIDE for value in values)


def test_an_unknown_value_breaks_a_line_and_is_not_drawn_as_zero():
    chart = Chart("", "lines", list("abcd"), {"a": [4, 0, None, 2]})
    assert [path for _, path in chart.paths()] == ["M125.0 0.0 L375.0 1000.0 h0", "M875.0 500.0 h0"]


def test_a_quick_chart_splits_a_time_by_text_and_never_drops_a_row():
    def chart(*rows):
        return quick_chart(
            Answer(["day", "model", "n"], ["DATE", "VARCHAR", "BIGINT"], rows, False, [])
        )

    assert chart(["02", "a", 1], ["01", "b", 2]).series == {"a": [None, 1], "b": [2, None]}
    assert chart(["01", "a", 1], ["01", "a", 2]) is None


@given(st.text(), st.text())
def test_a_diff_holds_both_texts_whole(before, after):
    old, new = word_diff(before, after)
    assert ["".join(text for text, _ in side) for side in (old, new)] == [before, after]
    assert [text for text, differs in old if not differs] == [t for t, d in new if not d]


@given(st.sampled_from(["42", "true", '"q"', "[x", " ", "a\r\nb", 0, False, {"a": 1}]) | st.text())
def test_saving_a_field_unchanged_keeps_its_value(value):
    typed = rendering.editable(value)
    assert typed.strip()
    assert jsontext.dumps(jsontext.typed_value(typed, "")) == jsontext.dumps(value)


def test_a_document_with_an_absurd_score_still_shows_its_text():
    assert rendering.document({"content": "rye", "score": 10**400}).text == "rye"


def test_a_rare_failure_reads_as_neither_none_nor_all():
    assert [rendering.percent(share) for share in (0.00001, 0.99999, 1)] == [
        "0.001%",
        "99.9%",
        "100%",
    ]
