"""Numbers in words, the same in the terminal, in reports and on pages."""

from decimal import Decimal
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tracegrade.evaluation.statistics import Estimate


def number(value: float | None, *, signed: bool = False) -> str:
    if value is None:
        return "-"
    sign, size = "+" if signed and value else "", abs(value)
    if size < 1e-9:
        return "0.000"
    if size < 0.001:
        return _two_digits(value, sign)
    if size >= 1e12:
        return f"{value:{sign}.2g}"
    text = f"{value:{sign},.0f}" if size >= 100 else f"{value:{sign}.3f}"
    # One failure in ten thousand must not read as none.
    return "0.999" if text == "1.000" and value < 1 - 1e-9 else text


def interval(estimate: "Estimate | None", *, signed: bool = False) -> str:
    if estimate is None:
        return "-"
    value, low, high = (
        number(end, signed=signed) for end in (estimate.value, estimate.low, estimate.high)
    )
    return value if estimate.low is None else f"{value} [{low}, {high}]"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "an unknown cost"
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${_two_digits(amount)}"


def _two_digits(value: float, sign: str = "") -> str:
    """Two significant digits, with no exponent."""
    return f"{Decimal(f'{value:.2g}'):{sign}f}"
