"""Datasets: their examples, versions and schema errors."""

import shutil
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from starlette.datastructures import UploadFile
from starlette.responses import Response

from tracegrade import evaluation, jsontext
from tracegrade.errors import UsageError
from tracegrade.evaluation import Dataset, Example, Saved
from tracegrade.web.data import app_questions
from tracegrade.web.data.filters import check_choice
from tracegrade.web.visit import FieldsError, Visit, download, found, get, post

_PAGE = 50
_FORMATS = ("json", "jsonl", "csv")

#: What is wrong with each field of each example, by its id.
Faults = dict[str, dict[str, list[str]]]


def dataset_list(visit: Visit) -> Response:
    visit.allow()
    catalog, app_problem = visit.catalog()
    datasets = evaluation.list_datasets(store=visit.store)
    return visit.render(
        "datasets.html", datasets=datasets, catalog=catalog, app_problem=app_problem
    )


def create(visit: Visit) -> Response:
    kind: Any = visit.text("type") or "flow"
    target = visit.text("target").strip() or None
    if target and kind == "flow":
        catalog, _ = visit.catalog()
        if catalog and catalog.flows:
            check_choice("flow", target, tuple(catalog.flows))
    name = visit.text("name").strip()
    saved = evaluation.create_dataset(name, type=kind, target=target, store=visit.store)
    return visit.go(_path(saved.dataset))


def dataset_page(visit: Visit, name: str) -> Response:
    visit.allow()
    dataset: Dataset = found(evaluation.load_dataset, name, store=visit.store)
    paging = visit.paging(_PAGE)
    paging.check(dataset.size)
    faults, unchecked = _faults(visit, dataset, dataset.examples)
    versions = evaluation.list_versions(dataset.dataset_id, store=visit.store)
    return visit.render(
        "dataset.html",
        dataset=dataset,
        examples=dataset.examples[paging.offset : paging.offset + paging.size],
        paging=paging,
        versions=versions[::-1],
        is_latest=dataset.version == versions[-1].version,
        faults=faults,
        unchecked=unchecked,
        formats=_FORMATS,
    )


def example_page(visit: Visit, name: str) -> Response:
    visit.allow("id")
    dataset: Dataset = found(evaluation.load_dataset, name, store=visit.store)
    example = found(dataset.example, visit.query.get("id", ""))
    faults, _ = _faults(visit, dataset, [example])
    return visit.render("example.html", dataset=dataset, example=example, faults=faults)


def save_example(visit: Visit, name: str) -> Response:
    """Add an example, or change the one that the form names."""
    dataset: Dataset = found(evaluation.load_dataset, name, store=visit.store)
    case_id, fields = visit.text("id"), _typed_fields(visit)
    if not visit.text("regardless"):
        faults, _ = _faults(visit, dataset, [Example(case_id, **fields)])
        if faults:
            message = "This does not fit the schema. Mend it, or tick “Save it regardless”."
            raise FieldsError(message, faults[case_id])
    if case_id:
        seen = visit.number("version")
        saved = evaluation.edit_example(
            name, case_id, **fields, seen_version=seen, store=visit.store
        )
    else:
        saved = evaluation.add_examples(name, [fields], store=visit.store)
    return after_saving(visit, saved)


def delete_example(visit: Visit, name: str) -> Response:
    saved = evaluation.delete_examples(
        name, visit.texts("id"), seen_version=visit.number("version"), store=visit.store
    )
    return after_saving(visit, saved)


def upload(visit: Visit, name: str) -> Response:
    found(evaluation.list_versions, name, store=visit.store)
    file = visit.form.get("file")
    if not isinstance(file, UploadFile) or not file.filename:
        raise FieldsError("Choose a file.", {"file": ["JSON, JSON Lines, CSV or xlsx."]})
    with tempfile.TemporaryDirectory(prefix="tracegrade-upload-") as folder:
        ending = "".join(filter(str.isalnum, Path(file.filename).suffix))[:10]
        path = Path(folder, f"upload.{ending}")
        with path.open("wb") as copy:
            shutil.copyfileobj(file.file, copy)
        try:
            saved = evaluation.import_dataset(
                name, path, replace=bool(visit.text("replace")), store=visit.store
            )
        except UsageError as error:
            problem = str(error).replace(str(path), file.filename)
            raise FieldsError("Nothing was imported.", {"file": [problem]}) from None
    return after_saving(visit, saved)


def export(visit: Visit, name: str, ending: str) -> Response:
    check_choice("format", ending, _FORMATS)
    return download(
        f"{name}.{ending}",
        lambda path: found(evaluation.export_dataset, name, path, store=visit.store),
    )


def delete(visit: Visit, name: str) -> Response:
    evaluation.delete_dataset(name, store=visit.store)
    return visit.go("/datasets", f"Deleted {name}.")


def after_saving(visit: Visit, saved: Saved, *notes: str) -> Response:
    dataset = saved.dataset
    done = f"Version {dataset.version}: {dataset.change}." if saved.is_new_version else "No change."
    return visit.go(_path(dataset), " ".join([done, *notes]))


def _path(dataset: Dataset) -> str:
    return f"/datasets/{quote(dataset.dataset_id)}"


def _typed_fields(visit: Visit) -> dict[str, Any]:
    fields, problems = {}, {}
    for field in ("input", "reference"):
        text = visit.text(field)
        try:
            fields[field] = jsontext.typed_value(text if text.strip() else None, "This")
        except UsageError as error:
            problems[field] = [str(error)]
    if not visit.text("input").strip():
        problems["input"] = ["Give an input. For a flow that takes none, write null."]
    if problems:
        raise FieldsError("Nothing was saved.", problems)
    return fields


def _faults(visit: Visit, dataset: Dataset, examples: list[Example]) -> tuple[Faults, str | None]:
    """The faults, and why there was no check if one was called for."""
    settings = dataset.settings
    has_types = settings.target or settings.input_schema or settings.reference_schema
    if not examples or not (has_types or settings.type == "model"):
        return {}, None
    try:
        listed = visit.site.app.ask(app_questions.faults, examples, settings)
    except UsageError as error:
        return {}, str(error)
    faults: Faults = defaultdict(lambda: defaultdict(list))
    for fault in listed:
        place = "" if fault.path == "(root)" else f"{fault.path}: "
        faults[fault.test_case_id][fault.field].append(place + fault.message)
    return {case_id: dict(fields) for case_id, fields in faults.items()}, None


ROUTES = [
    get("/datasets", dataset_list),
    post("/datasets", create),
    get("/datasets/{name}", dataset_page),
    get("/datasets/{name}/example", example_page),
    post("/datasets/{name}/example", save_example),
    post("/datasets/{name}/example/delete", delete_example),
    post("/datasets/{name}/upload", upload),
    get("/datasets/{name}/export.{ending}", export),
    post("/datasets/{name}/delete", delete),
]
