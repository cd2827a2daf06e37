"""Text files. Each is read once, so that a pipe will do, and its rows go to a scratch file."""

import csv
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from sbnn.errors import InputError
from sbnn.reading import aligned
from sbnn.reading.body import ROWS_SEARCHED, Body, Header, Line, find_header
from sbnn.reading.formats import COMPRESSIONS, Chunks, RawTable, chunk_rows

STANDARD_INPUT = Path("-")
_SEPARATORS = (",", ";", "\t", "|")
# The text type of pandas 3. pandas 2 would make an object of each cell, at several times the cost.
_TEXT = {pa.string(): pd.StringDtype("pyarrow", na_value=np.nan)}
# A line that is added after the last. It ends up inside a cell only if a quote never closes.
_END = "\x1a"
# This many lines at the top decide which of the columns without a name are in use.
_TOP = 1000
# First characters that may mean an empty row, a comment, or a header where two files were joined.
_ODD_STARTS = pa.array(["", " ", "#", "\ufeff"])
# Takes lines and the number of the line before them. Gives each row's last line number and `Line`.
Splitter = Callable[[Iterable[str], int], Iterator[tuple[int, Line]]]


def open_text(path: Path, scratch: Path, expected: Collection[str], encoding: str) -> RawTable:
    with _opened(path, encoding) as source:
        head = list(islice(source, ROWS_SEARCHED))
        header, separator, split = _layout(head, expected)
        lines = chain(head[header.end :], source)
        top, taken = _take(split, list(islice(lines, _TOP)), lines, header.end)
        body = Body(header, top)
        schema = pa.schema([*((name, pa.string()) for name in body.names), ("", pa.int64())])
        with pa.OSFile(str(scratch), "wb") as file, pa.ipc.new_stream(file, schema) as stream:
            stream.write(_as_arrow(body.rows(top), schema))
            while block := list(islice(lines, chunk_rows(len(header.cells)))):
                if columns := _plain_columns(block, separator, body):
                    numbers = np.arange(taken, taken := taken + len(block)) + 1
                    body.latest.extend(numbers[-_TOP:].tolist())
                    stream.write(pa.table([*columns, numbers], schema=schema))
                else:
                    rows, taken = _take(split, block, lines, taken)
                    stream.write(_as_arrow(body.rows(rows), schema))

    def frames() -> Chunks:
        with pa.OSFile(str(scratch)) as file:
            for batch in pa.ipc.open_stream(file):
                yield batch.to_pandas(types_mapper=_TEXT.get).set_index("").rename_axis(None)

    return body.table(frames)._replace(separator=separator)


def _opened(path: Path, encoding: str) -> TextIO:
    if path == STANDARD_INPUT:
        return open(sys.stdin.fileno(), encoding=encoding, closefd=False)
    module = import_module(COMPRESSIONS.get(path.suffix.lower(), "io"))
    return module.open(path, "rt", encoding=encoding)


def _layout(head: list[str], expected: Collection[str]) -> tuple[Header, str, Splitter]:
    """Choose the separator that gives the best header, or spaces if they show more of its names."""

    def header_by(separator: str) -> Header:
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        return find_header([(reader.line_num, cells) for cells in reader], expected)

    by_marks = zip(map(header_by, _SEPARATORS), _SEPARATORS, strict=True)
    header, separator = max(by_marks, key=lambda found: found[0].merit)
    by_spaces = (
        (find_header(list(aligned.as_headers(head, cell)), expected), cell)
        for cell in (aligned.PHRASE, aligned.WORD)
    )
    spaced, cell = max(by_spaces, key=lambda found: (found[0].matches, found[0].regular))
    if spaced.regular and spaced.matches > header.matches:
        return spaced, " ", partial(aligned.rows_under, head[spaced.end - 1], cell)
    return header, separator, partial(_rows, separator, len(header.cells))


def _take(
    split: Splitter, block: list[str], rest: Iterator[str], taken: int
) -> tuple[list[Line], int]:
    """The rows that start in the block, and the number of the line on which they end."""
    rows, end = [], taken + len(block)
    for last, row in split(chain(block, rest), taken):
        rows.append(row)
        if last >= end:
            return rows, last
    return rows, end


def _rows(
    separator: str, width: int, lines: Iterable[str], before: int
) -> Iterator[tuple[int, Line]]:
    """Split lines into rows, each of which is numbered by its first line."""
    reader = csv.reader(chain(lines, [_END]), delimiter=separator, skipinitialspace=True)
    last = before
    for cells in reader:
        first, last = last + 1, before + reader.line_num
        if last > first and any(_holds_rows(cell, separator, width) for cell in cells):
            raise InputError(
                f"Line {first} opens a quote that takes in the rows below it. Remove the "
                'stray ", or write out the value that it stands for.'
            )
        yield last, (first, [] if cells == [_END] else cells)


def _holds_rows(cell: str, separator: str, width: int) -> bool:
    """Whether a cell has swallowed whole rows, and is not just a text of several lines."""
    ends = cell.count("\n")
    whole_rows = cell.count(separator) == ends * (width - 1) > 0
    return cell.endswith(_END) or (
        whole_rows and (cell.count(separator) > 2 or cell[0] in (separator, "\n"))
    )


def _plain_columns(block: list[str], separator: str, body: Body) -> list[pa.ChunkedArray] | None:
    """Split the block with Arrow, which is faster; None unless each line is plainly one row."""
    # One more line is added: a quote left open swallows it, which the count of rows then shows.
    text, names = "".join([*block, "\n", block[0]]), body.names
    if separator == " " or ' "' in text or len(names) < len(body.header):
        return None
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data := text.encode()),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    starts = pc.utf8_slice_codeunits(table[0], 0, 1)
    odd = pc.or_(
        pc.is_in(starts, _ODD_STARTS), pc.equal(pc.utf8_trim_whitespace(table[0]), names[0])
    )
    return None if len(table) != len(block) + 1 or pc.any(odd).as_py() else table[:-1].columns


def _as_arrow(rows: pd.DataFrame, schema: pa.Schema) -> pa.Table:
    return pa.table([*rows.to_numpy().T, rows.index.to_numpy()], schema=schema)
