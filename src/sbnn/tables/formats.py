"""CSV, Parquet and spreadsheets, each as named columns that can be read a chunk at a time."""

import glob
from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from sbnn.errors import InputError, listed
from sbnn.numerics.chunks import slices
from sbnn.tables.frames import check_names, loose
from sbnn.tables.header import ROWS_SEARCHED, SPACES, column_names, find_dialect, find_header

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
_CHUNK_CELLS = 500_000
_DUCKDB_VECTOR = 2048
Query = Callable[[duckdb.DuckDBPyConnection, bool], None]
Chunks = Iterator[pd.DataFrame]


class RawTable(NamedTuple):
    """`chunks(as_text)` gives frames whose index is the row's number in the file.

    Only Parquet has `types`, and only it gives anything but text when not asked to.
    """

    names: list[str]
    chunks: Callable[[bool], Chunks]
    types: dict[str, str]


def connect(scratch: Path) -> duckdb.DuckDBPyConnection:
    settings: dict[str, Any] = {"memory_limit": "700MB", "temp_directory": str(scratch)}
    connection = duckdb.connect(config=settings | {"autoinstall_known_extensions": False})
    return connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")


def open_text(path: Path, scratch: Path, expected: Collection[str], encoding: str) -> RawTable:
    """The rows are copied to `scratch` as plain UTF-8, so that DuckDB sees one kind of file."""
    body = scratch / "rows.csv"
    with path.open(encoding=encoding) as source, body.open("w", -1, "utf-8", newline="") as copy:
        head = list(islice(source, ROWS_SEARCHED))
        separator, header = find_dialect(head, expected)
        lines = chain(head[header.end :], source)
        spaced = (" ".join(line.split()) + "\n" for line in lines)
        copy.writelines(spaced if separator == SPACES else lines)
    # A separator at the end of each line leaves a last name blank, over a column that may be too.
    width = len(header.cells) + 1
    check_names(column_names(header.cells, width - 1))

    def query(connection: duckdb.DuckDBPyConnection, as_text: bool) -> None:
        connection.execute(
            "FROM read_csv(?, delim = ?, columns = ?, header = false, auto_detect = false, "
            "quote = '\"', escape = '\"', nullstr = '\x01', null_padding = true, "
            "parallel = false, hive_partitioning = false, max_line_size = 16000000)",
            [glob.escape(str(body)), separator, {f"c{at}": "VARCHAR" for at in range(width)}],
        )

    def chunks(as_text: bool) -> Chunks:
        return _fetch(query, as_text, scratch, width, header.end + 1)

    return _text_table(header.cells, chunks)


