"""A table's columns as numbers, flags, labels or times, with each fault located."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from opelab.data.arrays import Array, Bools, Floats, Ints, factorize
from opelab.data.reading.names import renamed
from opelab.data.reading.sources import open_source
from opelab.data.reading.sql import explained, literal
from opelab.errors import DataError

MAX_ROWS, CELLS_AT_ONCE = 10**8, 10**7
_NUMERIC = ("tinyint", "smallint", "integer", "bigint", "hugeint", "float", "double", "decimal")
_TRUE, _FALSE = (
    "'true', 't', 'yes', 'y', '1', '1.0', '1,0'",
    "'false', 'f', 'no', 'n', '0', '0.0', '0,0', ''",
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_CALENDARS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
)


class Labels(NamedTuple):
    codes: Ints  # (rows,) places in `values`, or -1 for an empty cell
    values: Array  # sorted whole numbers, or sorted text


class Table:
    def __init__(
        self, source: object, mapping: Mapping[str, str], landmark: str, name: str = "the frame"
    ) -> None:
        """`landmark` is a column that tells the header from a title above it."""

        def is_header(cells: list[str]) -> bool:
            try:
                return landmark in dict(renamed(cells, mapping, "")) and sum(map(bool, cells)) > 1
            except DataError:
                return False

        self._source = open_source(source, is_header, name)
        self.name, self.place = self._source.name, self._source.place
        self.headers = [header for header, _ in self._source.columns]
        positions = renamed(self.headers, mapping, self.name)
        self._positions = dict(positions)
        self._read: set[str] = set()
        self._repeated = {n for n, count in Counter(n for n, _ in positions).items() if count > 1}
        self.n_rows: int = self._aggregate("count(*)")
        if not 0 < self.n_rows <= MAX_ROWS:
            problem = f"it has {self.n_rows:,} rows; give from 1 to {MAX_ROWS:,}, in whole episodes"
            raise DataError(problem, place=self.name)

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    def family(self, prefix: str) -> list[str]:
        return [name for name in self._positions if name.startswith(prefix) and name != prefix]

    def unread(self) -> list[str]:
        return [self.header(name) for name in self._positions if name and name not in self._read]

    def header(self, name: str) -> str:
        return self.headers[self._positions[name]].strip() if name in self else f"{name}_*"

    def refuse(self, bad: Bools, name: str, problem: str) -> None:
        if bad.any():
            self.fail(int(bad.argmax()), name, problem)

    def fail(self, row: int, name: str, problem: str) -> NoReturn:
        ((text,),) = self._source.relation.project(self._text(name)).limit(1, row).fetchall()
        found = f"found '{text[:60]}'" if text else "the cell is empty"
        raise DataError(f"{found}: {problem}", column=self.header(name), place=self.place(row))

    def numbers(self, name: str, *, optional: bool = False) -> Floats:
        """With `optional`, an empty cell is NaN."""
        return self.checked_numbers(name, self.try_numbers(name), optional=optional)

    def checked_numbers(self, name: str, values: Floats, *, optional: bool) -> Floats:
        """What `try_numbers` gave, unless a cell could not be read."""
        bad = self.unreadable(name, values) if optional else np.isnan(values)
        self.refuse(bad, name, "a number is needed here; fill it in")
        if not self._is_typed(name):
            self._check_commas(name)
        return values

    def try_numbers(self, name: str) -> Floats:
        return next(self.each_as_numbers([name]))

    def each_as_numbers(self, names: Sequence[str]) -> Iterator[Floats]:
        """NaN where a cell is not a number. Many at a time, since planning a query costs as much
        as the table is wide."""
        size = max(CELLS_AT_ONCE // self.n_rows, 1)
        for first in range(0, len(names), size):
            batch = enumerate(map(self._as_number, names[first : first + size]))
            with explained(self.name):
                query = self._source.relation.project(", ".join(f"{x} as x{i}" for i, x in batch))
                columns = query.fetchnumpy()
            yield from map(np.asarray, columns.values())

    def _as_number(self, name: str) -> str:
        sql = self._sql(name)
        if not self._is_typed(name):
            text = f"replace(replace(lower({self._text(name)}), ',', '.'), chr(8722), '-')"
            percent = f"try_cast(trim(rtrim({text}, '%')) as double) / 100"
            words = f"when {text} in ('true', 'yes') then 1 when {text} in ('false', 'no') then 0"
            rest = f"case when ends_with({text}, '%') then {percent} {words} end"
            sql = f"coalesce(try_cast({sql} as double), try_cast({text} as double), {rest})"
        return f"coalesce(({sql})::double, 'nan')"

    def unreadable(self, name: str, values: Floats) -> Bools:
        """Where `try_numbers` gave NaN for a cell that is not empty."""
        unread = np.isnan(values)
        return unread & (unread.any() and not self._is_typed(name) and ~self.empty(name))

    def empty(self, name: str) -> Bools:
        return self._fetch(f"lower({self._text(name)}) in ('', 'nan', 'na', 'n/a', 'null', 'none')")

    def flags(self, name: str) -> Bools:
        if self._type(name) == "boolean":
            return self._fetch(f"coalesce({self._sql(name)}, false)")
        text = f"lower({self._text(name)})"
        meaning = f"case when {text} in ({_TRUE}) then 1 when {text} in ({_FALSE}) then 0 end"
        values = self._fetch(f"coalesce({meaning}, 2)::tinyint")
        self.refuse(values == 2, name, "write true or false (or yes and no, or 1 and 0)")
        return values == 1

    def labels(self, name: str, *, optional: bool = False, named: bool = True) -> Labels:
        """Without `named`, text labels are only told apart."""
        text, sql = self._text(name), self._sql(name)
        is_plain = f"try_cast({sql} as bigint)::varchar is not distinct from {sql}::varchar"
        if self._is_typed(name) or self._aggregate(f"bool_and({is_plain})"):
            sql = sql if self._is_typed(name) else f"{sql}::bigint"
            missing = f"coalesce(isnan({sql}::double), true)"
            is_whole, whole = f"{sql} = try_cast({sql} as bigint)", f"try_cast({sql} as bigint)"
        else:
            missing = f"{text} in ('', 'nan', 'NaN')"
            is_whole = f"regexp_full_match({text}, '(0|-?[1-9][0-9]{{0,17}})([.,]0)?')"
            whole = f"try_cast(regexp_extract({text}, '-?[0-9]+') as bigint)"
        absent = self._fetch(missing)
        if not optional:
            self.refuse(absent, name, "a label is needed here; fill it in")
        if self._aggregate(f"bool_and({missing} or coalesce({is_whole}, false))"):
            values, codes = factorize(self._fetch(f"coalesce({whole}, 0)"))
        else:
            values, codes = np.unique(self._fetch(f"hash({text})"), return_inverse=True)
            if named:
                distinct = self._source.relation.project(f"{text} as text").distinct()
                texts = distinct.order("hash(text)").fetchnumpy()["text"].astype(object)
                values, rank = np.unique(texts, return_inverse=True)
                codes = rank[codes]
        return Labels(np.where(absent, -1, codes) if optional else codes, values)

    def times(self, name: str) -> list[Ints]:
        """Each way in which the whole column reads as dates or times."""
        text = self._text(name)
        readings = [f"try_cast({text} as timestamptz)", f"try_cast({text} as time)"]
        for calendar in _CALENDARS:
            formats = ", ".join(literal(calendar + clock) for clock in _CLOCKS)
            readings.append(f"try_strptime({text}, [{formats}])")
        first_row = self._source.relation.limit(1).project(
            ", ".join(f"{r} is not null" for r in readings)
        )
        fitting = [r for r, fits in zip(readings, first_row.fetchall()[0], strict=True) if fits]
        if readings[0] in fitting and self._aggregate(
            f"bool_and(regexp_matches({text}, '^[0-9]{{4}}'))"
        ):
            fitting = readings[:1]
        never = np.iinfo(np.int64).max
        found = [self._fetch(f"coalesce(epoch_us({reading}), {never})") for reading in fitting]
        if not (whole := [times for times in found if (times != never).all()]):
            row = max((int((times == never).argmax()) for times in found), default=0)
            self.fail(row, name, "give a number, or a time such as 2024-03-01 14:30:00")
        return whole

    def _check_commas(self, name: str) -> None:
        """In 1,250 the comma may mark decimals or thousands. The rest of the table must say."""
        if not self._has_commas:
            return
        commas = self._fetch(f"coalesce(contains({self._sql(name)}::varchar, ','), false)")
        if commas.any() and not self._commas_are_decimal:
            problem = "the comma may mark decimals or thousands; write 1.25 or 1250"
            self.refuse(commas, name, problem)
        grouped = (
            f"regexp_full_match({self._sql(name)}::varchar, ' *-?[1-9][0-9]{{0,2}}[.][0-9]{{3}} *')"
        )
        if self._commas_are_decimal:
            problem = (
                "other decimals have commas, so the point may mark thousands; write 1250 or 1,25"
            )
            self.refuse(self._fetch(f"coalesce({grouped}, false)"), name, problem)

    @cached_property
    def _has_commas(self) -> bool:
        tests = (f"contains({sql}::varchar, ',')" for _, sql in self._source.columns)
        return bool(self._aggregate(f"bool_or({' or '.join(tests)})"))

    @cached_property
    def _commas_are_decimal(self) -> bool:
        texts = (f"trim({sql}::varchar, ' %')" for _, sql in self._source.columns)
        decimal, thousands = "-?[0-9]+,[0-9]+([eE][+-]?[0-9]+)?", "-?[1-9][0-9]{0,2},[0-9]{3}"
        match = "regexp_full_match({}, '{}')".format
        tests = (f"({match(text, decimal)} and not {match(text, thousands)})" for text in texts)
        return bool(self._aggregate(f"bool_or({' or '.join(tests)})"))

    def _sql(self, name: str) -> str:
        if name in self._repeated:
            raise DataError("two columns have this name; rename one", column=name, place=self.name)
        self._read.add(name)
        return self._source.columns[self._positions[name]][1]

    def _text(self, name: str) -> str:
        text = f"{self._sql(name)}::varchar"
        if self._types[self._positions[name]] == "JSON":
            text = f"({self._sql(name)} ->> '$')"
        return f"trim(coalesce({text}, ''), ' ' || chr(9) || chr(160))"

    def _type(self, name: str) -> str:
        self._sql(name)
        return self._types[self._positions[name]].id

    @cached_property
    def _types(self) -> list[Any]:
        columns = (f"{sql} as x{index}" for index, (_, sql) in enumerate(self._source.columns))
        return list(self._source.relation.project(", ".join(columns)).types)

    def _is_typed(self, name: str) -> bool:
        return self._type(name).removeprefix("u") in _NUMERIC

    def _fetch(self, sql: str) -> Array:
        with explained(self.name):
            return np.asarray(self._source.relation.project(f"{sql} as x").fetchnumpy()["x"])

    def _aggregate(self, sql: str) -> Any:
        with explained(self.name):
            return self._source.relation.aggregate(sql).fetchall()[0][0]
