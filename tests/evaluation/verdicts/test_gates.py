from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.commands import tracegrade
from tests.support.runs import graded, rows_file, run_of
from tracegrade.errors import UsageError
from tracegrade.evaluation import Config, assert_eval
from tracegrade.metrics import available_metrics, metric, registry
from tracegrade.rows import Row


def regression(base, new, **options):
    run_of(base, "main", **options)
    return run_of(new, "main", baseline="main", fail_on_regression=True, **options)


def failed(evaluation):
    return [gate.name for gate in evaluation.gates if gate.outcome == "failed"]


@pytest.mark.parametrize(
    "rows, limit, passes",
    [
        ("p" * 9 + "f", "exact_match=0.9", True),
        ("p" * 9 + "f", "genkitEval/exact_match = 91%", False),
        ("p" * 8 + "xx", "exact_match=0.9", False),
        ("p" * 8 + "xx", "exact_match.pass_rate=0.9", False),
        ("p" * 8 + "ss", "exact_match=1", True),
        ("ss", "exact_match=0", False),
    ],
)
def test_fail_under(rows, limit, passes):
    assert run_of(rows, fail_under=[limit]).passed == passes


def test_a_metrics_errors_and_missing_outputs_count_against_it():
    for bad in (Row("bad", "q", "a", None, "(unclosed"), Row("silent", "q", None, None, "right")):
        result = run_of([*graded("ppp"), bad], evaluators=["regex"], fail_under={"regex": 0.9})
        assert result.summary.metrics["regex"].mean.value == 1
        assert not result.passed
        assert result.gates[0].message.startswith("0.750")


def test_a_limit_says_when_its_rows_are_too_few_to_be_sure():
    few, many = (run_of("p" * n, fail_under=["exact_match=0.9"]).gates[0] for n in (5, 50))
    assert "Too few rows" in few.message and "Too few rows" not in many.message


def test_a_metric_where_lower_is_better_is_gated_from_above():
    config = Config.model_validate({"metrics": [{"latency": {"threshold": 150}}]})
    rows = [replace(row, usage={"durationMs": 100.0 * n}) for n, row in enumerate(graded("ppp"))]
    assert run_of(rows, config=config, fail_over=["latency=100"]).passed
    assert not run_of(rows, config=config, fail_over=["latency=99"]).passed
    assert not run_of(rows + graded("x", first=9), config=config, fail_over=["latency=100"]).passed
    assert run_of(rows, config=config, fail_under=["latency.pass_rate=0.6"]).passed
    with pytest.raises(UsageError, match="--fail-over latency"):
        run_of(rows, config=config, fail_under=["latency=100"])


@pytest.mark.parametrize(
    "options, message",
    [
        ({"fail_under": ["exact_mach=1"]}, "'exact_match'"),
        ({"fail_under": ["exact_match=0,9"]}, "not a limit"),
        ({"fail_under": ["exact_match=nan"]}, "not a limit"),
        ({"fail_under": ["exact_match.pass_rate=90"]}, "from 0 to 1"),
        ({"fail_on_regression": True}, "--baseline"),
        ({"baseline": "main"}, "store"),
    ],
)
def test_a_bad_gate_is_refused_before_any_scoring(options, message):
    with pytest.raises(UsageError, match=message):
        run_of("p", **options)
    assert not Path(".tracegrade").exists()


def test_a_version_that_crashes_on_its_hard_rows_does_not_pass_on_the_easy_ones():
    result = regression("p" * 40 + "f" * 10, "p" * 40 + "x" * 10)
    assert result.summary.metrics["exact_match"].mean.value == 1
    assert failed(result) == ["errors have not grown"]


def test_a_metric_that_always_errs_does_not_hide_new_crashes():
    def with_bad_pattern(letters):
        return [replace(row, reference="(") for row in graded(letters)]

    base, new = with_bad_pattern("f" * 30), with_bad_pattern("f" * 20 + "x" * 10)
    result = regression(base, new, evaluators=["exact_match", "regex"])
    assert "errors have not grown" in failed(result)


def test_rows_that_lose_what_a_metric_needs_count_as_errors():
    assert failed(regression("p" * 40 + "f" * 10, "p" * 40 + "s" * 10)) == ["errors have not grown"]


def test_errors_in_the_baseline_do_not_hide_a_regression():
    assert failed(regression("x" * 15 + "p" * 30, "p" * 30 + "f" * 15)) == [
        "exact_match has not regressed"
    ]


def test_the_same_errors_in_both_runs_are_no_regression():
    assert regression("pfxs" * 10, "pfxs" * 10).passed


def test_too_few_rows_are_said_to_be_too_few():
    (gate,) = regression("ppppp", "fffff").gates
    assert gate.outcome == "inconclusive"
    assert "Too few rows" in gate.message and "6 or more" in gate.message
    assert not regression("pppppp", "ffffff").passed


