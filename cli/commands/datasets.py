"""Keep datasets of examples."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tracegrade.cli.console import print_table, printable, say
from tracegrade.cli.options import app_option, evals_config_option, selection_options, store_option
from tracegrade.cli.scoring import format_option, output_options, print_json
from tracegrade.errors import UsageError

if TYPE_CHECKING:
    from tracegrade.evaluation import DatasetVersion, Saved

_EXAMPLES_SHOWN = 200

_type_option = click.option(
    "--type",
    type=click.Choice(["flow", "model"], case_sensitive=False),
    help="What takes the inputs. [default: flow]",
)
_target_option = click.option(
    "--target", metavar="FLOW_OR_MODEL", help="What eval:flow runs and dataset:validate checks."
)
_schema_file = click.Path(exists=True, dir_okay=False)


@click.command("dataset:create")
@click.argument("name")
@click.option("--input", "file", metavar="FILE", help="Its first examples.")
@_type_option
@_target_option
@click.option("--input-schema", type=_schema_file, help="A JSON Schema for dataset:validate.")
@click.option("--reference-schema", type=_schema_file, help="The same for references.")
@store_option
def create(
    name: str, file: str | None, type: Any, target: str | None, store: str | None, **schemas: Any
) -> None:
    """Create a dataset.

    \b
    Example:
      tracegrade dataset:create questions --target qaFlow --input questions.csv
    """
    from tracegrade.evaluation import create_dataset
    from tracegrade.evaluation.files import read_examples, read_object

    examples = read_examples(file) if file else []
    schemas = {key: path and read_object(path) for key, path in schemas.items()}
    _tell(
        create_dataset(name, examples, type=type or "flow", target=target, store=store, **schemas)
    )


@click.command("dataset:add")
@click.argument("name")
@click.argument("value", metavar="[INPUT]", required=False)
@click.option("--reference", metavar="JSON", help="The example's reference, as JSON or text.")
@click.option("--id", "test_case_id", help="Its testCaseId. A known one changes that example.")
@click.option("--flow", help="Add the inputs of this flow's traces.")
@click.option("--trace", "trace_ids", metavar="ID", multiple=True, help="This trace; repeatable.")
@selection_options
@click.option("--output-as-reference", is_flag=True, help="Take a trace's output as right.")
@app_option
@evals_config_option
@store_option
def add(
    name: str,
    value: str | None,
    reference: str | None,
    test_case_id: str | None,
    output_as_reference: bool,
    app: str | None,
    config: Path | None,
    store: str | None,
    **selection: Any,
) -> None:
    """Add one example, or one for each selected trace.

    \b
    Examples:
      tracegrade dataset:add questions "Who is our best friend?" --reference "[Dd]og"
      tracegrade dataset:add questions --flow qaFlow --where "status = 'error'"
    """
    from tracegrade import evaluation, jsontext
    from tracegrade.evaluation.files import names_a_file
    from tracegrade.extractors import Selection

    selection = {key: given for key, given in selection.items() if given}
    known = reference and jsontext.parse_or_text(reference)
    if selection:
        if (value, reference, test_case_id) != (None, None, None):
            raise UsageError("Give an example or select traces, not both.")
        saved = evaluation.add_traces(
            name,
            Selection(**selection),
            output_as_reference=output_as_reference,
            config=evaluation.load_config(config, app=app),
            store=store,
            on_note=say,
        )
    elif value is not None:
        if len(value) < 200 and names_a_file(value) and Path(value).is_file():
            raise UsageError(f"{value} is a file. To add its rows, use dataset:import.")
        row = {"testCaseId": test_case_id, "input": jsontext.typed_value(value, "The input")}
        saved = evaluation.add_examples(name, [row | {"reference": known}], store=store)
    elif test_case_id and reference is not None:
        saved = evaluation.edit_example(name, test_case_id, reference=known, store=store)
    else:
        raise UsageError("Give an INPUT, or select traces with --flow, --label or --trace.")
    _tell(saved)


@click.command("dataset:import")
@click.argument("name", metavar="[NAME]")
@click.argument("source", metavar="FILE_OR_FOLDER", required=False)
@click.option("--replace", is_flag=True, help="Leave out the examples that the file lacks.")
@_type_option
@_target_option
@store_option
def import_(name: str, source: str | None, replace: bool, store: str | None, **given: Any) -> None:
    """Add the rows of a JSON, JSON Lines, CSV or xlsx file, or the datasets of a .genkit folder.

    The dataset is created if need be. Without NAME, it is named after the file.

    \b
    Examples:
      tracegrade dataset:import questions cases.xlsx
      tracegrade dataset:import .genkit
    """
    from tracegrade.evaluation import import_dataset, import_genkit_datasets

    named, path = (name, Path(source)) if source else (None, Path(name))
    if path.is_dir():
        if any(given.values()):
            raise UsageError("A .genkit folder has its own types and targets.")
        for saved in import_genkit_datasets(path, named, replace=replace, store=store):
            _tell(saved)
    else:
        named = named or "-".join(path.stem.split())
        _tell(import_dataset(named, path, replace=replace, store=store, **given))


@click.command("dataset:list")
@format_option
@store_option
def list_(shown_as: str, store: str | None) -> None:
    """List the datasets.

    \b
    Example:
      tracegrade dataset:list
    """
    from tracegrade.evaluation import list_datasets

    _print_versions(list_datasets(store=store), shown_as)


@click.command("dataset:show")
@click.argument("name", metavar="NAME[@VERSION]")
@click.option("--versions", is_flag=True, help="List its versions in place of its examples.")
@format_option
@store_option
def show(name: str, versions: bool, shown_as: str, store: str | None) -> None:
    """Show a dataset's examples.

    \b
    Example:
      tracegrade dataset:show questions@2
    """
    from tracegrade.evaluation import list_versions, load_dataset
    from tracegrade.phrases import counted, excerpt

    if versions:
        _print_versions(list_versions(name, store=store), shown_as)
        return
    dataset = load_dataset(name, store=store)
    if shown_as == "json":
        print_json(dataset.to_dict() | {"examples": [e.to_dict() for e in dataset.examples]})
        return
    size = counted(dataset.size, "example")
    print_table(
        ["testCaseId", "input", "reference", "from trace"],
        (
            [e.test_case_id, excerpt(e.input), excerpt(e.reference), " ".join(e.trace_ids[:1])]
            for e in dataset.examples[:_EXAMPLES_SHOWN]
        ),
        title=f"{dataset.dataset_id}, version {dataset.version}: {size}",
    )
    if dataset.size > _EXAMPLES_SHOWN:
        say(f"These are the first {_EXAMPLES_SHOWN}. dataset:export gives them all.")


@click.command("dataset:export")
@click.argument("name", metavar="NAME[@VERSION]")
@output_options
@store_option
def export(name: str, output: str | None, output_format: str | None, store: str | None) -> None:
    """Write a dataset's examples as JSON, JSON Lines or CSV.

    \b
    Example:
      tracegrade dataset:export questions --output questions.csv
    """
    from tracegrade.evaluation import export_dataset

    export_dataset(name, output, output_format, store=store)


@click.command("dataset:delete")
@click.argument("name")
@click.option("--id", "ids", multiple=True, help="Only this example, in a new version; repeatable.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first. Only a terminal is asked.")
@store_option
def delete(name: str, ids: tuple[str, ...], yes: bool, store: str | None) -> None:
    """Delete a dataset with all its versions, or some of its examples.

    \b
    Example:
      tracegrade dataset:delete questions --id case-7
    """
    from tracegrade.evaluation import delete_dataset, delete_examples

    if ids:
        _tell(delete_examples(name, ids, store=store))
    elif yes or not sys.stdin.isatty() or click.confirm(f"Delete all of {name}?", err=True):
        delete_dataset(name, store=store)
        say(f"Deleted the dataset {name}.")


@click.command("dataset:validate")
@click.argument("inputs", metavar="FILE_OR_DATASET")
@click.option("--flow", help="Check against this flow's types. [default: the dataset's target]")
@click.option("--model", is_flag=True, help="Check that a model could take the inputs.")
@click.option("--inputs-only", is_flag=True, help="For references that are patterns, not outputs.")
@format_option
@app_option
@evals_config_option
@store_option
def validate(inputs: str, inputs_only: bool, shown_as: str, **more: Any) -> None:
    """List every error in the inputs and references. Exit with 1 if there is any.

    \b
    Example:
      tracegrade dataset:validate questions --flow qaFlow --app app.py
    """
    from tracegrade import jsontext
    from tracegrade.evaluation import validate_dataset
    from tracegrade.evaluation.stdout import data_stream, reserve_stdout
    from tracegrade.phrases import counted

    reserve_stdout()
    faults = validate_dataset(inputs, references=not inputs_only, **more)
    if shown_as == "json":
        report = {"valid": not faults, "errors": [fault.to_dict() for fault in faults]}
        click.echo(jsontext.dumps(report, indent=2), data_stream())
    elif faults:
        click.echo(printable("\n".join(map(str, faults))), data_stream())
    unfit = counted(len({fault.test_case_id for fault in faults}), "example")
    say(f"{counted(len(faults), 'error')} in {unfit}." if faults else "Every example is valid.")
    if faults:
        sys.exit(1)


def _tell(saved: "Saved") -> None:
    from tracegrade.phrases import counted

    dataset = saved.dataset
    change = dataset.change if saved.is_new_version else "no change"
    size = counted(dataset.size, "example")
    say(f"{dataset.dataset_id}: {change}. Version {dataset.version} has {size}.")


def _print_versions(versions: "list[DatasetVersion]", shown_as: str) -> None:
    if shown_as == "json":
        print_json([version.to_dict() for version in versions])
    elif not versions:
        say("There are no datasets. Make one with dataset:create or dataset:import.")
    else:
        print_table(
            ["dataset", "version", "examples", "type", "target", "saved (UTC)", "change"],
            (
                [
                    *(v.dataset_id, v.version, f"{v.size:,}", v.settings.type, v.settings.target),
                    *(f"{v.created_at:%Y-%m-%d %H:%M}", v.change),
                ]
                for v in versions
            ),
        )
