"""Cells as labels: which of them are the same, and in what order they come."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opelab.data.arrays import Array, Bools, Ints, factorize
from opelab.data.reading.names import PADDING
from opelab.data.reading.source import Cells, as_numpy, cast, is_null, whole

NO_VALUE = r"(?i)^(|nan|na|n/a|#n/a|null|none|<na>|nat|\\N)$"
_EMPTY, _POINT_ZERO = "^(|nan|NaN)$", r"^(-?\d+)\.0$"
EXACT_FLOATS = 2**53


class Labels(NamedTuple):
    codes: Ints  # (rows,) places in `values`, or -1 for an empty cell
    values: Array  # sorted whole numbers, or sorted text


class Spellings(NamedTuple):
    """Work on text is done once for each distinct cell."""

    codes: Ints  # (rows,) places in `texts`
    texts: pa.Array  # without padding, and "" for an empty cell

    @classmethod
    def of(cls, cells: Cells) -> Spellings:
        encoded = whole(pc.dictionary_encode(cells, null_encoding="encode"))
        texts = pc.utf8_trim(_written_out(encoded.dictionary), PADDING)
        # Empty texts made this way take no Python scalar, for which Arrow would import pandas.
        nothing = pc.utf8_slice_codeunits(pc.is_null(texts).cast(texts.type), 0, 0)
        return cls(as_numpy(encoded.indices).astype(np.int64), pc.coalesce(texts, nothing))

    def match(self, pattern: str) -> Bools:
        """(texts,)."""
        return matches(self.texts, pattern)


def matches(texts: Cells, pattern: str) -> Bools:
    return as_numpy(pc.match_substring_regex(texts, pattern))


def as_text(cells: Cells) -> Cells:
    if cells.type == pa.large_string():
        return cells
    encoded = whole(pc.dictionary_encode(cells))
    return _written_out(encoded.dictionary).take(encoded.indices)


def _written_out(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_floating(kind):  # numpy writes 1.0 as Python does, and a single 0.1 as 0.1
        numbers = as_numpy(values, np.nan)
        return pa.array(numbers.astype(str), pa.large_string(), mask=np.isnan(numbers))
    if pa.types.is_temporal(kind):
        return pa.array([x if x is None else str(x) for x in values.to_pylist()], pa.large_string())
    if "binary" in str(kind):  # old writers store text so, and others a UUID
        items = values.to_pylist()
        joined = b"".join(filter(None, items)).decode(errors="surrogateescape")
        write = bytes.decode if joined.isprintable() else bytes.hex
        return pa.array([x and write(x) for x in items], pa.large_string())
    return values.cast(pa.large_string())


def whole_numbers(cells: Cells) -> tuple[Ints, Bools] | None:
    """The values and where they are missing, if every other cell is a whole number, written as one
    writes numbers. So 007 is not one."""
    if pa.types.is_floating(cells.type):
        values = as_numpy(cells, np.nan)
        values = np.where(missing := np.isnan(values), 0, values)
        is_whole = ((np.abs(values) <= EXACT_FLOATS) & (values == np.rint(values))).all()
        return (values.astype(np.int64), missing) if is_whole else None
    is_text = cells.type == pa.large_string()
    if not (is_text or pa.types.is_integer(cells.type) or pa.types.is_decimal(cells.type)):
        return None
    try:
        numbers = cast(cells, pa.int64())
    except pa.ArrowInvalid:
        return None
    if is_text and not pc.all(pc.equal(numbers.cast(cells.type), cells), min_count=0).as_py():
        return None
    return as_numpy(numbers), is_null(numbers)


def read_labels(columns: Sequence[Cells], *, named: bool, may_say_none: bool = False) -> Labels:
    """Of the columns laid end to end. Padding, Unicode form and a closing ".0" make no difference.

    Without `named`, text is only told apart. With `may_say_none`, NA and its kin among whole
    numbers are empty cells.
    """
    numbers = [found for cells in columns if (found := whole_numbers(cells))]
    if len(numbers) == len(columns):
        values, missing = numbers[0] if len(numbers) == 1 else map(np.hstack, zip(*numbers))  # noqa: B905
        return _numbered(values, missing)
    if len({cells.type for cells in columns}) > 1:
        columns = [as_text(cells) for cells in columns]
    spellings = Spellings.of(pa.concat_arrays([whole(cells) for cells in columns]))
    codes, texts = spellings
    keys = pc.replace_substring_regex(texts, _POINT_ZERO, r"\1")
    missing = spellings.match(NO_VALUE if may_say_none else _EMPTY)
    if (missing | matches(keys, r"^(0|-?[1-9]\d{0,17})(,0)?$")).all():
        digits = pc.replace_substring_regex(pc.replace_substring(keys, ",0", ""), r"^\D*$", "0")
        return _numbered(as_numpy(digits.cast(pa.int64()))[codes], missing[codes])

    missing = spellings.match(_EMPTY)
    keys = pc.replace_substring(keys, "\u00a0", " ") if named else keys
    ranks = as_numpy(pc.rank(pc.utf8_normalize(keys, "NFD"), tiebreaker="dense")).astype(np.int64)
    places, distinct = _numbered(ranks, missing)
    if not named:
        return Labels(places[codes], distinct)
    spelt = np.array(texts.to_pylist(), dtype=object)
    return merged(Labels(np.where(missing[codes], -1, codes), spelt), places)


def label_key(label: str) -> str:
    """The same for labels that differ only in letter case or width, or in their spaces."""
    plain = unicodedata.normalize("NFKC", " ".join(label.casefold().split()))
    return re.sub(_POINT_ZERO, r"\1", plain)


def by_case(labels: Array) -> Ints:
    """(labels,) one number for those that share a key."""
    if labels.dtype != object:
        return np.arange(len(labels))
    groups: dict[str, int] = {}
    return np.array([groups.setdefault(label_key(x), len(groups)) for x in labels], dtype=np.int64)


def merged(labels: Labels, groups: Ints) -> Labels:
    """Each of the `groups` (values,) is one label, with its commonest spelling; but -1 is none."""
    counts = np.bincount(labels.codes[labels.codes >= 0], minlength=len(groups))
    names = np.empty(groups.max(initial=-1) + 1, dtype=object)
    rarest_first = np.argsort(counts, kind="stable")
    rarest_first = rarest_first[groups[rarest_first] >= 0]
    names[groups[rarest_first]] = labels.values[rarest_first]
    order = np.argsort(names, kind="stable")
    places = np.append(np.argsort(order), -1)
    return Labels(np.append(places[groups], -1)[labels.codes], names[order])


def _numbered(values: Ints, missing: Bools) -> Labels:
    if not missing.any():
        distinct, codes = factorize(values)
        return Labels(codes, distinct)
    codes, distinct = np.full(len(values), -1), values[:0]
    if not missing.all():
        distinct, codes[~missing] = factorize(values[~missing])
    return Labels(codes, distinct)
