"""What every kind of file is opened as."""

from collections.abc import Callable, Iterator, Mapping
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
    rows gives none.

    Only a text file has a `separator`, and only its cells are all text. `faults` say why a column
    cannot be read.
    """

    names: list[str]
    chunks: Callable[[bool], Chunks]
    separator: str = ""
    faults: Mapping[str, str] = {}


def chunk_rows(width: int) -> int:
    return 1 + _CHUNK_CELLS // max(width, 1)
