import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracegrade import evaluation
from tracegrade.errors import UsageError
from tracegrade.evaluation import (
    add_examples,
    create_dataset,
    delete_dataset,
    delete_examples,
    edit_example,
    import_dataset,
    list_datasets,
    list_versions,
    load_dataset,
)
from tracegrade.store import compact, connect


def pairs(name, **where):
    return [(example.input, example.reference) for example in load_dataset(name, **where).examples]


def test_each_change_makes_a_version_and_earlier_ones_stay():
    create_dataset("qa", [{"testCaseId": "a", "input": "A"}, {"testCaseId": "b", "input": "B"}])
    add_examples("qa", [{"input": "C", "reference": 0}])
    edit_example("qa", "a", reference={"n": 2**70})
    delete_examples("qa", ["b"])
    compact()

    assert pairs("qa@1") == [("A", None), ("B", None)]
    assert pairs("qa@2") == [("A", None), ("B", None), ("C", 0)]
    assert pairs("qa") == [("A", {"n": 2**70}), ("C", 0)]
    assert [(v.version, v.size, v.change) for v in list_versions("qa")] == [
        (1, 2, "created, added 2"),
        (2, 3, "added 1"),
        (3, 3, "changed 1"),
        (4, 2, "removed 1"),
    ]
    in_sql = connect().sql("select test_case_id from dataset_examples order by position")
    assert [row[0] for row in in_sql.fetchall()] == [
        example.test_case_id for example in load_dataset("qa").examples
    ]
    with pytest.raises(UsageError, match=r"no version 9\. It has versions 1 to 4"):
        load_dataset("qa@9")
    with pytest.raises(UsageError, match="Did you mean 'qa'"):
        load_dataset("qaa")


def test_adding_the_same_again_makes_no_version_and_keeps_references():
    create_dataset("qa", [{"testCaseId": "a", "input": "A", "reference": "r"}, {"input": "B"}])
    saved = add_examples("qa", ["B", "A"])
    assert (saved.is_new_version, saved.dataset.version) == (False, 1)
    assert add_examples("qa", [{"input": "A", "reference": "s"}]).changed == ["a"]
    assert pairs("qa") == [("A", "s"), ("B", None)]


def test_an_input_added_again_does_not_overwrite_its_edited_self():
    (case_id,) = create_dataset("qa", ["A"]).added
    edit_example("qa", case_id, input="edited")
    add_examples("qa", ["A", "A"])
    assert pairs("qa") == [("edited", None), ("A", None), ("A", None)]


def test_replacing_keeps_only_what_is_given():
    import_dataset("qa", [{"input": "A", "reference": 1}, {"input": "B"}])
    saved = import_dataset("qa", ["A", "C"], replace=True)
    assert saved.dataset.change == "added 1, changed 1, removed 1"
    assert pairs("qa") == [("A", None), ("C", None)]


def test_a_new_dataset_never_reuses_a_deleted_ones_versions():
    create_dataset("qa", ["secret"])
    create_dataset("other")
    delete_dataset("qa")
    assert [dataset.dataset_id for dataset in list_datasets()] == ["other"]
    with pytest.raises(UsageError, match="Unknown dataset"):
        delete_dataset("qa")
    assert create_dataset("qa", ["new"]).dataset.version > 1
    with pytest.raises(UsageError, match="no version 1"):
        load_dataset("qa@1")


@pytest.mark.parametrize("name", ["", "a b", "../x", "cases.json", "a@1", "-", "x" * 101])
def test_a_name_cannot_pass_for_a_file_or_a_version(name):
    with pytest.raises(UsageError, match="cannot name a dataset"):
        create_dataset(name)


def test_a_stale_edit_of_one_example_is_refused_but_not_of_another():
    create_dataset("qa", [{"testCaseId": key, "input": key} for key in "ab"])
    edit_example("qa", "a", reference="first", seen_version=1)
    edit_example("qa", "b", reference="fine", seen_version=1)
    with pytest.raises(UsageError, match="changed the example a in version 2"):
        edit_example("qa", "a", reference="second", seen_version=1)
    with pytest.raises(UsageError, match="changed the example a"):
        delete_examples("qa", ["a"], seen_version=1)
    assert pairs("qa") == [("a", "first"), ("b", "fine")]


def test_editors_in_several_processes_lose_nothing():
    create_dataset("qa")
    script = """
import sys
from tracegrade.evaluation import add_examples
print(flush=True), input()
for n in range(12):
    add_examples("qa", [f"{sys.argv[1]}{n}"])
"""
    editors = [
        subprocess.Popen([sys.executable, "-c", script, name], stdin=-1, stdout=-1)
        for name in "abc"
    ]
    for editor in editors:
        editor.stdout.readline()
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda editor: editor.communicate(b"\n"), editors))
    assert [editor.returncode for editor in editors] == [0, 0, 0]
    assert sorted(pairs("qa")) == sorted((f"{e}{n}", None) for e in "abc" for n in range(12))
    assert [(v.version, v.size) for v in list_versions("qa")] == [(n + 1, n) for n in range(37)]


def test_of_several_who_create_one_name_only_one_succeeds():
    create_dataset("first")

    def create(number):
        try:
            return create_dataset("qa", [number]).dataset.examples[0].input
        except UsageError:
            return None

    with ThreadPoolExecutor(6) as threads:
        (winner,) = filter(None, threads.map(create, range(1, 7)))
    assert pairs("qa") == [(winner, None)]


@settings(max_examples=12)
@given(edits=st.lists(st.tuples(st.sampled_from("abc"), st.none() | st.integers(0, 2)), max_size=8))
def test_every_version_equals_a_plain_dict_given_the_same_edits(tmp_path_factory, edits):
    store = tmp_path_factory.mktemp("store")
    evaluation.create_dataset("qa", store=store)
    model, expected = {}, {1: []}
    for key, value in edits:
        if value is not None:
            saved = add_examples("qa", [{"testCaseId": key, "input": value}], store=store)
            model[key] = value
        elif model.pop(key, None) is not None:
            saved = delete_examples("qa", [key], store=store)
        else:
            continue
        expected[saved.dataset.version] = [(value, None) for value in model.values()]
    assert {version: pairs(f"qa@{version}", store=store) for version in expected} == expected
