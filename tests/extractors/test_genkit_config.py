import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.collector import TRACES, load_traces
from tracegrade.errors import UsageError
from tracegrade.extractors import Selection, extract_rows, genkit_extractors

GENKIT = TRACES / "genkit-js"
ENTRY = "{ actionRef: '/flow/qa', extractors: { context: { outputOf: 'kept' } } }"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return load_traces(tmp_path_factory.mktemp("genkit"), "genkit-js")


def read(text, folder=Path()):
    (folder / "genkit-tools.conf.js").write_bytes(text.encode())
    return genkit_extractors(folder)


@pytest.mark.parametrize("flow", ["qaFlow", "refineFlow"])
def test_declarative_extractors_agree_with_genkits_library(store, flow):
    golden = json.loads((GENKIT / "golden" / "fulltrace.custom.json").read_text())
    theirs = {row["traceId"]: row for row in golden if row["flow"] == flow}
    extraction = extract_rows(store, Selection(flow), genkit_extractors(GENKIT / "inputs"))
    ours = [row for row in extraction.rows() if row.trace_id in theirs and row.error is None]
    assert len(ours) > 1
    for row in ours:
        expected = theirs[row.trace_id]
        assert (row.input, row.output) == (expected["input"], expected["output"])
        # Where a step gives nothing, Genkit makes up one empty entry.
        assert row.context == [entry for entry in expected["context"] if entry != ""]


def test_a_javascript_function_shows_the_python_form_until_it_is_overridden(store):
    entries = genkit_extractors(GENKIT / "inputs")
    with pytest.raises(UsageError, match=r"(?s)line 5.*def context\(trace\).*python:"):
        list(extract_rows(store, Selection("toolFlow"), entries))
    python = {"actionRef": "/flow/toolFlow", "extractors": {"context": lambda trace: trace.name}}
    (row,) = extract_rows(store, Selection("toolFlow"), [*entries, python]).rows()
    assert row.context == ["toolFlow"]


@pytest.mark.parametrize(
    "text",
    [
        f"module.exports = {{ evaluators: [{ENTRY}] }};",
        f"\ufeff// evaluators: [x]\r\nexport default {{\r\n evaluators: [\r\n{ENTRY},\r\n],\r\n}}",
        f"const evaluators = [{ENTRY}]\nmodule.exports = {{ evaluators }}",
        f"module.exports = {{ builder: {{ cmd: 'npm run build' }}, 'evaluators': [{ENTRY}] }}",
        'const step = "k\\u0065pt";\n'
        "exports.evaluators = [{ flowName: `qa`, /* why */ extractors: { context: step } }];",
    ],
)
def test_files_as_people_write_them(text):
    (entry,) = read(text)
    assert (entry.flow, entry.extractors.context.output_of) == ("qa", "kept")


@pytest.mark.parametrize(
    "function",
    [
        "input: (t) => { return t.x.replace(/[,}']/, '}'); }",
        "input: function (t) { return [1, 2]; }",
        "async input(t) { return `${t}`; }",
        "input: imported",
        "input",
    ],
)
def test_a_function_does_not_hide_what_follows_it(function):
    text = f"{{actionRef: 'qa', extractors: {{{function}, output: 'o'}}}}"
    (entry,) = read(f"module.exports = {{evaluators: [{text}]}}")
    assert callable(entry.extractors.input.python) and entry.extractors.output.output_of == "o"


@pytest.mark.parametrize("value", ["flows.map(entry)", "[...shared]", f"[{ENTRY}", f"[{ENTRY}}}"])
def test_what_cannot_be_read_is_refused_with_its_line(value):
    with pytest.raises(UsageError, match="line 2"):
        read(f"module.exports = {{\n evaluators: {value}")


def test_the_nearest_file_above_is_used_and_none_is_fine():
    Path("src").mkdir()
    assert genkit_extractors(Path("src")) == []
    read(f"module.exports = {{ evaluators: [{ENTRY}] }};")
    assert len(genkit_extractors(Path("src"))) == 1


@given(st.integers(0, 100), st.integers(0, 5), st.text("{}[](),:'\"`/\\*.=>a \n", max_size=4))
def test_any_damage_is_read_or_refused_in_plain_words(tmp_path_factory, at, length, damage):
    text = f"module.exports = {{ evaluators: [{ENTRY}] }};"
    try:
        entries = read(text[:at] + damage + text[at + length :], tmp_path_factory.mktemp("conf"))
    except UsageError as refusal:
        assert "genkit-tools.conf.js" in str(refusal)
    else:
        assert len(entries) <= 1
