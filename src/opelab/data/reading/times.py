"""Cells as dates, times or durations. A cell is read whole, or not at all."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opelab.data.arrays import Array, Bools, Ints
from opelab.data.reading.labels import Spellings
from opelab.data.reading.source import Cells, as_numpy, cast, is_null

DAY = 86_400  # seconds
_MONTHS = "january february march april may june july august september october november december"
_REWRITES = (
    (r"[\s\x{a0}\x{202f}]+", " "),
    (r"(\d ?)z$", r"\1+00"),
    (r"^([a-z]+ [a-z]+ \d+) (\d+:.*) (\d{4})$", r"\1 \3 \2"),  # Unix puts the year last
)
_PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    r"(?:(?P<days>[+-]?\d+) days?,? ?\+?|(?P<packed>\d{8})"
    r"|(?P<first>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/. ]) ?"
    r"(?P<second>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/.,]? ?(?P<third>\b\d{1,4}))?"
    r"(?:(?:^|t|,? (?:at )?|\b)(?P<hour>\d+)(?::(?P<minute>\d\d)(?::(?P<seconds>\d\d))?"
    r"(?:[.,](?P<fraction>\d{1,9})\d*)?)? ?(?:(?P<half>[ap])\.?m\b\.?)?"
    r"(?: ?(?:utc|gmt)?(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
    r"(?: ?[\[(]?(?P<zone>[a-z][a-z_/ ]*)[\])]?)?)?$"
)
# Hours from UTC. Some names mean other zones elsewhere, and count only beside their partner.
_ZONES = {
    **{"utc": 0, "gmt": 0, "bst": 1, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3},
    **{"ast": -4, "adt": -3, "est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6},
    **{"pst": -8, "pdt": -7, "akst": -9, "akdt": -8, "hst": -10, "jst": 9, "kst": 9},
    **{"aest": 10, "aedt": 11, "acst": 9.5, "acdt": 10.5, "nzst": 12, "nzdt": 13},
}
_PARTNERS = {"bst": "gmt", "ast": "adt", "cst": "cdt"}


class Times(NamedTuple):
    """All arrays are (rows,)."""

    readings: list[Ints]  # each way in which every cell can be read
    unreadable: Bools  # if there is none, under the way that fits best
    zones: Ints | None = None  # only times with the same number can be compared
    ticks_a_day: int = 0  # if they are times of day, with no date


def read_times(cells: Cells) -> Times:
    if cells.type == pa.large_string():
        # Arrow reads ISO 8601 alone, and only if all cells have an offset or none has.
        for kind in pa.timestamp("ns"), pa.timestamp("ns", "UTC"):
            with suppress(pa.ArrowInvalid):
                return read_times(cast(cells, kind))
    if not pa.types.is_temporal(cells.type):
        return _spelt_out(Spellings.of(cells))
    is_clock, missing = pa.types.is_time(cells.type), is_null(cells)
    cells = cells.cast(pa.time64("ns")) if is_clock else cells
    ticks = as_numpy(cells.cast(pa.int64() if cells.type.bit_width == 64 else pa.int32()))
    readings = [] if missing.any() else [ticks.astype(np.int64)]
    return Times(readings, missing, ticks_a_day=DAY * 10**9 * is_clock)


class _Fields:
    """The pattern's groups, for each distinct cell."""

    def __init__(self, texts: pa.Array) -> None:
        plain = pc.utf8_lower(texts)
        for pattern, replacement in _REWRITES:
            plain = pc.replace_substring_regex(plain, pattern, replacement)
        self._groups = pc.extract_regex(plain, _PATTERN)
        self.matched = ~is_null(self._groups)

    def text(self, name: str) -> tuple[Array, Ints]:
        codes, texts = Spellings.of(pc.struct_field(self._groups, name))
        return np.array(texts.to_pylist(), dtype=str), codes

    def length(self, name: str) -> Ints:
        return as_numpy(pc.binary_length(pc.struct_field(self._groups, name)))

    def equals(self, name: str, text: str) -> Bools:
        texts, codes = self.text(name)
        return (texts == text)[codes]

    def number(self, name: str) -> Ints:
        """0 where there is none."""
        texts = pc.struct_field(self._groups, name)
        digits = pc.replace_substring_regex(texts, r"^\+|^(\D*|.{13,})$", "0")
        return as_numpy(digits.cast(pa.int64()))

    def month(self, name: str) -> Ints:
        """From 1 for a month's name, 0 for a number, and -1 for any other word."""
        texts, codes = self.text(name)
        months = list(enumerate(_MONTHS.split(), 1))
        found = [next((n for n, x in months if x.startswith(text)), -1) for text in texts]
        return np.where(np.strings.isalpha(texts), found, 0)[codes]


