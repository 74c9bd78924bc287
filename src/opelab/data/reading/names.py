"""Column names and action labels, however they are spelt."""

import re
from collections.abc import Iterable, Mapping

from opelab.errors import DataError

ROLES = (
    *("episode", "step", "state", "action", "reward", "behavior_prob"),
    *("terminated", "truncated", "next_state"),
)
FAMILIES = ("obs_", "next_obs_", "behavior_prob_", "target_prob_")


def fold(text: str) -> str:
    return re.sub(r"\s+", "_", text.strip().casefold()).replace("behaviour_prob", "behavior_prob")


def action_label(text: str) -> str:
    """The same for "Go left" and "go_left", and for "1", "01" and "1.0"."""
    folded = fold(text)
    if re.fullmatch(r"[+-]?\d+([.,]0*)?", folded):
        return str(int(re.split("[.,]", folded)[0]))
    if re.fullmatch(r"[+-]?\d*[.,]\d+", folded):
        return str(float(folded.replace(",", ".")))
    return folded


def is_whole(label: str) -> bool:
    return re.fullmatch(r"-?\d+", label) is not None


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """Distinct labels: whole numbers by size, then the rest by letter."""
    return tuple(sorted(set(labels), key=lambda x: (0, int(x), "") if is_whole(x) else (1, 0, x)))


def renamed(headers: list[str], mapping: Mapping[str, str], source: str) -> list[tuple[str, int]]:
    """(name, position) of each column. `mapping` is from our names to the file's, where a
    closing * stands for any ending. A mapped column displaces the file's own of that name."""
    folded = [fold(header) for header in headers]
    mapped: list[tuple[str, int]] = []
    for ours, theirs in ((fold(ours), fold(theirs)) for ours, theirs in mapping.items()):
        if ours not in ROLES and not ours.startswith(FAMILIES):
            known = ", ".join([*ROLES, *(f"{family}*" for family in FAMILIES)])
            raise DataError(f"--column {ours}={theirs}: '{ours}' must be one of {known}")
        found = [
            (ours.replace("*", name[len(theirs) - 1 :]), position)
            for position, name in enumerate(folded)
            if name == theirs or (theirs.endswith("*") and name.startswith(theirs[:-1]))
        ]
        if not found:
            problem = f"there is no such column; it has {', '.join(filter(None, headers))}"
            raise DataError(problem, column=theirs, place=source)
        mapped += found
    families = tuple(fold(ours)[:-1] for ours in mapping if ours.endswith("*"))
    names, positions = {name for name, _ in mapped}, {position for _, position in mapped}
    return mapped + [
        (name, position)
        for position, name in enumerate(folded)
        if name not in names and position not in positions and not name.startswith(families)
    ]
