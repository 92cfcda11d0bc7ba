import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.commands import REPOSITORY
from tracegrade.errors import UsageError
from tracegrade.evaluation.files import json_values, read_examples, read_rows, rows

GENKIT = REPOSITORY / "tests/traces/genkit-js"
CLEAN = [{"input": "a, ] // é", "output": 0}, {"input": {"q": [1]}, "output": ""}]
LINES = [json.dumps(record, ensure_ascii=False) for record in CLEAN]


def saved(content, name="rows.json"):
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def rows_of(content, name="rows.json"):
    return [row for batch in read_rows(saved(content, name)) for row in batch]


@pytest.mark.parametrize("name", ["rows.json", "rows.jsonl", "ROWS.JSON", "rows"])
@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + json.dumps(CLEAN),
        json.dumps(CLEAN, indent=2).replace("\n", "\r\n"),
        "\n".join(LINES),
        "\ufeff\r\n" + "\r\n  \r\n".join(LINES) + "\r\n\r\n",
        "\r".join(LINES),
        f"[{LINES[0]},\n{LINES[1][:-1]},}}, // last\n]",
        f"// my rows\n{LINES[0]},\n{LINES[1]},\n",
        "\n".join(json.dumps(record, indent=2) for record in CLEAN),
        json.dumps({"key": {}, "results": CLEAN}, indent=1),
        json.dumps(CLEAN).replace("input", "Input"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(content, name):
    assert rows_of(content, name) == rows_of(CLEAN)
    assert [(row.input, row.output) for row in rows_of(content, name)] == [
        ("a, ] // é", 0),
        ({"q": [1]}, ""),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f'{LINES[0]}\n\n{{"input": "cut\n{LINES[1]}', r"line 3, column \d+: not valid JSON"),
        (f'{{"input": \n{LINES[0]}\n{LINES[1]}', "line 1"),
        ('\n[\n\n{"input": 1},\n{"input" 2}]', "line 5, column 10"),
        ('[\n{"input": "open,\n"output": 1}]', "line 2: .*not closed"),
        (r'[{"input": 1, "reference": "\d+"}]', "write a backslash as"),
        ("[{“input”: 1}]", "straight double quotes"),
        (f"{LINES[0]}\n".encode() + b'{"input": "caf\xe9"}', "line 2 is not UTF-8"),
        (LINES[0].encode("utf-16"), "not UTF-8"),
        ("```json\n[]\n```", "code fence"),
        ("[" * 5000, "recursion limit"),
        ("", "holds no rows"),
        ("[]", "holds no rows"),
        (["a"], "row 1: a row must be an object"),
        ([{"question": "q", "answer": "a"}], "It has question, answer"),
        ([{"input": "q", "answer": "a"}], "no `output` to score. Other fields: answer"),
        ([{"input": 1, "Input": 2, "output": 1}], "has both"),
        ([CLEAN[0], {**CLEAN[1], "tools": "x"}], "row 2: `tools` must be a list"),
        ([{**CLEAN[1], "testCaseId": {}}], "testCaseId must be"),
    ],
)
def test_a_fault_is_named_with_its_place(content, message):
    with pytest.raises(UsageError, match=message):
        rows_of(content)


def test_one_id_twice_is_refused_unless_the_traces_differ():
    first, second = ({**CLEAN[0], "testCaseId": 7, "traceIds": [trace]} for trace in "ab")
    assert [row.test_case_id for row in rows_of([first, second])] == ["7", "7"]
    assert len(read_examples(saved([first, second]))) == 1
    with pytest.raises(UsageError, match="row 2 and row 3 both have the testCaseId '7'"):
        rows_of([first, second, second])
    with pytest.raises(UsageError, match="row 1 and row 3"):
        rows_of([first, CLEAN[1], {**first, "traceIds": []}])
    with pytest.raises(UsageError, match="row 1 and row 2"):
        read_examples(saved([first, {**second, "input": "another question"}]))


def test_made_up_ids_follow_the_input():
    def ids(*inputs):
        return [row.test_case_id for row in rows_of([{"input": i, "output": 1} for i in inputs])]

    a, b = ids("é", {"x": 1, "y": 2})
    assert ids({"y": 2, "x": 1}, "e\u0301 ", "é") == [b, a, f"{a}-2"]
    assert len(set(ids("1", 1, [1], None, "null"))) == 5
    assert read_examples(saved(["é"]))[0].test_case_id == a


def test_context_is_known_only_when_the_file_has_it():
    contexts = [{}, {"context": []}, {"context": "one"}, {"context": [], "contextKnown": False}]
    read = rows_of([{**CLEAN[0], **context} for context in contexts])
    assert [row.context for row in read] == [None, [], ["one"], None]


@pytest.mark.parametrize("odd", ["1.5", "NaN", str(2**70), "[1,]"])
def test_a_large_array_is_streamed_and_gives_the_same_rows(monkeypatch, odd):
    content = json.dumps([{"input": n, "output": "x" * 100} for n in range(2000)])
    content = f'{content[:-1]}, {{"input": "odd", "output": {odd}}}]'
    whole = repr(rows_of(content))
    monkeypatch.setattr(json_values, "STREAM_ABOVE_BYTES", 0)
    assert repr(rows_of(content)) == whole


def test_only_a_large_file_gives_rows_before_its_end_is_checked(monkeypatch):
    file = saved("\n".join([*LINES, "{oops"]))
    with pytest.raises(UsageError, match="line 3"):
        read_rows(file, batch_rows=1)
    monkeypatch.setattr(rows, "STREAM_ABOVE_BYTES", 0)
    batches = read_rows(file, batch_rows=1)
    assert next(batches)[0].output == 0
    with pytest.raises(UsageError, match="line 3"):
        list(batches)


def test_genkits_own_files_are_read():
    scoring = rows_of((GENKIT / "inputs/scoring.json").read_bytes())
    assert (len(scoring), scoring[-1].error, scoring[-3].output) == (18, "flow failed", 0)
    assert read_examples(GENKIT / "inputs/qa.json")[1].reference == "^No"
    assert read_examples(GENKIT / "inputs/refine.json")[1].input == {"text": "sit", "rounds": 1}
    exported = read_examples(GENKIT / "golden/evalFlow.default.failFlow.json")
    assert [(e.input, e.extra) for e in exported] == [("ok", {}), ("boom", {}), ("recover", {})]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([{"input": 1}, {"inptu": 2}], "row 2: has no `input`. It has inptu"),
        ([{"inptu": 1}, {"input": 2}], "row 1: has no `input`, though row 2 has"),
        ([{"question": "q", "reference": "a"}], "row 1: has no `input`"),
    ],
)
def test_rows_are_never_mistaken_for_bare_inputs(content, message):
    with pytest.raises(UsageError, match=message):
        read_examples(saved(content))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.text('",]}/\\ \n\u2028'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(VALUES, min_size=1, max_size=4))
def test_any_inputs_survive_every_layout(inputs):
    lines = [json.dumps({"input": value}, ensure_ascii=False) for value in inputs]
    for content in ("\n".join(lines), f"[{','.join(lines)}]", "[\n" + ",\n".join(lines) + ",\n]"):
        assert [example.input for example in read_examples(saved(content))] == inputs


@given(st.text('[]{}",:\n\\ 1/input', max_size=30))
def test_any_text_is_read_or_refused_with_a_message(content):
    try:
        assert read_examples(saved(content))
    except UsageError as error:
        assert "rows.json" in str(error)
