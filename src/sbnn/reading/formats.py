"""The kinds of file, and the `RawTable` as which each is opened."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

import pandas as pd

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# The spreadsheets to which rows can be added.
APPENDABLE = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
# For each ending, the module whose `open` reads and writes it.
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_CHUNK_CELLS = 500_000
Chunks = Iterator[pd.DataFrame]


class Layout(NamedTuple):
    """Where a table lies in a workbook. `header` and `columns` count from 1. `waiting` has the row
    and column, from 0, of each formula whose readings are still blank."""

    sheet: str
    header: int
    columns: Mapping[str, int]
    waiting: Collection[tuple[int, int]]


class RawTable(NamedTuple):
    """`chunks(as_written)` gives frames whose index is the row's line in the file. A table with no
    rows gives none. Between rows of data, some may be `empty`, and some `summaries`.

    Only a text file has a `separator`, and only its cells are all text. `faults` say why a column
    cannot be read. `merged` has the address of a column's first number that is merged over several
    rows. A file is `annotated` if it holds more than the table.
    """

    names: list[str]
    chunks: Callable[[bool], Chunks]
    separator: str = ""
    empty: Collection[int] = ()
    summaries: Collection[int] = ()
    faults: Mapping[str, str] = {}
    merged: Mapping[str, str] = {}
    annotated: bool = False
    layout: Layout | None = None


def chunk_rows(width: int) -> int:
    return 1 + _CHUNK_CELLS // max(width, 1)
