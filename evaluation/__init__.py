"""Datasets, inference, runs and comparison: a function for every command."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tracegrade.evaluation.calibration.calibrate import Calibration as Calibration
    from tracegrade.evaluation.calibration.calibrate import eval_calibrate as eval_calibrate
    from tracegrade.evaluation.config import Config as Config
    from tracegrade.evaluation.config import load_config as load_config
    from tracegrade.evaluation.datasets.dataset import Dataset as Dataset
    from tracegrade.evaluation.datasets.dataset import DatasetSettings as DatasetSettings
    from tracegrade.evaluation.datasets.dataset import DatasetVersion as DatasetVersion
    from tracegrade.evaluation.datasets.editing import add_examples as add_examples
    from tracegrade.evaluation.datasets.editing import create_dataset as create_dataset
    from tracegrade.evaluation.datasets.editing import delete_examples as delete_examples
    from tracegrade.evaluation.datasets.editing import edit_example as edit_example
    from tracegrade.evaluation.datasets.history import Saved as Saved
    from tracegrade.evaluation.datasets.history import delete_dataset as delete_dataset
    from tracegrade.evaluation.datasets.history import list_datasets as list_datasets
    from tracegrade.evaluation.datasets.history import list_versions as list_versions
    from tracegrade.evaluation.datasets.history import load_dataset as load_dataset
    from tracegrade.evaluation.datasets.inputs import validate_dataset as validate_dataset
    from tracegrade.evaluation.datasets.synthesis import synthesize as synthesize
    from tracegrade.evaluation.datasets.transfer import add_traces as add_traces
    from tracegrade.evaluation.datasets.transfer import export_dataset as export_dataset
    from tracegrade.evaluation.datasets.transfer import import_dataset as import_dataset
    from tracegrade.evaluation.datasets.transfer import (
        import_genkit_datasets as import_genkit_datasets,
    )
    from tracegrade.evaluation.datasets.validation import Fault as Fault
    from tracegrade.evaluation.engines import Engine as Engine
    from tracegrade.evaluation.engines.on_ray import RayEngine as RayEngine
    from tracegrade.evaluation.files import Example as Example
    from tracegrade.evaluation.files import read_examples as read_examples
    from tracegrade.evaluation.files import read_rows as read_rows
    from tracegrade.evaluation.harvest import eval_run as eval_run
    from tracegrade.evaluation.harvest import extract_data as extract_data
    from tracegrade.evaluation.inference.evaluate import eval_flow as eval_flow
    from tracegrade.evaluation.inference.flows import batch_run as batch_run
    from tracegrade.evaluation.inference.flows import run_flow as run_flow
    from tracegrade.evaluation.inference.options import RunOptions as RunOptions
    from tracegrade.evaluation.inference.options import Service as Service
    from tracegrade.evaluation.inference.runner import Attempt as Attempt
    from tracegrade.evaluation.rows_view import connect as connect
    from tracegrade.evaluation.runs.exports import export_run as export_run
    from tracegrade.evaluation.runs.marks import Mark as Mark
    from tracegrade.evaluation.runs.marks import list_marks as list_marks
    from tracegrade.evaluation.runs.marks import mark_case as mark_case
    from tracegrade.evaluation.runs.marks import mark_result as mark_result
    from tracegrade.evaluation.runs.marks import mark_trace as mark_trace
    from tracegrade.evaluation.runs.marks import remove_mark as remove_mark
    from tracegrade.evaluation.runs.pages import Page as Page
    from tracegrade.evaluation.runs.pages import case_results as case_results
    from tracegrade.evaluation.runs.pages import get_result as get_result
    from tracegrade.evaluation.runs.pages import result_page as result_page
    from tracegrade.evaluation.runs.records import Run as Run
    from tracegrade.evaluation.runs.records import delete_run as delete_run
    from tracegrade.evaluation.runs.records import find_run as find_run
    from tracegrade.evaluation.runs.records import list_runs as list_runs
    from tracegrade.evaluation.runs.records import new_run_id as new_run_id
    from tracegrade.evaluation.runs.results import Result as Result
    from tracegrade.evaluation.runs.summary import Summary as Summary
    from tracegrade.evaluation.runs.summary import summarize_run as summarize_run
    from tracegrade.evaluation.scoring.estimate import DryRun as DryRun
    from tracegrade.evaluation.scoring.evaluate import evaluate_rows as evaluate_rows
    from tracegrade.evaluation.scoring.options import GateOptions as GateOptions
    from tracegrade.evaluation.scoring.options import RunSource as RunSource
    from tracegrade.evaluation.scoring.options import ScoringOptions as ScoringOptions
    from tracegrade.evaluation.scoring.plan import ScoringPlan as ScoringPlan
    from tracegrade.evaluation.scoring.plan import plan_scoring as plan_scoring
    from tracegrade.evaluation.scoring.sampling import sample_cases as sample_cases
    from tracegrade.evaluation.scoring.scorer import score_shard as score_shard
    from tracegrade.evaluation.testing import assert_eval as assert_eval
    from tracegrade.evaluation.testing import assert_gates as assert_gates
    from tracegrade.evaluation.verdicts.compare import Comparison as Comparison
    from tracegrade.evaluation.verdicts.compare import compare_runs as compare_runs
    from tracegrade.evaluation.verdicts.review import Evaluation as Evaluation
    from tracegrade.evaluation.verdicts.review import review_run as review_run
    from tracegrade.evaluation.watch import eval_watch as eval_watch

# Each command loads only the modules that it uses.
_NAMES = {
    "calibration.calibrate": "Calibration eval_calibrate",
    "config": "Config load_config",
    "datasets.dataset": "Dataset DatasetSettings DatasetVersion",
    "datasets.editing": "add_examples create_dataset delete_examples edit_example",
    "datasets.history": "Saved delete_dataset list_datasets list_versions load_dataset",
    "datasets.inputs": "validate_dataset",
    "datasets.synthesis": "synthesize",
    "datasets.transfer": "add_traces export_dataset import_dataset import_genkit_datasets",
    "datasets.validation": "Fault",
    "engines": "Engine",
    "engines.on_ray": "RayEngine",
    "files": "Example read_examples read_rows",
    "inference.evaluate": "eval_flow",
    "inference.flows": "batch_run run_flow",
    "inference.options": "RunOptions Service",
    "inference.runner": "Attempt",
    "harvest": "eval_run extract_data",
    "rows_view": "connect",
    "runs.exports": "export_run",
    "runs.marks": "Mark list_marks mark_case mark_result mark_trace remove_mark",
    "runs.pages": "Page case_results get_result result_page",
    "runs.records": "Run delete_run find_run list_runs new_run_id",
    "runs.results": "Result",
    "runs.summary": "Summary summarize_run",
    "scoring.estimate": "DryRun",
    "scoring.evaluate": "evaluate_rows",
    "scoring.options": "GateOptions RunSource ScoringOptions",
    "scoring.plan": "ScoringPlan plan_scoring",
    "scoring.sampling": "sample_cases",
    "scoring.scorer": "score_shard",
    "testing": "assert_eval assert_gates",
    "verdicts.compare": "Comparison compare_runs",
    "verdicts.review": "Evaluation review_run",
    "watch": "eval_watch",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
