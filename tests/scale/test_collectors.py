"""Several collectors on one bucket, with nothing but the bucket between them."""

import http.client
import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.support import otlp
from tests.support.collector import post, serving
from tests.support.commands import tracegrade
from tests.support.stores import eventually, trace_numbers
from tracegrade.store import Store, compaction, verify

RETRYABLE = {429, 502, 503, 504}


def test_a_trace_split_between_collectors_is_one_row(s3_url):
    flow = {"tracegrade.step": "flow", "tracegrade.input": '"q"', "tracegrade.output": '"a"'}
    retrieval = {
        "tracegrade.step": "retrieve",
        "gen_ai.retrieval.documents": '[{"content": "fact"}]',
    }
    child = otlp.request([otlp.span(1, 2, "search", retrieval, parent=1)])
    with serving(s3_url) as one, serving(s3_url) as other:
        root = otlp.request([otlp.span(1, 1, "qa", flow)])
        sent = [(one, child), (other, root), (other, child)]
        assert [post(collector.url, body).status for collector, body in sent] == [200] * 3
    (row,) = json.loads(tracegrade("eval:extractData", "qa", "--store", s3_url).stdout)
    assert (row["input"], row["output"], row["context"]) == ("q", "a", ["fact"])


def test_every_acknowledged_span_is_there_once_after_a_kill_and_an_outage(s3_url, object_store):
    acknowledged, statuses, stopping = [], Counter(), threading.Event()

    def send(seed):
        """Each sender goes through the same traces, in requests of its own size."""
        chance, first = random.Random(seed), 1
        while not stopping.is_set():
            numbers = range(first, first + 20 + seed)
            body = otlp.request([otlp.span(number, 1, at_ms=number) for number in numbers])
            try:
                status = post(chance.choice(collectors).url, body).status
            except (OSError, http.client.HTTPException):
                status = "no answer"
            statuses[status] += 1
            if status == 200:
                acknowledged.append(numbers)
                first = max(first + 15, max(done.stop for done in acknowledged) - 10)
            else:
                time.sleep(0.05)

    def let_more_through():
        target = len(acknowledged) + 120
        eventually(lambda: len(acknowledged) >= target, seconds=90)

    with ExitStack() as stack:
        collectors = [stack.enter_context(serving(s3_url)) for _ in range(3)]
        pool = stack.enter_context(ThreadPoolExecutor(6))
        stack.callback(stopping.set)
        senders = [pool.submit(send, seed) for seed in range(6)]
        let_more_through()
        collectors[0].process.kill()
        let_more_through()
        assert set(statuses) == {200, "no answer"}
        object_store.kill()
        try:
            eventually(lambda: RETRYABLE & set(statuses))
        finally:
            object_store.start()
        let_more_through()
        stopping.set()
        for sender in senders:
            sender.result()
        store = Store.open(s3_url)
        eventually(lambda: len(store.spans.files()) < 2 * compaction.FAN_IN)
        assert all(
            post(alive.url, otlp.request([otlp.span(1, 1)])).status == 200
            for alive in collectors[1:]
        )

    assert set(statuses) <= {200, "no answer", *RETRYABLE}
    stored = trace_numbers(store.spans)
    assert len(stored) == len(set(stored))
    assert set(stored) >= set().union(*acknowledged)
    assert verify(store).problems == []
