import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracegrade.spreadsheet import as_cell, from_cell, write_csv


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "\n=1", "＝1"])
def test_a_formula_stays_text(text):
    assert as_cell(text) == f"'{text}"


def test_other_values_are_left_as_they_are():
    values = [None, -3, "-3.5", True, "007", "it's", ["é"], float("nan"), 2**70]
    cells = ["", "-3", "-3.5", "true", "007", "it's", '["é"]', "NaN", str(2**70)]
    assert list(map(as_cell, values)) == cells


@given(st.lists(st.text("'=-+@ \t\r\n\",1é"), min_size=1))
def test_any_text_reads_back_the_same(texts):
    file = io.StringIO(newline="")
    write_csv(file, texts, [texts])
    file.seek(0)
    assert [list(map(from_cell, row)) for row in csv.reader(file)] == [texts, texts]
