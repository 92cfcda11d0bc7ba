import time

import pytest

import tracegrade as tg
from tests.support.otlp_receiver import Inbox
from tracegrade import capture as capture_module
from tracegrade.capture import capture
from tracegrade.export.backlog import Batching


def test_everything_is_captured_whatever_the_app_sets_up(receiver, run_app):
    script = """
        from opentelemetry import logs, trace
        from opentelemetry.sdk.trace import TracerProvider
        from tracegrade.capture import capture

        def sink(signal, body):
            sought = ("own-span", "a long input", "qa-service", "Hello")
            print(signal, *(words for words in sought if words.encode() in body))

        with capture(sink):
            provider = TracerProvider()
            trace.set_tracer_provider(provider)
            tg.init(service="qa-service", capture_content=False)
            with provider.get_tracer("theirs").start_as_current_span("own-span"):
                tg.run("step", len, "a long input")
                logs.get_logger("theirs").emit(event_name="gen_ai.choice", body="Hello")
    """
    done = run_app(
        script,
        OTEL_TRACES_SAMPLER="always_off",
        OTEL_SDK_DISABLED="true",
        OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT="5",
    )
    assert set(done.stdout.splitlines()) == {
        "traces own-span a long input qa-service",
        "logs qa-service Hello",
    }
    assert (done.stderr, receiver.requests) == ("", [])


def test_a_slow_sink_slows_the_app_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(capture_module, "_BATCHING", Batching(max_bytes=2000))
    inbox = Inbox()
    with capture(lambda *request: time.sleep(0.005) or inbox(*request)):
        for number in range(100):
            tg.run("step", int, number)
    assert [span.input for span in inbox.spans] == list(range(100))


def test_the_sinks_error_is_raised_by_the_flush():
    def full_disk(signal, body):
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"), capture(full_disk):
        tg.run("step", int)
