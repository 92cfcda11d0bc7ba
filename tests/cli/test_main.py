import subprocess
import sys

import pytest

from tests.support.commands import tracegrade
from tracegrade.cli.main import main


@pytest.mark.parametrize("name", sorted(main.commands))
def test_every_help_has_an_example_of_its_command(name):
    assert f"tracegrade {name}" in main.commands[name].help.partition("Example")[2]


def test_a_mistyped_command_names_the_nearest():
    assert "Did you mean 'eval:extractData'" in tracegrade("eval:extractdata", expect=2).stderr


def test_an_argument_that_is_no_text_is_refused():
    assert "not UTF-8" in tracegrade("eval:run", "--label", "caf\udce9", expect=2).stderr


def test_genkits_trailing_command_is_refused_with_the_way_here():
    refusal = tracegrade("eval:run", "rows.json", "--", "npm", "start", expect=2).stderr
    assert "--app" in refusal and "--url" in refusal


def test_listing_the_commands_loads_no_heavy_library():
    script = "import sys, tracegrade.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"pyarrow", "duckdb", "numpy", "pydantic", "rich", "opentelemetry"}