def test_cases_that_the_new_run_lacks_are_not_passed_over_in_silence():
    gates = regression("p" * 30, "p" * 20).gates
    assert [gate.outcome for gate in gates] == ["passed", "inconclusive"]
    assert "lacks 10 cases" in gates[1].message


def test_a_stricter_threshold_is_no_regression():
    rows = [replace(row, output="right on") for row in graded("p" * 30)]
    lax, strict = (
        Config.model_validate({"metrics": [{"token_f1": {"threshold": bar}}]}) for bar in (0.5, 0.9)
    )
    run_of(rows, "main", config=lax)
    assert run_of(rows, config=strict, baseline="main", fail_on_regression=True).passed


def test_runs_with_nothing_to_compare_do_not_pass():
    run_of("p" * 10, "main", evaluators=["token_f1"])
    assert not run_of("p" * 10, baseline="main", fail_on_regression=True).passed
    assert not regression("ppp", "xxx").passed


def test_reports_are_written_when_a_gate_fails_and_keep_text_as_text():
    hostile = "| ![x](http://example.com/x.png) <img> @team \x1b[31m\n# Title"
    rows = [
        *graded("pp"),
        Row("odd", hostile, hostile, None, "right"),
        Row("e", "q", "a", None, "(<&\x00"),
    ]
    flags = [
        "-e",
        "regex",
        "--fail-under",
        "regex=0.9",
        "--junit",
        "ci/r.xml",
        "--markdown",
        "r.md",
    ]
    done = tracegrade("eval:run", rows_file(rows), *flags, "--name", "a<b\x01", expect=1)
    assert "\x1b" not in done.stdout

    suite = ElementTree.parse("ci/r.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert suite.find("testcase[@name='regex >= 0.9']/failure").get("message").startswith("0.500")
    report = Path("r.md").read_text()
    assert report.startswith("## Evaluation: failed")
    line = next(line for line in report.splitlines() if line.startswith("| odd"))
    assert line.replace("\\|", "").count("|") == 5
    for live in ("![", " <img", "@team", "http://", "\x1b"):
        assert live not in line


def test_gates_as_assertions():
    options = {"evaluators": ["exact_match"], "name": "main"}
    assert assert_eval(graded("ppp"), fail_under={"exact_match": 1}, **options).summary.rows == 3
    with pytest.raises(AssertionError, match=r"exact_match >= 1. 0.667(.|\n)*case-2.*wrong"):
        assert_eval(graded("ppf"), fail_under={"exact_match": 1}, **options)
    with pytest.warns(UserWarning, match="Too few rows"):
        assert_eval(graded("ppf"), baseline="main", fail_on_regression=True, **options)
    with pytest.raises(UsageError, match="cannot fail"):
        assert_eval(graded("f"), **options)


def test_a_baseline_that_broke_off_does_not_pass_the_rows_that_it_never_reached():
    def broken_off():
        yield from graded("p" * 10)
        raise KeyboardInterrupt

    run_of("p" * 40, "main")
    with pytest.raises(KeyboardInterrupt):
        run_of(broken_off(), "main")
    result = run_of("p" * 10 + "f" * 30, baseline="main", fail_on_regression=True)
    assert failed(result) == ["the baseline finished"]


def test_a_metric_that_the_new_run_lacks_is_not_passed_over_in_silence():
    run_of("p" * 10, "main", evaluators=["exact_match", "token_f1"])
    gates = run_of("p" * 10, baseline="main", fail_on_regression=True).gates
    assert [gate.outcome for gate in gates if "token_f1" in gate.name] == ["inconclusive"]


def test_a_limit_that_could_never_fail_is_refused():
    options = {"evaluators": ["maliciousness"], "judge": "openai/unused"}
    with pytest.raises(UsageError, match="For a percentage, write 5%"):
        run_of("p", fail_over=["maliciousness=5"], **options)


def test_a_near_miss_is_not_shown_as_the_limit_itself():
    (gate,) = run_of("ppf", fail_under=["exact_match=0.667"]).gates
    assert gate.outcome == "failed" and "Before rounding it is 0.666666667." in gate.message


def test_crashes_are_not_counted_as_a_score_that_passes(monkeypatch):
    monkeypatch.setattr(registry, "_registered", available_metrics())
    metric(name="typos", higher_is_better=False)(lambda output: output.count("teh"))
    options = {"evaluators": ["typos"], "fail_over": ["typos=2"]}
    assert run_of("p", **options).passed
    assert not run_of("p" + "x" * 9, **options).passed


def test_a_version_that_answers_only_its_easy_rows_is_not_said_to_pass():
    rows = [Row(str(n), "q", "" if n else "Dogs bark.", ["Dogs bark."]) for n in range(10)]
    limits = ["context_overlap=0.9", "context_overlap.pass_rate=0.9"]
    gates = run_of(rows, evaluators=["context_overlap"], fail_under=limits).gates
    assert [gate.outcome for gate in gates] == ["inconclusive", "failed"]
