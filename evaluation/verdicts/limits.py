"""`--fail-under metric=value` and `--fail-over metric=value`, read and checked."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tracegrade.errors import UnknownNameError, UsageError
from tracegrade.evaluation.outputs import check_writable
from tracegrade.evaluation.scoring.options import GateOptions, Limits
from tracegrade.metrics import metric_key

_PASS_RATE = ".pass_rate"


@dataclass(frozen=True)
class Limit:
    metric: str
    value: float
    #: Whether the value is the least that passes, or else the most.
    is_floor: bool
    #: Whether it limits the share of rows that pass, or else the mean score.
    on_pass_rate: bool

    def __str__(self) -> str:
        subject = self.metric + (_PASS_RATE if self.on_pass_rate else "")
        return f"{subject} {'>=' if self.is_floor else '<='} {self.value:g}"


def check_gate_options(options: GateOptions, metrics: Sequence[dict[str, Any]]) -> None:
    read_limits(options, metrics)
    if options.fail_on_regression and not options.baseline:
        raise UsageError("--fail-on-regression needs a run to compare with: add --baseline RUN.")
    check_writable(options.junit)
    check_writable(options.markdown)


def read_limits(options: GateOptions, metrics: Sequence[dict[str, Any]]) -> list[Limit]:
    by_key = {metric["key"]: metric for metric in metrics}
    return [
        _limit(name, value, is_floor, by_key)
        for given, is_floor in ((options.fail_under, True), (options.fail_over, False))
        for name, value in _pairs(given)
    ]


def _pairs(limits: Limits) -> Iterator[tuple[str, float]]:
    if isinstance(limits, Mapping):
        limits = [f"{name}={value}" for name, value in limits.items()]
    for text in [limits] if isinstance(limits, str) else limits:
        for part in text.split(","):
            name, _, number = (piece.strip() for piece in part.partition("="))
            try:
                value = float(number[:-1]) / 100 if number.endswith("%") else float(number)
            except ValueError:
                value = math.nan
            if not name or not math.isfinite(value):
                raise UsageError(
                    f"{text!r} is not a limit. Write METRIC=NUMBER, such as faithfulness=0.9."
                )
            yield name, value


def _limit(name: str, value: float, is_floor: bool, metrics: dict[str, dict[str, Any]]) -> Limit:
    on_pass_rate = name.endswith(_PASS_RATE) and name not in metrics
    key = metric_key(name.removesuffix(_PASS_RATE) if on_pass_rate else name)
    if key not in metrics:
        raise UnknownNameError("metric", key, metrics, where="among those of this run")
    if on_pass_rate and not (is_floor and 0 <= value <= 1):
        raise UsageError(f"Limit a pass rate from 0 to 1, as in --fail-under {name}=0.9.")
    higher_is_better, scale = metrics[key]["higherIsBetter"], metrics[key]["scoreRange"]
    if not on_pass_rate and is_floor != higher_is_better:
        better, flag = ("Higher", "--fail-under") if higher_is_better else ("Lower", "--fail-over")
        raise UsageError(
            f"{better} is better for {key}, so this gate would fail the good runs. "
            f"Use {flag} {key}=NUMBER, or --fail-under {key}{_PASS_RATE}=SHARE."
        )
    if not on_pass_rate and scale and (value < scale[0] if is_floor else value > scale[1]):
        raise UsageError(
            f"The scores of {key} run from {scale[0]:g} to {scale[1]:g}, so a limit of "
            f"{value:g} could never fail. For a percentage, write {value:g}%."
        )
    return Limit(key, value, is_floor, on_pass_rate)
