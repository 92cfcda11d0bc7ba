import json
import socket
from datetime import timedelta
from pathlib import Path

import polars
import pytest

from benchmarks.stores import wire_tables
from tests.support import otlp
from tests.support.collector import capture_files, load_traces
from tests.support.commands import tracegrade
from tests.support.object_store import BUCKET, proxy
from tests.support.stores import everything_in, trace_numbers, traces
from tests.support.ui import started
from tracegrade.errors import UsageError
from tracegrade.store import Store, compact, delete_traces, verify

CAPTURES = ("genkit-js", "otel-openai-logs")


def use(monkeypatch, env):
    for name, value in env.items():
        monkeypatch.setenv(name, value)


def ask(store, query):
    return json.loads(tracegrade("sql", query, "--format=json", "--store", store).stdout)


def test_commands_answer_as_they_do_from_a_folder(s3_url):
    answers = []
    for store in (s3_url, "folder"):
        for name in CAPTURES:
            tracegrade("import", *capture_files(name), "--store", store)
        tracegrade("store:compact", "--store", store)
        tracegrade("store:verify", "--store", store)
        rows = tracegrade("eval:extractData", "qaFlow", "--store", store).stdout
        tracegrade("eval:run", "--flow", "qaFlow", "--store", store)
        answers.append(
            [
                json.loads(rows),
                ask(store, "select trace_id, span_count, input_tokens from traces order by all"),
                ask(store, "select event_name, count(*) n from logs group by all order by all"),
                ask(store, "select test_case_id, metric, score from scores order by all"),
                sorted(tracegrade("export", "--store", store).stdout.splitlines()),
            ]
        )
    assert all(answers[0])
    assert answers[0] == answers[1]


def test_datasets_runs_and_the_ui_live_in_the_bucket(s3_url, monkeypatch, tmp_path):
    monkeypatch.setenv("TRACEGRADE_STORE", s3_url)
    Path("app.py").write_text(
        "import tracegrade as tg\nshout = tg.flow(name='shout')(lambda q: q.upper())"
    )
    tracegrade("dataset:create", "greetings", "--target", "shout")
    tracegrade("dataset:add", "greetings", "good morning", "--reference", "GOOD MORNING")
    tracegrade("eval:flow", "shout", "--input", "greetings", "--app", "app.py")
    (score,) = ask(s3_url, "select run_id, trace_id, score from scores where metric = 'token_f1'")
    assert score["score"] == 1
    with started(tmp_path) as ui:
        assert "GOOD MORNING" in ui.get(f"/traces/{score['trace_id']}").text
        assert "greetings" in ui.get("/datasets").text
        assert "token_f1" in ui.get("/evaluate").text
        ui.get("/")
    assert not Path(".tracegrade").exists()


def test_polars_reads_the_same_spans(s3_url, object_store):
    store = load_traces(s3_url, *CAPTURES)
    for number in range(1, 110):  # past a checkpoint
        store.add_spans(traces([number]))
    delete_traces(store, trace_ids=[otlp.trace_hex(7)])
    options = object_store.env | {"AWS_ALLOW_HTTP": "true"}
    columns = ["trace_id", "span_id", "end_time", "input_tokens"]
    ours = polars.from_arrow(store.spans.scan(columns)).sort(columns)
    for _ in ("as written", "compacted"):
        theirs = polars.read_delta(f"{s3_url}/spans", storage_options=options)
        assert theirs.select(columns).sort(columns).equals(ours)
        compact(store, grace=timedelta(0))
    assert len(ours) == ask(s3_url, "select count(*) n from spans")[0]["n"] > 200


def test_deletion_leaves_no_copy_in_the_bucket(s3_url, object_store):
    store = Store.open(s3_url, create=True)
    store.add_spans(traces([1], name="diagnosis-of-ada"))
    store.add_spans(traces([2], name="weather-in-oslo"))
    compact(store)
    tracegrade("store:delete", "--trace", otlp.trace_hex(1), "--store", s3_url)
    object_store.download(s3_url, "copy")
    assert b"diagnosis-of-ada" not in everything_in("copy")
    assert trace_numbers(Store.open("copy").spans) == [2]


