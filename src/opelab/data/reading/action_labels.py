"""Which spellings name the same action, and the order of actions."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal

from opelab.data.reading.names import fold

_NUMERAL = re.compile(r"-?(\d+(\.\d*)?|\.\d+)")


def action_label(spelling: object) -> str:
    """The same for "Go left" and "go_left", and for "1" and "1.0". But 007 and 7 may be two
    products, and 1.1 and 1.10 two versions."""
    folded = fold(str(spelling))
    numeral = folded.removeprefix("+")
    if not re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", numeral):  # that may be thousands
        numeral = numeral.replace(",", ".")
    return re.sub(r"(?<=\d)\.0*$", "", numeral) if _NUMERAL.fullmatch(numeral) else folded


def matched(spellings: Iterable[object], known: Sequence[str]) -> list[str]:
    """Labels for actions that are named elsewhere, as in a header. A number takes the spelling of a
    `known` label with its value, if there is no other on either side."""
    labels = [action_label(spelling) for spelling in spellings]
    by_value = {value_of(label): label for label in known}
    counts = Counter(value_of(label) for group in (labels, known) for label in set(group))
    return [
        by_value.get(value, label) if value is not None and counts[value] == 2 else label
        for label, value in zip(labels, map(value_of, labels), strict=True)
    ]


def value_of(label: str) -> Decimal | None:
    return Decimal(label) if _NUMERAL.fullmatch(label) else None


def is_whole(label: str) -> bool:
    return re.fullmatch(r"-?\d{1,100}", label) is not None


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """Distinct labels: whole numbers by size, then the rest by letter."""
    return tuple(sorted(set(labels), key=lambda x: (0, int(x), x) if is_whole(x) else (1, 0, x)))


def as_python_sorts(spellings: Iterable[str]) -> tuple[str, ...]:
    """The labels in the order of a model that was fitted to these spellings."""
    values = {spelling: value_of(action_label(spelling)) for spelling in spellings}
    are_numbers = None not in values.values()
    ordered = sorted(values, key=lambda x: (values[x], x) if are_numbers else (0, x))
    return tuple(dict.fromkeys(map(action_label, ordered)))
