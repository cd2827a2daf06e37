"""What every kind of file is opened as."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

import pandas as pd

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
# For each ending, the module whose `open` reads and writes it.
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_CHUNK_CELLS = 500_000
Chunks = Iterator[pd.DataFrame]


class RawTable(NamedTuple):
    """`chunks(as_written)` gives frames whose index is the row's line in the file. A table with no
    rows gives none. Between rows of data, some may be `empty`, and some `summaries`.

    Only a text file has a `separator`, and only its cells are all text. `faults` say why a column
    cannot be read, and `merged` has a column's first number that spans several rows. A file is
    `annotated` if it holds more than the table.
    """

    names: list[str]
    chunks: Callable[[bool], Chunks]
    separator: str = ""
    empty: Collection[int] = ()
    summaries: Collection[int] = ()
    faults: Mapping[str, str] = {}
    merged: Mapping[str, str] = {}
    annotated: bool = False


def chunk_rows(width: int) -> int:
    return 1 + _CHUNK_CELLS // max(width, 1)