def test_a_query_reads_only_the_columns_and_files_that_it_needs(s3_url, object_store):
    store = Store.open(s3_url, create=True)
    (spans,) = wire_tables(40_000)
    for start in range(0, len(spans), 10_000):
        store.add_spans(spans.slice(start, 10_000))
    stored = sum(file.size for file in store.spans.snapshot().files)

    def reads(query):
        with proxy(object_store) as counting:
            tracegrade("sql", query, "--store", s3_url, env=counting.env)
        return [(path, size) for _, path, size in counting.traffic]

    # Nine tenths of each file are its attributes.
    totals = reads("select model, sum(input_tokens) from model_calls group by all")
    assert 0 < sum(size for _, size in totals) < stored / 2
    one = reads(f"select attributes from spans where trace_id = '{spans['trace_id'][0]}'")
    assert len({path for path, size in one if size > 100_000}) == 1


def test_a_commit_whose_reply_is_lost_is_stored_once(s3_url, object_store, monkeypatch):
    seen = set()

    def hang_up_once(request, status):
        is_first = request.command == "PUT" and request.path not in seen
        seen.add(request.path if is_first else None)
        return None if is_first and "_delta_log/0" in request.path else status

    with proxy(object_store, hang_up_once) as flaky:
        use(monkeypatch, flaky.env)
        store = Store.open(s3_url, create=True)
        assert [store.add_spans(traces([number])) for number in (1, 2)] == [(1, 0)] * 2
        assert (trace_numbers(store.spans), verify(store).problems) == ([1, 2], [])


@pytest.mark.parametrize("answer", [200, 501])
def test_a_server_without_conditional_writes_is_refused(s3_url, object_store, monkeypatch, answer):
    Store.open(s3_url, create=True).add_spans(traces([1]))
    with proxy(object_store, lambda _, status: answer if status == 412 else status) as careless:
        ports = "--http=127.0.0.1:0", "--grpc=127.0.0.1:0"
        for url in (s3_url, f"{s3_url}-new"):
            refused = tracegrade("serve", *ports, "--store", url, env=careless.env, expect=2)
            assert "does not honour conditional writes" in refused.stderr
        use(monkeypatch, careless.env)
        store = Store.open(s3_url)
        with pytest.raises(UsageError, match="conditional writes"):
            store.add_spans(traces([2]))
        assert trace_numbers(store.spans) == [1]
        with pytest.raises(UsageError, match="no store at"):
            Store.open(f"{s3_url}-new")


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"AWS_ACCESS_KEY_ID": "nobody"}, "access key is unknown"),
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "secret key is wrong"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "no AWS credentials"),
        ({"AWS_PROFILE": "typo"}, "profile (typo) could not be found"),
    ],
)
def test_wrong_credentials_are_one_clear_line(s3_url, env, cause):
    (line,) = tracegrade("store:info", "--store", s3_url, env=env, expect=2).stderr.splitlines()
    assert cause in line


def test_a_wrong_place_is_one_clear_line(s3_url, object_store):
    def refusal(url, **env):
        (line,) = tracegrade(
            "sql", "select 1", "--store", url, env=env, expect=2
        ).stderr.splitlines()
        return line

    object_store.client.put_object(Bucket=BUCKET, Key="photos/2027/cat.jpg", Body=b"cat")
    assert "bucket does not exist" in refusal("s3://no-such-bucket/x")
    assert "no store at" in refusal(s3_url)
    assert "not a tracegrade store" in refusal(f"s3://{BUCKET}/photos")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        assert "Could not connect" in refusal(s3_url, AWS_ENDPOINT_URL=endpoint)
