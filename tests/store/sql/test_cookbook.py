"""The cookbook's queries, and what docs/sql.md shows."""

import re
import shlex

import pytest

from tests.support.calls import ask, call, send, step
from tests.support.collector import CAPTURES, load_traces
from tests.support.commands import tracegrade
from tests.support.docs import examples, text_of
from tracegrade import evaluation
from tracegrade.extractors import Selection
from tracegrade.store import connect
from tracegrade.store.sql import Limits, recipes, views
from tracegrade.store.sql.console_process import answer
from tracegrade.store.sql.cookbook import find_recipe

PAGE = text_of("sql.md")


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    store = load_traces(tmp_path_factory.mktemp("graded") / "store", *CAPTURES)
    rows = Selection(flow="qaFlow")
    evaluation.eval_run(rows, store=store, config=evaluation.Config())
    return store


@pytest.mark.parametrize("recipe", recipes(), ids=lambda recipe: recipe.name)
def test_each_recipe_finds_something_in_the_console(graded, recipe):
    assert answer(graded, recipe.sql, Limits()).rows


def test_recipes_give_the_right_numbers(store, db):
    def retrieval(trace, documents):
        return step(trace, 3, "retrieve", also={"gen_ai.retrieval.documents": documents}, parent=1)

    for trace, release, error in [(1, "1.0", None), (2, "1.1", None), (3, "1.1", "down")]:
        send(
            store,
            step(trace, 1, "flow", also={"session.id": release}, error=error),
            call(trace, 2, 1_000_000, 0, parent=1),
            retrieval(trace, "[]" if trace == 2 else '[{"content": "[]"}]'),
            resource={"service.name": "qa", "service.version": release},
        )

    def result(name):
        return ask(db, find_recipe(name).sql)

    assert result("errors-by-release") == [("qa", "1.0", 1, 0), ("qa", "1.1", 2, 50)]
    assert result("costliest-sessions") == [("1.1", 0.3, 2, False), ("1.0", 0.15, 1, False)]
    assert [row[1:] for row in result("cost-by-day")] == [("gpt-4o-mini", 3, 0.45, False)]
    assert [int(row[0], 16) for row in result("empty-retrievals")] == [2]


def test_the_page_lists_the_recipes_and_real_columns(db):
    listed = re.findall(r"^\| `(.+?)` \| (.+) \|$", PAGE.partition("## Cookbook")[2], re.MULTILINE)
    assert listed == [(recipe.name, recipe.title) for recipe in recipes()]
    described = re.findall(r"^\| `(\w+)` \| [^|]+ \| ([^|]+) \|$", PAGE, re.MULTILINE)
    assert len(described) == 8
    real = views(db)
    for view, columns in described:
        assert set(columns.split(", ")) <= set(real[view])


def test_the_pages_examples_run(graded, monkeypatch):
    monkeypatch.setenv("TRACEGRADE_STORE", graded.location)
    for line in "".join(examples("sql.md", "sh")).splitlines():
        tracegrade(*shlex.split(line, comments=True)[1:])
    for query in "".join(examples("sql.md", "sql")).splitlines():
        assert ask(connect(), query)
    (code,) = examples("sql.md", "python")
    exec(code, {})
