"""Numbers, settings and labels as text, and the order in which settings are shown."""

import math
import re
from collections.abc import Iterable
from typing import Any

from opelab.report.cells import Settings

_NUMBER = re.compile(r"((?:(?<!\w)-)?(?:\d+(?:\.\d+)?(?:e[-+]?\d+)?|\binf\b))")


def scientific(value: float, digits: int = 1) -> str:
    mantissa, exponent = f"{value:.{digits}e}".split("e")
    return f"{mantissa}e{int(exponent)}" if value else "0"


def with_error(value: float, error: float | None, size: float) -> tuple[str, str]:
    """Both to as many places as give `size` three digits."""
    if size and not 1e-3 <= size < 1e5:
        return scientific(value), "" if error is None else scientific(error, 0)
    places = max(2 - math.floor(math.log10(size)), 0) if size else 0
    return f"{value:z.{places}f}", "" if error is None else f"{error:.{places}f}"


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def typed(value: Any) -> str:
    return "null" if value is None else str(value)


def spell(settings: Settings, keys: Iterable[str]) -> str:
    """Settings as they would be typed."""
    return " ".join(f"{key}={typed(settings[key])}" for key in keys if key in settings)


def spell_seeds(settings: Settings) -> str:
    first, count = settings["seed"], settings["n_seeds"]
    if count == 1:
        return f"one seed ({first})"
    return f"{count:,} seeds ({first} to {first + count - 1})"


def natural_order(text: str) -> tuple[bool, list[Any]]:
    """A sort key: numbers by size, then lists and words, by size too where they hold numbers.

    It goes by the text, as that is all that MLflow keeps of a setting.
    """
    parts = _NUMBER.split(text)
    return not _NUMBER.fullmatch(text), [float(x) if i % 2 else x for i, x in enumerate(parts)]


def shortened(text: str, length: int) -> str:
    """On one line. It loses its middle, since long names tend to differ at their ends."""
    text = "".join(character if character.isprintable() else " " for character in text)
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}…{text[len(text) - (length - 1) // 2 :]}"


def code_point(character: str) -> str:
    """For a character that a font lacks."""
    return f"[U+{ord(character):04X}]"


def abridge(names: list[str], most: int = 6) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
