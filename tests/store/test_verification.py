import shutil
from dataclasses import replace

import pyarrow.parquet as pq
import pytest

from tests.support.stores import data_files, trace_numbers, traces
from tracegrade.store import verify


@pytest.fixture(autouse=True)
def _two_files(store):
    store.add_spans(traces([1, 2]))
    store.add_spans(traces([3]))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    chunk = pq.read_metadata(path).row_group(0).column(0)
    content[chunk.data_page_offset + chunk.total_compressed_size - 1] ^= 1
    path.write_bytes(content)


def test_a_sound_store_has_no_problems(store):
    result = verify(store)
    assert (result.files, result.rows, result.problems) == (2, 3, [])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "the log says"),
        (flip_a_bit, "corrupt"),
    ],
)
def test_a_damaged_file_is_named_and_dropped_only_on_request(store, damage, cause):
    path = data_files("store")[0]
    damage(path)
    for drop in (False, True):
        (problem,) = verify(store, drop_unreadable=drop).problems
        assert path.name in problem and cause in problem
    assert (verify(store).problems, trace_numbers(store.spans)) == ([], [3])
    assert store.add_spans(traces([1, 2, 3])) == (2, 1)


def test_a_doubled_span_is_found(store):
    store.table(replace(store.spans.spec, key=())).append(traces([2, 4, 4]))
    problems = verify("store").problems
    assert len(problems) == 1 and "2 rows repeat the trace_id, span_id" in problems[0]


def test_a_lost_log_is_found():
    shutil.rmtree("store/spans/_delta_log")
    (problem,) = verify("store").problems
    assert "spans/_delta_log is damaged" in problem