def open_spreadsheet(path: Path, expected: Collection[str], sheet: str | None) -> RawTable:
    try:
        book = CalamineWorkbook.from_path(path)
        names = [name for name in book.sheet_names if sheet is None or loose(name) == loose(sheet)]
        if not names:
            sheets = listed(book.sheet_names)
            raise InputError(f"There is no sheet {sheet!r}. The sheets are {sheets}.")
        grids = {n: book.get_sheet_by_name(n).to_python(skip_empty_area=False) for n in names}
    except CalamineError as error:
        raise InputError(f"It is not a readable spreadsheet ({error}).") from error
    headers = {}
    for name, grid in grids.items():
        top = [([*map(_cell_text, row)], at) for at, row in enumerate(grid[:ROWS_SEARCHED], 1)]
        if top or len(grids) == 1:
            headers[name] = find_header(top, expected)
    most = max((header.matches for header in headers.values()), default=0)
    fitting = [name for name, header in headers.items() if header.matches == most]
    if len(fitting) != 1:
        raise InputError(f"Choose one of the sheets {listed(fitting or names)} with --sheet.")
    header, rows = headers[fitting[0]], grids[fitting[0]]

    def chunks(as_text: bool) -> Chunks:
        for piece in slices(len(rows) - header.end, 1 + _CHUNK_CELLS // len(header.cells)):
            cells = [[*map(_cell_text, row), ""] for row in rows[header.end :][piece]]
            numbers = header.end + piece.start + 1 + np.arange(len(cells))
            yield pd.DataFrame(cells, numbers, range(len(header.cells) + 1), dtype=object)

    return _text_table(header.cells, chunks)


def open_parquet(path: Path, scratch: Path) -> RawTable:
    source = "read_parquet(?, hive_partitioning = false)"
    arguments = [glob.escape(str(path.resolve()))]
    with connect(scratch) as connection:
        described = connection.execute(f"DESCRIBE FROM {source}", arguments).fetchall()
    types = {name: kind for name, kind, *_ in described}
    check_names(list(types))

    def query(connection: duckdb.DuckDBPyConnection, as_text: bool) -> None:
        connection.execute(f"SELECT COLUMNS(*){'::VARCHAR' * as_text} FROM {source}", arguments)

    def chunks(as_text: bool) -> Chunks:
        frames = _fetch(query, as_text, scratch, len(types), 1)
        return (frame.set_axis(list(types), axis=1) for frame in frames)

    return RawTable(list(types), chunks, types)


def _fetch(query: Query, as_text: bool, scratch: Path, width: int, row: int) -> Chunks:
    with connect(scratch) as connection:
        query(connection, as_text)
        while len(frame := connection.fetch_df_chunk(1 + _CHUNK_CELLS // width // _DUCKDB_VECTOR)):
            yield frame.set_axis(pd.RangeIndex(row, row + len(frame)))
            row += len(frame)


def _text_table(header: list[str], chunks: Callable[[bool], Chunks]) -> RawTable:
    """Blank margins, blank rows, comments and repeated headers are dropped; a ragged row is an
    error. `chunks` has one column more than the header, and gaps where a row ended early."""
    top = next(chunks(True), pd.DataFrame(columns=range(len(header) + 1))).fillna("")
    used = [at for at, name in enumerate(header) if name or top.iloc[:, at].str.strip().any()]
    names = [column_names(header, len(header))[at] for at in used]
    check_names(names)
    unused = [at for at in range(len(header) + 1) if at not in used]

    def tidy(frame: pd.DataFrame) -> pd.DataFrame:
        first = frame.iloc[:, used[0]].fillna("").str.strip()
        last = frame.iloc[:, used[-1]]
        # Only a row that starts or ends oddly needs a closer look.
        odd = frame[first.isin(["", header[used[0]]]) | last.isna() | (last == "")]
        cells = odd.fillna("").astype(object).map(str.strip).iloc[:, used]
        filled = (cells != "").sum(axis=1)
        comment = (filled == 1) & cells.iloc[:, 0].astype(str).str.startswith("#") & (len(used) > 1)
        repeated = (cells == [header[at] for at in used]).all(axis=1)
        frame = frame.drop(index=odd.index[(filled == 0) | comment | repeated])
        spare = frame.iloc[:, unused].fillna("")
        surplus = (spare != "").any(axis=1)
        surplus[surplus] = spare[surplus].astype(object).map(str.strip).ne("").any(axis=1)
        for fault, rows in (("fewer", frame.iloc[:, used[-1]].isna()), ("more", surplus)):
            if rows.any():
                start = listed(frame[rows].iloc[0].dropna(), 4)
                raise InputError(
                    f"Row {rows.idxmax()} ({start}) has {fault} cells than the header's "
                    f"{len(names)}. Remove it if it is a note, and put quotes around cells that "
                    "hold the separator."
                )
        return frame.iloc[:, used].set_axis(names, axis=1)

    return RawTable(names, lambda as_text: filter(len, map(tidy, chunks(as_text))), {})


class Cell(str):
    """A spreadsheet's cell as text, which keeps its own `value`."""

    __slots__ = ("value",)
    value: object


def _cell_text(value: object) -> str:
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e16
    cell = Cell(f"{value:.0f}" if whole else value)
    cell.value = value
    return cell
