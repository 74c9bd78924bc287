"""What a log says beyond its rewards: further metrics, and the groups that episodes belong to."""

import re
from typing import NamedTuple

from opelab.data.arrays import Floats, Ints

REWARD = "reward"  # the main metric
MAX_SEGMENTS = 1000  # in one column


class Metric(NamedTuple):
    values: Floats  # (rows,)
    lower_is_better: bool = False


class Segments(NamedTuple):
    codes: Ints  # (episodes,) places among the labels
    labels: tuple[str, ...]


def parse_metric(text: str) -> tuple[str, bool]:
    """The name in NAME[:lower], and whether less is better."""
    found = re.fullmatch(r"(.+):\s*(lower|higher)\s*", text, re.IGNORECASE)
    return (found[1].strip(), found[2].lower() == "lower") if found else (text.strip(), False)
