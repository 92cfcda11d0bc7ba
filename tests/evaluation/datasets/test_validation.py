import json
from pathlib import Path

import pytest
from pydantic import BaseModel

import tracegrade as tg
from tests.support.commands import tracegrade
from tracegrade.errors import UsageError
from tracegrade.evaluation import add_examples, create_dataset, eval_flow, validate_dataset


class Item(BaseModel):
    name: str
    price: float


class Total(BaseModel):
    amount: float


@tg.flow
def checkout(items: list[Item], coupon: str = "") -> Total:
    return Total(amount=sum(item.price for item in items))


ROWS = [
    {"input": {"items": [{"name": "a", "price": 1}]}, "reference": {"amount": 1}},
    {"input": {"items": [{"name": "a", "price": "free"}, {"price": 1}], "cupon": "x"}},
    {"input": {"items": []}, "reference": {"amount": []}},
]


def places(faults):
    return [(fault.place, fault.field, fault.path) for fault in faults]


def test_every_error_is_reported_with_its_row_and_path():
    create_dataset("carts", ROWS, target="checkout")
    assert places(validate_dataset("carts")) == [
        ("row 2", "input", "items.0.price"),
        ("row 2", "input", "items.1.name"),
        ("row 2", "input", "cupon"),
        ("row 3", "reference", "amount"),
    ]
    assert len(validate_dataset("carts", references=False)) == 3


def test_validation_is_optional_and_an_unfit_row_says_why_it_failed():
    create_dataset("carts", ROWS, target="checkout")
    with pytest.raises(UsageError, match=r"row 2: input\.items\.1\.name: Field required"):
        eval_flow(None, "carts", validate=True)
    errors = [result.row.error for result in eval_flow(None, "carts").worst if result.row.error]
    assert len(errors) == 1 and "items.1.name: Field required" in errors[0]


def test_stored_schemas_serve_when_the_flow_is_in_another_language():
    schema = {"type": "object", "required": ["q"], "properties": {"n": {"type": "integer"}}}
    rows = [{"input": {"n": "1"}, "reference": 1}, {"input": {"q": 1}, "reference": "a"}]
    create_dataset(
        "qa", rows, target="inNode", input_schema=schema, reference_schema={"type": "string"}
    )
    assert places(validate_dataset("qa")) == [
        ("row 1", "input", "(root)"),
        ("row 1", "input", "n"),
        ("row 1", "reference", "(root)"),
    ]


def test_a_bad_schema_is_refused_and_none_is_fetched():
    with pytest.raises(UsageError, match="not a JSON Schema"):
        create_dataset("qa", input_schema={"type": "text"})
    Path("other.json").write_text("{}")
    create_dataset("qa", ["a"], input_schema={"$ref": Path("other.json").resolve().as_uri()})
    with pytest.raises(UsageError, match="outside it"):
        validate_dataset("qa")


def test_with_nothing_to_check_against_nothing_is_called_valid():
    create_dataset("qa", ["a"])
    with pytest.raises(UsageError, match="no types to validate against"):
        validate_dataset("qa")


def test_a_model_dataset_takes_strings_and_requests_only():
    request = {
        "messages": [
            {"role": "user", "content": [{"text": "Hi"}]},
            {"role": "model", "content": [{"text": "Hello"}]},
            {"role": "user", "content": [{"text": "Weather?"}]},
        ],
        "config": {"temperature": 0},
        "tools": [{"name": "weather", "description": "", "inputSchema": {"type": "object"}}],
        "docs": [{"content": [{"text": "It rains."}]}],
    }
    create_dataset("prompts", ["plain", request], type="model")
    assert validate_dataset("prompts") == []
    with pytest.raises(UsageError, match=r"(?s)row 1: input: .*row 2: input\.messages\.0\.role"):
        add_examples("prompts", [42, {"messages": [{"role": "dog", "content": "x"}]}])


def test_the_command_exits_with_1_and_names_the_line_of_a_file():
    Path("app.py").write_text(
        "import tracegrade as tg\nprint('hi')\n@tg.flow\ndef twice(n: int) -> int: ..."
    )
    Path("cases.csv").write_text("input,reference\n1,2\n\nmany,4\n")
    command = ("dataset:validate", "cases.csv", "--flow", "twice", "--app", "app.py")
    (error,) = json.loads(tracegrade(*command, "--format", "json", expect=1).stdout)["errors"]
    assert (error["place"], error["field"], error["path"]) == ("line 4", "input", "(root)")
    Path("cases.csv").write_text("input,reference\n1,2\n")
    assert "Every example is valid" in tracegrade(*command).stderr