def _spelt_out(spellings: Spellings) -> Times:
    fields, rows = _Fields(spellings.texts), spellings.codes
    has_date = (fields.length("first") > 0) | (fields.length("packed") > 0)
    has_days = fields.length("days") > 0
    clock, is_valid = _clock(fields, has_date | has_days)
    offsets, zones = _offsets(fields)
    # Dates do not compare with mere times of day, so the first row decides which these are.
    is_valid &= fields.matched & (has_date == has_date[rows[0]])
    nanoseconds = fields.number("fraction") * 10 ** (9 - fields.length("fraction"))

    fits, usual, unusual = [], list[Ints](), list[Ints]()
    ways = _days(fields) if has_date.any() else [(fields.number("days"), True, True)]
    for days, is_date, is_usual in ways:
        fits.append(is_valid & is_date)
        if fits[-1].all():
            (usual if is_usual else unusual).append(days * DAY + clock - offsets)
    # An unusual order is a rival only if it brings the dates closer together.
    shortest = min(map(np.ptp, usual), default=np.inf)
    rivals = [*usual, *(seconds for seconds in unusual if np.ptp(seconds) < shortest)]
    is_short = (fields.length("seconds") == 0) & (fields.length("half") == 0)
    if rivals and not (has_date | has_days).any() and not is_short.all():
        rivals.append(np.where(is_short, clock // 60, clock))  # 59:30 before 1:00:10
    ticks = 10**9 if all(np.ptp(x) < 9 * 10**9 for x in rivals) else 10**6  # what 64 bits hold
    readings = [((x - x.min()) * ticks + nanoseconds // (10**9 // ticks))[rows] for x in rivals]
    unreadable = ~max(fits, key=np.count_nonzero)[rows]
    is_clock = not (has_date | has_days).any() and clock.max() < DAY
    return Times(readings, unreadable, zones[rows], DAY * ticks if is_clock else 0)


def _clock(fields: _Fields, may_be_absent: Bools) -> tuple[Ints, Bools]:
    """Seconds, and whether they are valid. A duration may have any number of hours."""
    hour, minute, second = map(fields.number, ("hour", "minute", "seconds"))
    has_half, has_minute = fields.length("half") > 0, fields.length("minute") > 0
    is_valid = np.where(fields.length("hour") > 0, has_minute | has_half, may_be_absent)
    is_valid &= (minute < 60) & (second <= 60) & (~has_half | (hour <= 12))
    is_valid &= ~may_be_absent | (hour <= 24)
    hour = np.where(has_half, hour % 12 + 12 * fields.equals("half", "p"), hour)
    return 3600 * hour + 60 * minute + second, is_valid


def _offsets(fields: _Fields) -> tuple[Ints, Ints]:
    """Seconds from UTC; and 0 where that is known, or else a number for the zone's name."""
    names, codes = fields.text("zone")
    known = {x: _ZONES[x] for x in names if x in _ZONES and _PARTNERS.get(x, x) in names}
    by_name = np.array([round(3600 * known.get(name, 0)) for name in names])[codes]
    sign, has_offset = np.where(fields.equals("sign", "-"), -1, 1), fields.length("sign") > 0
    offsets = sign * (3600 * fields.number("hours") + 60 * fields.number("minutes"))
    is_known = has_offset | np.isin(names, list(known))[codes]
    return np.where(has_offset, offsets, by_name), np.where(is_known, 0, codes + 1)


def _days(fields: _Fields) -> Iterator[tuple[Ints, Bools, bool]]:
    """For each order of day, month and year: days since 1970, where they are valid, and whether
    people usually write so. A month's name, or a long year in front, settles the order."""
    first, second, third, packed = map(fields.number, ("first", "second", "third", "packed"))
    named_first, named_second = fields.month("first"), fields.month("second")
    is_packed, has_short_year = fields.length("packed") > 0, fields.length("third") <= 2
    first = np.select([is_packed, named_first != 0], [packed // 10**4, named_first], first)
    second = np.select([is_packed, named_second != 0], [packed // 100 % 100, named_second], second)
    third = np.where(is_packed, packed % 100, third)
    orders = [(third, second, first), (third, first, second), (first, second, third)]
    is_settled = [first > 31, named_first != 0, named_second != 0]
    for order, is_usual in enumerate([True, not fields.equals("mark", ".").all(), False]):
        may_lead = order < 2 or has_short_year
        choice = np.select(is_settled, [2, 1, 0], order)
        year, month, day = (np.choose(choice, part) for part in zip(*orders, strict=True))
        year = np.where(year < 100, year + np.where(year < 69, 2000, 1900), year)
        months = 12 * (year - 1970) + np.array([month - 1, month])
        start, stop = months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
        is_date = (month >= 1) & (month <= 12) & (day >= 1) & (day <= stop - start)
        yield start + day - 1, is_date & (np.any(is_settled, axis=0) | may_lead), is_usual
