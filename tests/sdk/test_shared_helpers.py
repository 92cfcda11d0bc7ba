import json
import pickle
import sys
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracegrade import jsontext
from tracegrade.apps import load_app, load_object
from tracegrade.configfile import Section, read_yaml, validate
from tracegrade.errors import UnknownNameError, UsageError
from tracegrade.moments import parse_duration, parse_moment
from tracegrade.rows import Row

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.floats(-1e300, 1e300),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(values)
def test_json_agrees_with_the_standard_library(value):
    assert json.loads(jsontext.dumps(value)) == value == jsontext.loads(json.dumps(value))


def test_json_mends_only_half_surrogates_and_writes_nan_validly():
    assert jsontext.loads(r'"\ud83d \ud83d\udc36 \\ud83d"') == "\ufffd 🐶 \\ud83d"
    assert jsontext.dumps(["\ud83d", float("nan"), 10**30]) == f'["\ufffd","NaN",{10**30}]'


@given(values, values, st.none() | st.lists(values, max_size=2))
def test_a_row_survives_its_file_form(output, reference, context):
    row = Row("case", "q", output, context, reference, extra={"source": "forum"})
    assert Row.from_dict(jsontext.loads(jsontext.dumps(row.to_dict()))) == row


def test_an_unknown_name_keeps_its_hint_across_processes():
    error = pickle.loads(pickle.dumps(UnknownNameError("flow", "qaflow", ["qaFlow", "other"])))
    assert str(error) == "Unknown flow 'qaflow'. Did you mean 'qaFlow'?"


def test_times_are_utc_unless_they_name_a_zone():
    assert parse_moment("2027-01-31") == datetime(2027, 1, 31, tzinfo=UTC)
    assert parse_moment("2027-01-31T09:00+01:00") == datetime(2027, 1, 31, 8, tzinfo=UTC)
    assert parse_duration("1h30m") == timedelta(minutes=90)
    assert parse_moment("2h") <= datetime.now(UTC) - timedelta(hours=2) < parse_moment("1h")


@pytest.mark.parametrize("text", ["01/02/2027", "yesterday", "3 months", "9999999999w", ""])
def test_an_unclear_time_is_refused(text):
    with pytest.raises(UsageError):
        parse_moment(text)


class Limits(Section):
    timeout: int


class Settings(Section):
    limits: list[Limits] | None = None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("limits: [{timeuot: 1}]", "'timeuot' in f.yaml under limits.0. Did you mean 'timeout'"),
        ("limits: [{timeout: soon}]", "f.yaml: limits.0.timeout: Input should be a valid integer"),
        ("limits: []\nlimits: []", "line 2, column 1: the key 'limits' appears twice"),
        ("limits:\n\t- 1", "line 2, column 1"),
        ("- limits", "`key: value` settings"),
    ],
)
def test_a_faulty_configuration_names_the_place(tmp_path, text, message):
    (tmp_path / "f.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        validate(Settings, read_yaml(tmp_path / "f.yaml"), "f.yaml")


def test_an_app_in_a_package_loads_with_its_relative_imports(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    package = tmp_path / "corner_shop"
    package.mkdir()
    (package / "__init__.py").write_text("PRICE = 3")
    (package / "till.py").write_text("from . import PRICE\ndef total(n): return n * PRICE")
    (package / "broken.py").write_text("\nraise KeyError('API_KEY')")

    assert load_object("corner_shop/till.py:total")(2) == 6
    with pytest.raises(UsageError, match="Did you mean 'total'"):
        load_object("corner_shop.till:totl")
    with pytest.raises(UsageError, match=r"KeyError: 'API_KEY' \(broken.py, line 2\)"):
        load_app("corner_shop/broken.py")
