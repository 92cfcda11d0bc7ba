"""Datasets, inference, runs and comparison: a function for every command."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tracegrade.evaluation.calibration.calibrate import Calibration as Calibration
    from tracegrade.evaluation.calibration.calibrate import eval_calibrate as eval_calibrate
    from tracegrade.evaluation.config import Config as Config
    from tracegrade.evaluation.config import load_config as load_config
    from tracegrade.evaluation.harvest import eval_run as eval_run
    from tracegrade.evaluation.harvest import extract_data as extract_data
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
    "harvest": "eval_run extract_data",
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
