import signal
import time

import pytest

# Only the way out can deliver a span in time.
NEVER_BY_ITSELF = {"OTEL_BSP_SCHEDULE_DELAY": "600000"}


def names(receiver):
    return sorted(span.name for span in receiver.inbox.spans)


def terminated(app):
    assert app.stdout.readline() == "ready\n", app.stderr.read()
    app.terminate()
    return app.wait()


def test_sigterm_still_ends_the_process_after_the_collector_is_back(silent_receiver, start_app):
    script = (
        'tg.init(exit_timeout=60)\ntg.run("a", int)\nprint("ready")\nwhile True: time.sleep(0.05)'
    )
    app = start_app(script, **NEVER_BY_ITSELF)
    app.stdout.readline()
    app.terminate()
    assert "will retry" in app.stderr.readline()
    silent_receiver.listen()
    assert (app.wait(), names(silent_receiver)) == (-signal.SIGTERM, ["a"])


@pytest.mark.parametrize("is_set_first", [True, False])
@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("sys.exit(3)", 3),
        ("os._exit(4)", 4),
        ("signal.signal(number, previous); signal.raise_signal(number)", -signal.SIGTERM),
    ],
)
def test_the_apps_own_handler_keeps_working(receiver, start_app, is_set_first, ending, code):
    steps = ["previous = signal.signal(signal.SIGTERM, handle)", "tg.init()"]
    script = f"""
        import signal

        def handle(number, frame):
            tg.run("goodbye", int)
            {ending}

        {"; ".join(steps if is_set_first else steps[::-1])}
        assert previous is signal.SIG_DFL and signal.getsignal(signal.SIGTERM) is handle
        tg.run("work", int)
        print("ready")
        while True:
            time.sleep(0.05)
    """
    assert terminated(start_app(script, **NEVER_BY_ITSELF)) == code
    assert names(receiver) == ["goodbye", "work"]


def test_sigterm_in_the_midst_of_recording(receiver, start_app):
    app = start_app("""
        tg.init()
        print("ready" if tg.run("step", int) == 0 else "")
        with open("done", "wb", buffering=0) as done:
            while True:
                tg.run("step", int)
                done.write(b".")
    """)
    assert terminated(app) == -signal.SIGTERM
    with open("done", "ab+") as done:
        assert len(receiver.inbox.spans) > done.tell()
    assert app.stderr.read() == ""


def test_a_span_from_a_later_exit_handler_is_delivered(receiver, run_app):
    run_app('import atexit\natexit.register(lambda: tg.run("last", int))\ntg.init()')
    assert names(receiver) == ["last"]


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_workers_deliver_their_spans_and_not_their_parents(receiver, run_app, method):
    script = f"""
        import multiprocessing
        tg.init()

        @tg.flow
        def work(number):
            pass

        if __name__ == "__main__":
            tg.run("parent", int)
            processes = multiprocessing.get_context("{method}")
            child = processes.Process(target=work, args=(0,))
            child.start()
            child.join()
            # Leaving this block ends the workers with SIGTERM.
            with processes.Pool(1) as pool:
                pool.map(work, range(1, 5))
    """
    run_app(script, **NEVER_BY_ITSELF)
    assert names(receiver) == ["parent", *["work"] * 5]
    assert len({span.id for span in receiver.inbox.spans}) == 6


def test_bare_forks(receiver, run_app):
    script = """
        import signal
        tg.init()
        tg.run("before", int)
        tg.flush()
        if os.fork() == 0:
            tg.run("child", int)
            os._exit(0)
        os.wait()
        for _ in range(10):
            if (child := os.fork()) == 0:
                for _ in range(400):
                    time.sleep(0.05)
                os._exit(0)
            os.kill(child, signal.SIGTERM)
            assert os.wait()[1] == signal.SIGTERM
        tg.run("after", int)
    """
    run_app(script, **NEVER_BY_ITSELF)
    assert names(receiver) == ["after", "before", "child"]


def test_a_slow_first_answer_is_waited_for(receiver, run_app):
    receiver.refuse = lambda request: time.sleep(2.5)
    assert run_app('tg.init()\ntg.run("a", int)').stderr == ""
    assert names(receiver) == ["a"]
