"""Estimates as text, with as many digits as their intervals call for."""

import math
from typing import NamedTuple

from opelab.evaluation.decision import Interval


class Figure(NamedTuple):
    text: str
    aside: str = ""  # its interval, if it has one

    def __str__(self) -> str:
        return f"{self.text} ({self.aside})" if self.aside else self.text


def figure(estimate: Interval, *, signed: bool = False, unit: str = "") -> Figure:
    (value, lower, upper), sign = estimate, "+" * signed
    if value is None:
        return Figure("no number")
    if lower is None or upper is None:
        return Figure(f"{value:{sign}z.{3 if unit else 6}g}{unit}")
    width, form = upper - lower, f"{sign}z.{3 if signed else 6}g"
    if 1e-7 < width < 1e9:
        form = f"{sign}z,.{max(1 - math.floor(math.log10(width / 2)), 0)}f"
    elif signed and width < 1e-7 and abs(value) <= width / 100:  # equal values, and their rounding
        form = f"{sign}z.0f"
    return Figure(f"{value:{form}}{unit}", f"{lower:{form}}{unit} to {upper:{form}}{unit}")


def in_percent(share: Interval) -> Interval:
    return Interval(*(None if x is None else 100 * x for x in share))


def percent(share: Interval) -> Figure:
    """Nothing, if the baseline may be 0."""
    return Figure("") if share.lower is None else figure(in_percent(share), signed=True, unit="%")
