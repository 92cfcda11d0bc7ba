import signal
import time
from datetime import timedelta

import pytest

from tests.support.model_servers import Reply
from tests.support.otlp import request, span, trace_hex
from tests.support.runs import query, relevancy_judge, started
from tests.support.scoring import verdict
from tests.support.stores import eventually, records, wire
from tracegrade.collector import decode
from tracegrade.errors import UsageError
from tracegrade.evaluation import ScoringOptions, eval_watch, list_runs
from tracegrade.evaluation.runs.records import now
from tracegrade.extractors import Selection, planning
from tracegrade.prices import Price
from tracegrade.store import Store
from tracegrade.store.price_table import set_price


@pytest.fixture
def store():
    return Store.open(create=True)


def flow(trace, name="qa", **attributes):
    own = {"step": "flow", "input": f'"question {trace}"', "output": '"answer"', **attributes}
    return span(trace, 1, name, {f"tracegrade.{key}": value for key, value in own.items()})


def child(trace, number=2):
    return span(trace, number, "search", {"tracegrade.step": "retrieve"}, parent=1)


def look(selection=None, *, settle=timedelta(0), rate=1.0, notes=None, **options):
    options.setdefault("evaluators", [])
    note = (lambda note: None) if notes is None else notes.append
    watching = ScoringOptions(**options)
    return eval_watch(selection, watching, once=True, settle=settle, rate=rate, on_note=note)


def scored():
    return sorted(int(trace_id, 16) for (trace_id,) in query("select trace_id from run_rows"))


def test_a_new_watch_begins_now_and_a_restart_misses_nothing(store):
    store.add_spans(wire(flow(1)))
    first = look()
    store.add_spans(wire(flow(2), flow(3, origin="eval_flow"), flow(4, origin="evaluator")))
    look()
    store.add_spans(wire(flow(5), child(2)))
    last = look()
    assert scored() == [2, 5]
    assert (last.run.run_id, last.run.rows_done, last.summary.rows) == (first.run.run_id, 2, 2)


def test_it_can_begin_in_the_past_and_keep_to_a_flow(store):
    store.add_spans(wire(flow(1), flow(2, "other")))
    look(Selection("qa", since="1h"))
    assert scored() == [1]
    notes = []
    look(Selection("othr"), notes=notes)
    assert "Did you mean 'other'" in notes[0]


def test_a_trace_waits_for_its_top_span_however_long_it_takes(store, monkeypatch):
    monkeypatch.setattr(planning, "PATIENCE", timedelta(0))
    look()
    store.add_spans(decode([request([child(1)])], imported=False))
    look()
    assert scored() == []
    store.add_spans(wire(flow(1)))
    look()
    assert query("select input from run_rows") == [("question 1",)]


@pytest.mark.parametrize("late", ["span", "log", "unfinished span"])
def test_a_trace_waits_until_nothing_more_of_it_arrives(store, late):
    look()
    store.add_spans(wire(flow(1), flow(2)))
    between = now()
    time.sleep(1)
    if late == "log":
        store.add_logs(records("text", trace=1))
    else:
        store.add_spans(wire(span(1, 9, parent=1, ms=10 if late == "span" else None)))
    look(settle=now() - between)
    assert scored() == [2]
    look()
    assert scored() == [1, 2]


def test_the_sample_is_seeded(store):
    store.add_spans(wire(*map(flow, range(1, 401))))
    samples = []
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        run = look(Selection(since="1h"), rate=0.25, name=name, seed=seed).run
        samples.append(set(query(f"select trace_id from run_rows where run_id = '{run.run_id}'")))
    assert 70 < len(samples[0]) < 130
    assert samples[0] == samples[1] != samples[2]


def test_other_metrics_make_another_run_that_goes_on_from_the_same_place(store):
    look()
    store.add_spans(wire(flow(1)))
    look()
    store.add_spans(wire(flow(2)))
    look(evaluators=["token_f1"])
    assert [run.rows_done for run in list_runs()] == [1, 1]
    assert query("select trace_id from scores") == [(trace_hex(2),)]


def test_the_cost_cap_outlasts_a_restart_and_a_higher_one_goes_on(store, monkeypatch):
    set_price(store, Price("test-model", 1000, 1000))
    store.add_spans(wire(*map(flow, range(1, 101))))
    with relevancy_judge(monkeypatch) as judge:
        for _ in range(2):
            run = look(Selection(since="1h"), **judge.options, max_cost=1).run
            assert run.state == "stopped" and 0 < run.judge_cost_usd <= 1
        look(**judge.options, max_cost=9)
    assert scored() == list(range(1, 101))
    assert len(judge.calls) == 100


def test_after_kill_9_none_is_skipped_and_none_is_scored_twice(store, monkeypatch):
    with relevancy_judge(monkeypatch) as judge:
        judge.script = [Reply(verdict("full"), delay=0.05)]
        command = ["eval:watch", *judge.flags, "--settle", "0s", "--interval", "50ms"]
        with started(*command, "--concurrency", 1) as process:
            eventually(list_runs)
            with pytest.raises(UsageError, match="running already"):
                look(**judge.options)
            store.add_spans(wire(*map(flow, range(1, 101))))
            eventually(scored)
            process.kill()
        assert len(scored()) < 100
        store.add_spans(wire(*map(flow, range(101, 121))))
        with started(*command) as process:
            eventually(lambda: len(scored()) >= 120)
            process.send_signal(signal.SIGTERM)
            summary = process.communicate()[0]
    assert scored() == list(range(1, 121))
    assert process.returncode == 0 and "120 rows" in summary
