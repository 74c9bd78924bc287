"""Cells as numbers, in which a comma or a point may mark decimals or thousands."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opelab.data.arrays import Bools, Floats
from opelab.data.reading.labels import NO_VALUE, Spellings, matches
from opelab.data.reading.source import Cells, as_numpy, cast

_PLAIN = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_LEAD = r"^\s*[+-]?[1-9]\d{0,2}"
_SECONDS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def either_way(mark: str) -> str:
    """The pattern of 1,250, which is 1250 or 1.25."""
    return rf"{_LEAD}[{mark}]\d{{3}}\s*%?\s*$"


def _grouped(mark: str) -> str:
    """The pattern of 1,250,000 and 1,250.5, where the mark is sure to part thousands."""
    other = ".,".replace(mark, "")
    return rf"{_LEAD}(([{mark}]\d{{3}}){{2,}}|([{mark}]\d{{3}})+[{other}]\d+)$"


class Numbers(NamedTuple):
    values: Floats  # NaN where a cell is empty or no number
    unreadable: Bools | None = None  # where it is not empty
    has_commas: bool = False


def read_numbers(cells: Cells) -> Numbers:
    """A lone comma or point marks decimals, unless other cells show that it parts thousands."""
    kind = cells.type
    if pa.types.is_duration(kind):
        return Numbers(read_numbers(cells.cast(pa.int64())).values / _SECONDS[kind.unit])
    if pa.types.is_decimal(kind):
        cells = cells.cast(pa.large_string())
    try:
        return Numbers(as_numpy(cast(cells, pa.float64(), safe=False), np.nan))
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return _spelt_out(Spellings.of(cells))


def _spelt_out(spellings: Spellings) -> Numbers:
    def replaced(pattern: str, replacement: str) -> pa.Array:
        return pc.replace_substring_regex(texts, pattern, replacement)

    texts, is_percent = pc.utf8_lower(spellings.texts), spellings.match("%$")
    for pattern, replacement in (r"\s*%$", ""), ("\u2212", "-"), ("^(true|yes)$", "1"):
        texts = replaced(pattern, replacement)
    texts = replaced("^(false|no)$", "0")
    spaces = "[ '\u2019\u00a0\u202f]"
    is_spaced = pc.match_substring_regex(texts, rf"{_LEAD}({spaces}\d{{3}})+([.,]\d+)?$")
    texts = pc.if_else(is_spaced, replaced(spaces, ""), texts)
    for mark in ",.":
        if matches(texts, _grouped(mark)).any():
            is_grouped = pc.match_substring_regex(texts, f"{_grouped(mark)}|{either_way(mark)}")
            texts = pc.if_else(is_grouped, replaced(f"[{mark}]", ""), texts)
    has_commas, texts = bool(matches(texts, either_way(",")).any()), replaced(",", ".")
    is_number = pc.match_substring_regex(texts, _PLAIN)
    values = np.full(len(texts), np.nan)
    values[as_numpy(is_number)] = as_numpy(texts.filter(is_number).cast(pa.float64()))
    values[is_percent] /= 100
    unreadable = np.isnan(values) & ~spellings.match(NO_VALUE)
    return Numbers(values[spellings.codes], unreadable[spellings.codes], has_commas)


def shows_decimals(columns: Iterable[Cells], mark: str) -> bool:
    """Whether any cell has this mark where it can only stand before decimals, as in 0,5."""
    other = ".,".replace(mark, "")
    decimal = rf"^\s*[+\-\x{{2212}}]?\d*[{mark}]\d+([eE][+-]?\d+)?\s*%?\s*$|{_grouped(other)}"
    for cells in columns:
        if cells.type == pa.large_string():
            marked = cells.filter(pc.match_substring(cells, mark))
            if (matches(marked, decimal) & ~matches(marked, either_way(mark))).any():
                return True
    return False
