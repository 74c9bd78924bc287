"""A table's columns as numbers, flags, labels or times, with each fault located."""

import copy
import os
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import numpy as np
import pyarrow as pa

from opelab.data.arrays import Bools, Floats, Ints
from opelab.data.reading.labels import Labels, Spellings, as_text, matches, read_labels
from opelab.data.reading.names import PADDING, Names, own_name
from opelab.data.reading.numerals import Numbers, either_way, read_numbers, shows_decimals
from opelab.data.reading.parts import find_parts
from opelab.data.reading.source import Cells, as_numpy
from opelab.data.reading.sources import open_source
from opelab.errors import DataError

_TRUE, _FALSE = r"(?i)^(true|t|yes|y|1([.,]0+)?)$", r"(?i)^(false|f|no|n|0([.,]0+)?|)$"
_LABELS = ("episode", "state", "next_state", "action", "target_action")


class Table:
    def __init__(self, source: object, names: Names, name: str = "the frame") -> None:
        self.name = str(source) if isinstance(source, str | os.PathLike) else name
        self._source, self.n_rows, self.place = open_source(source, names, self.name)
        if not self.n_rows:
            raise DataError("it has 0 rows; give a header and at least one row", place=self.name)
        self.headers = [header for header, _ in self._source]
        is_file = isinstance(source, str | os.PathLike)
        self.is_text = is_file and find_parts(Path(self.name))[1] != "parquet"
        self.notes: list[str] = []  # what the user should know of how it was read
        self._used: set[int] = set()  # positions, under any names
        self._take(names)

    def _take(self, names: Names) -> None:
        positions = names.positions(self.headers, self.name)
        self.names, self._positions = names, dict(positions)
        self._columns = {name: self._source[position] for name, position in positions}
        self._read: set[str] = set()
        self._repeated = {n for n, count in Counter(n for n, _ in positions).items() if count > 1}

    def renamed(self, names: Names) -> Table:
        """The same cells in other roles."""
        other = copy.copy(self)
        other._take(names)
        return other

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def family(self, prefix: str) -> list[str]:
        return [name for name in self._columns if name.startswith(prefix) and name != prefix]

    def unread(self) -> list[str]:
        unread = {at for name, at in self._positions.items() if name} - self._used
        return [self.headers[at].strip(PADDING) for at in sorted(unread)]

    def are_one_column(self, name: str, other: str) -> bool:
        return self._positions[name] == self._positions[other]

    def spelling(self, name: str) -> str:
        return self._columns[name][0].strip(PADDING)

    def header(self, name: str) -> str:
        """Of a column that was read, or else of the family that stood in for it."""
        family = self.names.mapping.get(f"{name}_*", f"{name}_*")
        return self.spelling(name) if name in self._read else family

    def cells(self, name: str) -> Cells:
        if name in self._repeated:
            raise DataError("two columns have this name; rename one", column=name, place=self.name)
        self._read.add(name)
        self._used.add(self._positions[name])
        return self._columns[name][1]

    def refuse(self, bad: Bools, name: str, problem: str, rows: Ints | None = None) -> None:
        """`bad` is for each of the table's rows, or for each of `rows`."""
        if bad.any():
            self.fail(int(bad.argmax() if rows is None else rows[bad.argmax()]), name, problem)

    def fail(self, row: int, name: str, problem: str) -> NoReturn:
        text = (as_text(self.cells(name).slice(row, 1))[0].as_py() or "").strip(PADDING)
        found = f"found '{text[:60]}'" if text else "the cell is empty"
        raise DataError(f"{found}: {problem}", column=self.header(name), place=self.place(row))

    def numbers(self, name: str, *, optional: bool = False) -> Floats:
        """With `optional`, an empty cell is NaN."""
        return self.checked(name, read_numbers(self.cells(name)), optional=optional)

    def checked(self, name: str, numbers: Numbers, *, optional: bool = False) -> Floats:
        """The column's numbers, unless a cell has none or is ambiguous. In 1,250 the comma may
        mark decimals or thousands, and the rest of the table must say."""
        bad = numbers.unreadable if optional else np.isnan(numbers.values)
        if bad is not None:
            self.refuse(bad, name, "a number is needed here; fill it in")
        cells = self.cells(name)
        if numbers.has_commas and not shows_decimals([cells], ",") and self.decimal_marks != ",":
            problem = "the comma may mark decimals or thousands; write 1.25 or 1250"
            self.refuse(matches(cells, either_way(",")), name, problem)
        if cells.type == pa.large_string() and self._has_decimal_commas:
            problem = "other decimals have commas, so the point may mark thousands; write 1250"
            may_be_decimal = np.abs(numbers.values) < 1000
            self.refuse(
                matches(cells, either_way(".")) & may_be_decimal, name, f"{problem} or 1,25"
            )
        return numbers.values

    @cached_property
    def decimal_marks(self) -> str:
        """Those that the table is seen to use."""
        return "," * self._has_decimal_commas + "." * shows_decimals(self._numeric_cells(), ".")

    @cached_property
    def _has_decimal_commas(self) -> bool:
        return shows_decimals(self._numeric_cells(), ",")

    def _numeric_cells(self) -> list[Cells]:
        names = [*_LABELS, *map(own_name, self.names.named.groups)]
        others = {*self._positions.values()} - {self._positions.get(name) for name in names}
        return [cells for at in others if (cells := self._source[at][1]) is not None]

    def flags(self, name: str) -> Bools:
        if pa.types.is_boolean((cells := self.cells(name)).type):
            return as_numpy(cells)
        spellings = Spellings.of(cells)
        is_true, is_false = (spellings.match(x)[spellings.codes] for x in (_TRUE, _FALSE))
        self.refuse(~(is_true | is_false), name, "write true or false (or yes and no, or 1 and 0)")
        return is_true

    def labels(self, name: str, *, named: bool = True) -> Labels:
        """Without `named` they are identifiers, which are only told apart."""
        labels = read_labels([self.cells(name)], named=named, may_say_none=not named)
        self.refuse(labels.codes < 0, name, "a label is needed here; fill it in")
        return labels
