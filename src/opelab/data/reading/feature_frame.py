"""A log's states as the data frame that a user's model was fitted to."""

from typing import Any

import numpy as np
import pyarrow as pa

from opelab.data.arrays import Ints
from opelab.data.reading.labels import NO_VALUE, Spellings
from opelab.data.reading.numerals import read_numbers
from opelab.data.reading.source import Cells, taken
from opelab.data.reading.table import Table


def feature_frame(table: Table, source: Any, names: list[str], rows: Ints) -> Any:
    """With the user's own headers, values and types. Our features would not do: there "yes" is 1,
    and a model that was fitted to the word may take that for a category it has never seen."""
    import pandas

    columns = {}
    for name in names:
        cells = taken(table.cells(name), rows)
        is_text = table.is_text and cells.type == pa.large_string()
        columns[table.header(name)] = _as_pandas_reads(cells) if is_text else cells.to_pandas()
    frame = pandas.DataFrame(columns)
    if isinstance(source, pandas.DataFrame):
        return frame.astype({x: kind for x, kind in source.dtypes.items() if x in columns})
    return frame


def _as_pandas_reads(cells: Cells) -> Any:
    spellings, numbers = Spellings.of(cells), read_numbers(cells)
    is_blank, values = spellings.match(NO_VALUE), numbers.values
    if spellings.match("(?i)^(true|false)$").all():
        return values == 1
    is_numeric = numbers.unreadable is None or not numbers.unreadable.any()
    if is_numeric and (is_blank | spellings.match(r"\d")).all():
        return values.astype(np.int64) if spellings.match(r"^-?\d{1,15}$").all() else values
    return spellings.texts.to_pandas().mask(is_blank).array[spellings.codes]
