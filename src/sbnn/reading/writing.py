"""Writing a table a chunk at a time, so that the file appears only when it is whole."""

import re
import sys
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from sbnn.errors import InputError
from sbnn.files import atomic_path, check_writable
from sbnn.reading import formats
from sbnn.reading.workbooks import write_workbook

_XLSX = ".xlsx"
# The endings that can be written. Under another, such as .json, a file's name would mislead.
_ENDINGS = re.compile(r"(\.(csv|tsv|txt|dat|out|tmp))?(\.(gz|bz2|xz))?|\.(xlsx|parquet|pq)")
# Text that a spreadsheet would run, unless it is a number or a dash.
_FORMULA = re.compile(r"(?!\s*(?:[-+]?[\d.,]+(?:[eE][-+]?\d+)?%?|[-+]+)\s*\Z)(?:\s*[-=+@]|[\t\r])")


class Dialect(NamedTuple):
    """How a text file is written. Without a `separator`, the file's ending decides."""

    separator: str = ""
    decimal: str = "."
    encoding: str = "utf-8"


PLAIN = Dialect()


def check_output(path: Path | None) -> None:
    ending = check_writable(path).suffix.lower() if path else ""
    if path and ending in formats.COMPRESSIONS:
        ending = Path(path.stem).suffix.lower() + ending
    if not _ENDINGS.fullmatch(ending):
        raise InputError(f"Cannot write {path}: name a .csv, .tsv, .xlsx or .parquet file.")


def write_table(
    table: pd.DataFrame | Iterable[pd.DataFrame],
    path: Path | None,
    unchanged: Collection[str] = (),
    numbers_in_text: bool = False,
    dialect: Dialect = PLAIN,
) -> None:
    """Write in the format that `path` ends in or, without a path, CSV to standard output. In text,
    a cell that a spreadsheet would run gets an apostrophe, except in `unchanged` columns. With
    `numbers_in_text`, a workbook stores texts such as "1.5" as numbers."""
    frames = [table] if isinstance(table, pd.DataFrame) else table
    if path is None:
        return _write_text(frames, sys.stdout, Dialect(","), unchanged)
    ending = path.suffix.lower()
    with atomic_path(path) as scratch:
        if ending in formats.PARQUET:
            return _write_parquet(frames, scratch, typed=isinstance(table, pd.DataFrame))
        if ending == _XLSX:
            return write_workbook(frames, scratch, numbers_in_text)
        separator = "\t" if ".tsv" in map(str.lower, path.suffixes[-2:]) else ","
        opener = import_module(formats.COMPRESSIONS.get(ending, "io")).open
        with opener(scratch, "wt", encoding=dialect.encoding, newline="") as file:
            return _write_text(
                frames, file, dialect._replace(separator=dialect.separator or separator), unchanged
            )


def _write_text(
    frames: Iterable[pd.DataFrame], file: TextIO, dialect: Dialect, unchanged: Collection[str]
) -> None:
    for at, frame in enumerate(frames):
        worded = [n for n, own in frame.dtypes.items() if own.kind in "OU" and n not in unchanged]
        inert = {name: pd.Series(map(_inert, frame[name]), frame.index, object) for name in worded}
        names = [name if name in unchanged else _inert(name) for name in frame.columns]
        pd.DataFrame(dict(frame.items()) | inert).to_csv(
            file,
            sep=dialect.separator,
            decimal=dialect.decimal,
            header=not at and names,
            index=False,
            lineterminator="\n",
        )


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _write_parquet(frames: Iterable[pd.DataFrame], path: Path, typed: bool) -> None:
    """Columns of objects become text, unless `typed` says that one frame holds all the rows."""
    with ExitStack() as stack:
        writer = None
        for frame in frames:
            table = pa.table({str(name): _as_arrow(own, typed) for name, own in frame.items()})
            writer = writer or stack.enter_context(parquet.ParquetWriter(path, table.schema))
            writer.write_table(table.cast(writer.schema))


def _as_arrow(column: pd.Series, typed: bool) -> pa.Array:
    if column.dtype != object:
        return pa.array(column)
    with suppress(pa.ArrowException, OverflowError):
        if typed and column.notna().any():
            return pa.array(column)
    return pa.array(column.map(str, na_action="ignore").astype(object), pa.string())
