"""`init` changes the whole process, so each test runs a script."""

import pytest

from tests.support.otlp_receiver import wait_until

ONE_FLOW = """
    tg.init(service="qa")
    print(tg.flow(lambda text: text.upper(), name="shout")("hi"))
"""


def test_without_init_a_flow_just_runs(receiver, run_app):
    done = run_app("""
        with tg.label("x"), tg.step("block") as step:
            step.output = list(tg.flow(lambda: tg.run("g", lambda: (n for n in "ab")))())
        print(sorted({"pydantic", "opentelemetry.sdk.trace", "requests"} & set(sys.modules)))
        print(step.output, tg.flush(), tg.export_stats().sent)
    """)
    assert (done.stdout, done.stderr, receiver.requests) == ("[]\n['a', 'b'] True 0\n", "", [])


def test_the_standard_variables_apply(receiver, run_app):
    done = run_app(
        ONE_FLOW + "    tg.init()\n    tg.run('again', int)\n",
        OTEL_EXPORTER_OTLP_HEADERS="Authorization=Bearer%20abc",
        OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
        OTEL_RESOURCE_ATTRIBUTES="tracegrade.label=canary",
        PYTHONWARNINGS="error",
    )
    assert (done.stdout, done.stderr) == ("HI\n", "")
    path, headers, *_ = receiver.requests[0]
    assert (path, headers["Authorization"]) == ("/v1/traces", "Bearer abc")
    assert headers["Content-Encoding"] == "gzip"
    assert [span.name for span in receiver.inbox.spans] == ["shout", "again"]
    resource = receiver.inbox.one("shout").resource
    assert (resource["service.name"], resource["tracegrade.label"]) == ("qa", "canary")


@pytest.mark.parametrize(
    "setting",
    ["OTEL_SDK_DISABLED=true", "OTEL_TRACES_SAMPLER=always_off", "OTEL_TRACES_EXPORTER=none"],
)
def test_it_can_be_switched_off(receiver, run_app, setting):
    assert run_app(ONE_FLOW, **dict([setting.split("=")])).stdout == "HI\n"
    assert not receiver.requests


def test_the_apps_provider_is_joined_and_keeps_working(receiver, run_app):
    done = run_app("""
        from opentelemetry import logs, trace
        from opentelemetry.sdk.trace import TracerProvider, export

        provider = TracerProvider()
        printer = export.ConsoleSpanExporter(formatter=lambda span: span.name + " ")
        provider.add_span_processor(export.SimpleSpanProcessor(printer))
        trace.set_tracer_provider(provider)
        tracer = trace.get_tracer("theirs")
        tg.init(service="qa")
        with tracer.start_as_current_span("request", attributes={f"k{n}": n for n in range(1000)}):
            tg.run("step", int)
            logs.get_logger("theirs").emit(event_name="gen_ai.choice", body="Hello")
            logs.get_logger("theirs").emit(body="not about a model")
        assert trace.get_tracer_provider() is provider
    """)
    assert (done.stdout, done.stderr) == ("step request ", "")
    request = receiver.inbox.one("request")
    assert receiver.inbox.one("step").parent == request.id
    assert (len(request.attributes), request.resource["service.name"]) == (1000, "qa")
    assert [(r.body.string_value, r.span_id.hex()) for r in receiver.inbox.logs] == [
        ("Hello", request.id)
    ]


@pytest.mark.parametrize(
    ("argument", "env"),
    [("capture_content=False", {}), ("", {"TRACEGRADE_CAPTURE_CONTENT": "false"})],
)
def test_content_capture_can_be_switched_off(receiver, run_app, argument, env):
    script = f"""
        from opentelemetry import logs
        tg.init({argument})
        tg.model(lambda request: tg.GenerateResponse("private", usage=tg.Usage(3, 4)), name="m")

        @tg.flow
        def qa(query):
            logs.get_logger("theirs").emit(event_name="gen_ai.choice", body=query)
            docs = tg.retrieve(str.split, query)
            yield from tg.generate_stream("m", query, system=query, docs=docs)
            raise ValueError(query)

        try:
            with tg.use_context({{"user": "private"}}):
                list(qa("private"))
        except ValueError:
            pass
    """
    run_app(script, **env)
    assert len(receiver.inbox.spans) == 3 and not receiver.inbox.logs
    assert all("private" not in str(span.raw) and span.warning for span in receiver.inbox.spans)
    assert receiver.inbox.one("chat m").attributes["gen_ai.usage.output_tokens"] == 4
    assert receiver.inbox.one("qa").error == "ValueError"


def test_a_burst_from_many_threads_loses_nothing(receiver, run_app):
    run_app("""
        from concurrent.futures import ThreadPoolExecutor
        tg.init()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: [tg.run("step", int) for _ in range(2500)], range(8)))
    """)
    assert len({span.id for span in receiver.inbox.spans}) == len(receiver.inbox.spans) == 20_000


def test_in_an_outage_memory_is_bounded_and_drops_are_counted(silent_receiver, start_app):
    app = start_app("""
        tg.init(buffer_mib=1)
        for _ in range(300):
            tg.run("step", len, "x" * 10_000)
        print(tg.flush(0.1), tg.export_stats().pending, tg.export_stats().dropped)
        input()
    """)
    flushed, pending, dropped = app.stdout.readline().split()
    assert flushed == "False" and 95 < int(pending) < 105 and int(pending) + int(dropped) == 300
    silent_receiver.listen()
    wait_until(lambda: len(silent_receiver.inbox.spans) == int(pending))
    log = app.communicate("\n")[1]
    assert "the buffer is full" in log and f"Dropped spans in all: {dropped}." in log
    assert len(log.splitlines()) <= 4


def test_with_no_collector_the_app_ends_and_says_what_was_lost(run_app):
    done = run_app(ONE_FLOW)
    assert done.stdout == "HI\n" and "Traceback" not in done.stderr
    assert done.stderr.count("Exiting with undelivered spans: 1.") == 1
