from benchmarks.stores import wire_tables
from tests.support.calls import ask, call, send
from tracegrade.prices import Price
from tracegrade.store import Store, connect
from tracegrade.store.price_table import set_price
from tracegrade.store.sql import run_confined


def test_a_connection_and_the_console_follow_the_bucket(s3_url):
    store = Store.open(s3_url, create=True)
    connection = connect(s3_url)
    query = "SELECT count(*), sum(cost_usd) FROM traces"
    assert ask(connection, query) == [(0, None)]
    send(store, call(1, 1, 1_000_000, 0, model="acme"))
    set_price(s3_url, Price("acme", 2, 2))
    assert ask(connection, query) == [(1, 2)]
    assert run_confined(s3_url, query).rows == [[1, 2]]


def test_threads_that_share_a_file_read_the_right_bytes(s3_url):
    (spans,) = wire_tables(60_000)
    for location in (s3_url, "folder"):
        Store.open(location, create=True).add_spans(spans)
    query = "SELECT sum(hash(attributes, span_id)), sum(input_tokens) FROM spans"
    expected, remote = ask(connect("folder"), query), connect(s3_url, threads=8)
    assert [ask(remote, query) for _ in range(10)] == [expected] * 10
