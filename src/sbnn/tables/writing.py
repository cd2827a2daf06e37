"""Writing a table a chunk at a time, so that the file appears only when it is whole."""

import glob
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

import duckdb
import pandas as pd

from sbnn.errors import InputError
from sbnn.files import atomic_path, check_writable
from sbnn.tables import formats
from sbnn.tables.workbooks import write_workbook

XLSX = ".xlsx"
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def inert(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def check_output(path: Path | None) -> None:
    if path and check_writable(path).suffix.lower() in set(formats.SPREADSHEETS) - {XLSX}:
        raise InputError(f"Cannot write {path}: name a .csv, .tsv, .xlsx or .parquet file.")


def write_table(frames: Iterable[pd.DataFrame], path: Path | None, types: dict[str, str]) -> None:
    """CSV to standard output without a `path`. In Parquet, text gets its `types` back."""
    if path is None:
        return _write_text(frames, sys.stdout, ",")
    with atomic_path(path) as scratch:
        if path.suffix.lower() in formats.PARQUET:
            return _write_parquet(frames, scratch, types)
        if path.suffix.lower() == XLSX:
            return write_workbook(frames, scratch)
        with scratch.open("w", encoding="utf-8", newline="") as file:
            return _write_text(frames, file, "\t" if path.suffix.lower() == ".tsv" else ",")


def _write_text(frames: Iterable[pd.DataFrame], file: TextIO, separator: str) -> None:
    for at, frame in enumerate(frames):
        frame.to_csv(file, sep=separator, header=not at, index=False, lineterminator="\n")


def _write_parquet(frames: Iterable[pd.DataFrame], path: Path, types: dict[str, str]) -> None:
    """A part for each chunk, then all parts into one file: neither step holds the whole table."""
    parts = []
    try:
        with formats.connect(path.parent) as connection:
            for at, frame in enumerate(frames):
                columns = []
                for place, (name, dtype) in enumerate(frame.dtypes.items()):
                    column = duckdb.ColumnExpression(f"c{place}")
                    if dtype.kind == "O":
                        column = column.cast(connection.sqltype(types.get(name, "VARCHAR")))
                    columns.append(column.alias(name))
                numbered = frame.set_axis([f"c{place}" for place in range(len(columns))], axis=1)
                parts.append(str(path.with_name(f"part-{at}")))
                connection.from_df(numbered).select(*columns).write_parquet(parts[-1])
            whole = connection.read_parquet(list(map(glob.escape, parts)), hive_partitioning=False)
            whole.write_parquet(str(path))
    except duckdb.Error as error:
        raise InputError(f"Cannot write {path.name}: {error}") from error
