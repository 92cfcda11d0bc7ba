import json
import shutil
from pathlib import Path

import pytest

import tracegrade as tg
from tests.support.collector import TRACES, load_traces
from tests.support.commands import tracegrade
from tests.support.stores import everything_in
from tracegrade.errors import UsageError
from tracegrade.evaluation import (
    RunOptions,
    add_examples,
    add_traces,
    batch_run,
    create_dataset,
    edit_example,
    eval_flow,
    export_dataset,
    import_dataset,
    import_genkit_datasets,
    list_datasets,
    load_dataset,
    run_flow,
)
from tracegrade.extractors import Selection
from tracegrade.store import delete_traces

DOT_GENKIT = TRACES / "genkit-js/golden/dot-genkit"


@tg.flow
def shout(text: str) -> str:
    return text.upper()


@pytest.mark.parametrize("file", ["out.json", "out.jsonl", "out.csv"])
def test_an_export_imports_as_the_same_examples(file):
    rows = [
        {"input": '=HYPERLINK("x")', "reference": "007", "topic": "a;b"},
        {"input": {"q": "é\n,", "n": [1]}, "reference": ["-1", None], "traceIds": ["ab" * 16]},
    ]
    create_dataset("qa", rows)
    export_dataset("qa", file)
    import_dataset("copy", file)
    assert load_dataset("copy").examples == load_dataset("qa").examples
    assert not import_dataset("qa", file).is_new_version
    assert not file.endswith(".csv") or "'=HYPERLINK" in Path(file).read_text("utf-8")


def test_a_trip_through_a_spreadsheet_changes_only_what_was_edited():
    create_dataset("qa", [{"input": " a ", "reference": 42}, {"input": '{"a": 1}', "reference": 1}])
    export_dataset("qa", "qa.csv")
    Path("qa.csv").write_text(Path("qa.csv").read_text().replace('",1\n', '",2\n'))
    examples = import_dataset("qa", "qa.csv").dataset.examples
    assert [(e.input, e.reference) for e in examples] == [(" a ", 42), ('{"a": 1}', "2")]


def test_a_genkit_folder_gives_its_datasets_with_ids_targets_and_schemas():
    (saved,) = import_genkit_datasets(DOT_GENKIT)
    dataset = load_dataset("failCases")
    assert dataset == saved.dataset
    assert (dataset.settings.target, dataset.settings.input_schema) == (
        "failFlow",
        {"type": "string"},
    )
    original = json.loads((DOT_GENKIT / "datasets/failCases.json").read_text())
    assert [example.to_dict() for example in dataset.examples] == original


def test_a_failed_import_changes_nothing():
    create_dataset("qa", ["kept"], type="model")
    Path("broken.jsonl").write_text('{"input": "fine"}\n{"input": \n')
    Path("unfit.json").write_text('["fine", {"messages": []}]')
    shutil.copytree(DOT_GENKIT, ".genkit")
    index = Path(".genkit/datasets/index.json")
    index.write_text(json.dumps(json.loads(index.read_text()) | {"lost": {"size": 1}}))
    for attempt, cause in [
        (lambda: import_dataset("qa", "broken.jsonl"), "line 2"),
        (lambda: import_dataset("new", "broken.jsonl"), "line 2"),
        (lambda: import_dataset("qa", "unfit.json"), "row 2: input.messages"),
        (lambda: import_genkit_datasets("."), "lost.json does not exist"),
    ]:
        with pytest.raises(UsageError, match=cause):
            attempt()
    assert [(d.dataset_id, d.version, d.size) for d in list_datasets()] == [("qa", 1, 1)]


def test_selected_traces_become_linked_examples():
    load_traces(".tracegrade", "genkit-js")
    create_dataset("qa")
    create_dataset("prompts", type="model")
    selection = Selection("qaFlow", "secondRun")
    first, *others = add_traces("qa", selection, output_as_reference=True).dataset.examples
    assert (first.input, len(others)) == ("Who is man's best friend?", 5)
    assert (first.reference, len(first.trace_ids)) == ("The dog is man's best friend.", 1)
    assert not add_traces("qa", selection).is_new_version
    request = add_traces("prompts", selection).dataset.examples[0].input
    assert request["messages"][-1]["role"] == "user"
    assert "best friend?" in request["messages"][-1]["content"]


def test_deleting_a_trace_erases_its_example_from_every_version_and_rerun():
    private = run_flow("shout", "my private question")
    create_dataset("qa", [{"testCaseId": private.trace_id, "input": "older text"}])
    add_examples("qa", ["typed"])
    add_traces("qa", Selection(trace_ids=[private.trace_id]))
    edit_example("qa", private.trace_id, reference="edited since")
    eval_flow("shout", "qa")
    batch_run("shout", "qa")

    delete_traces(trace_ids=[private.trace_id])

    for version in ("qa@3", "qa"):
        assert [example.input for example in load_dataset(version).examples] == ["typed"]
    assert list_datasets()[0].size == 1
    stored = everything_in(".tracegrade").decode(errors="replace").lower()
    assert "typed" in stored and "private question" not in stored


def test_a_trace_that_only_repeats_an_example_does_not_take_it_along():
    create_dataset("qa", ["typed"])
    batch_run("shout", "qa", RunOptions(label="rerun"))
    assert not add_traces("qa", Selection(label="rerun")).is_new_version
    delete_traces(label="rerun")
    assert load_dataset("qa").size == 1


def test_the_commands_from_creation_to_deletion():
    Path("my cases.csv").write_text("Input;Reference\nWho?;007\n")
    assert "no store" in tracegrade("dataset:list", expect=2).stderr.lower()
    tracegrade("dataset:import", "my cases.csv", "--target", "shout")
    tracegrade("dataset:import", DOT_GENKIT)
    tracegrade("dataset:create", "qa", "--input", "my cases.csv")
    assert "already" in tracegrade("dataset:create", "qa", expect=2).stderr
    added = tracegrade("dataset:add", "qa", '{"q": 1}', "--reference", "[Dd]og", "--id", "x")
    assert added.stderr == "qa: added 1. Version 2 has 2 examples.\n"
    assert "dataset:import" in tracegrade("dataset:add", "qa", "my cases.csv", expect=2).stderr
    assert "[Dd]og" in tracegrade("dataset:show", "qa").stdout
    tracegrade("dataset:delete", "qa", "--id", "x")
    assert "removed 1" in tracegrade("dataset:show", "qa", "--versions").stdout
    exported = json.loads(tracegrade("dataset:export", "qa@2").stdout)
    assert exported[1] == {"testCaseId": "x", "input": {"q": 1}, "reference": "[Dd]og"}
    tracegrade("dataset:delete", "qa")
    listed = json.loads(tracegrade("dataset:list", "--format", "json").stdout)
    assert [(d["datasetId"], d["size"], d["target"]) for d in listed] == [
        ("failCases", 3, "failFlow"),
        ("my-cases", 1, "shout"),
    ]
