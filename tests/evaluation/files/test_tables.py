import datetime
import zipfile
from pathlib import Path

import openpyxl
import pytest

from tracegrade.errors import UsageError
from tracegrade.evaluation.files import read_examples, read_records, read_rows, workbooks

CLEAN = 'testCaseId,input,reference\na,"Who, é?",007\nb,"two\nlines; ""x""",=1\n'
RECORDS = [
    {"testCaseId": "a", "input": "Who, é?", "reference": "007"},
    {"testCaseId": "b", "input": 'two\nlines; "x"', "reference": "=1"},
]


def saved(text):
    Path("cases.csv").write_bytes(text.encode())
    return "cases.csv"


def records(file):
    return [record for _, record in read_records(file)]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("cases.xlsx")
    return book


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("é", "e\u0301"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "My cases, 2027;;\n;;\nTest Case ID;Input ;REFERENCE\na;Who, é?;007\n;;\n\n"
        'b;"two\nlines; ""x""";\'=1\n;;\n',
        'input\treference\ttest_case_id\t\nWho, é?\t007\ta\t\n"two\nlines; ""x"""\t=1\tb\t\n',
        'sep=,\nInput\n,testCaseId, input, reference\n0,a, "Who, é?", 007 \n'
        ',testCaseId, input, reference\n1,b, "two\nlines; ""x""", =1',
    ],
)
def test_a_spreadsheets_csv_reads_as_the_clean_one(text):
    assert records(saved(text)) == RECORDS


def test_objects_come_from_json_cells_and_from_dotted_columns():
    file = saved('input.breed,input.question,reference\nPuli,Why?,"{""a"": 1}"\nPug,,[Dd]og\n')
    assert [(example.input, example.reference) for example in read_examples(file)] == [
        ({"breed": "Puli", "question": "Why?"}, {"a": 1}),
        ({"breed": "Pug"}, "[Dd]og"),
    ]


def test_an_empty_answer_is_a_value_but_a_failed_row_has_none():
    (rows,) = read_rows(saved("input,output,error,reference\na,,,\nb,,boom,x\n"))
    assert [(row.output, row.error, row.reference) for row in rows] == [
        ("", None, None),
        (None, "boom", "x"),
    ]


def test_a_cell_may_be_very_long():
    assert read_examples(saved("input\n" + "x" * 10**6))[0].input == "x" * 10**6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("question,answer\nq,a\n", "no header that names an `input` column. Found: 'question'"),
        ("input,reference\nok,1\nWho, me?,2\n", "line 3: more cells than the header"),
        ('input,reference\n"a\nb",1\n"open,2\nnext,3\n', "line 4: a quoted cell is not closed"),
        ("input,Input\na,b\n", "line 1: two columns fill 'Input'"),
        ("input,reference\n,r\n", "line 2: has no `input`"),
        ("testCaseId,input\n1,a\n\n1,b\n", "line 2 and line 4 both"),
        ("input,reference\n", "holds no rows"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(text, message):
    with pytest.raises(UsageError, match=message):
        read_examples(saved(text))


def test_workbook_cells_read_as_they_are_shown():
    values = [7, 42.0, 0.1 + 0.2, True, datetime.date(2027, 1, 31), "007", "a_x000D_\nb"]
    book = workbook(
        Notes=[["Read me"]], Cases=[["Title"], [], [None, "Input"], *([None, v] for v in values)]
    )
    book["Cases"]["B4"].number_format = "000"
    book.save("cases.xlsx")
    inputs = [example.input for example in read_examples("cases.xlsx")]
    assert inputs == ["007", "42", "0.3", "true", "2027-01-31", "007", "a\nb"]


def test_a_formula_gives_its_saved_result_or_is_refused():
    workbook(Cases=[["input"], ["plain"], ["=1+1"]])
    with pytest.raises(UsageError, match="cell A3: a formula with no saved result"):
        records("cases.xlsx")
    with zipfile.ZipFile("cases.xlsx") as source, zipfile.ZipFile("saved.xlsx", "w") as target:
        for name in source.namelist():
            part = source.read(name).replace(b"<v></v>", b"<v/>").replace(b"<v />", b"<v/>")
            target.writestr(name, part.replace(b"<v/>", b"<v>2</v>"))
    assert records("saved.xlsx") == [{"input": "plain"}, {"input": "2"}]


def test_an_ambiguous_or_broken_workbook_is_refused_with_the_cause(monkeypatch):
    workbook(Old=[["input"], ["a"]], New=[["input"], ["b"]])
    with pytest.raises(UsageError, match="'Old' and 'New' each hold rows"):
        records("cases.xlsx")
    workbook(Cases=[["input"], ["#N/A"]])
    with pytest.raises(UsageError, match="cell A2: holds the error #N/A"):
        records("cases.xlsx")
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(UsageError, match="unpacks to more than"):
        records("cases.xlsx")
    Path("cases.xlsx").write_text(CLEAN, encoding="utf-8")
    with pytest.raises(UsageError, match="not a readable xlsx workbook"):
        records("cases.xlsx")


def test_a_context_that_pandas_wrote_keeps_its_passages(tmp_path):
    file = tmp_path / "frame.csv"
    file.write_text(""",input,output,context\n0,q,a,"['x', 'y\\n']"\n1,r,b,[1] See 'x'\n""")
    assert [row.context for row in next(read_rows(file))] == [["x", "y\n"], ["[1] See 'x'"]]
