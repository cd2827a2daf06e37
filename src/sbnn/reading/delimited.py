"""Text files. Each is read once, so that a pipe will do, and its rows go to a scratch file."""

import csv
import sys
from collections.abc import Collection, Iterable, Iterator
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa

from sbnn.errors import InputError
from sbnn.reading import aligned
from sbnn.reading.body import ROWS_SEARCHED, Body, Header, Line, find_header
from sbnn.reading.formats import COMPRESSIONS, Chunks, RawTable

STANDARD_INPUT = Path("-")
_SEPARATORS = (",", ";", "\t", "|")
# pandas 3's own choice. pandas 2 would make an object of each cell, at several times the cost.
_TEXT = {pa.string(): pd.StringDtype("pyarrow", na_value=np.nan)}
# A last line, which only a quote that never closes takes into a cell.
_END = "\x1a"


def open_text(path: Path, scratch: Path, expected: Collection[str], encoding: str) -> RawTable:
    with _opened(path, encoding) as source:
        header, separator, lines = _split(source, expected)
        body = Body(header, lines)
        schema = pa.schema([*((name, pa.string()) for name in body.names), ("", pa.int64())])
        with pa.OSFile(str(scratch), "wb") as file, pa.ipc.new_stream(file, schema) as stream:
            for numbers, cells in body.blocks():
                flat, places = pa.array(cells, pa.string()), np.arange(len(cells))
                columns = map(flat.take, places.reshape(len(numbers), -1).T)
                stream.write(pa.record_batch([*columns, numbers], schema))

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


def _split(source: TextIO, expected: Collection[str]) -> tuple[Header, str, Iterator[Line]]:
    """By the separator under which the header is best, or by spaces if they show more names."""
    head = list(islice(source, ROWS_SEARCHED))

    def header_by(separator: str) -> Header:
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        return find_header([(reader.line_num, cells) for cells in reader], expected)

    header, separator = max(zip(map(header_by, _SEPARATORS), _SEPARATORS, strict=True), key=_merit)
    by_spaces = (
        (find_header(list(aligned.as_headers(head, cell)), expected), cell)
        for cell in (aligned.PHRASE, aligned.WORD)
    )
    spaced, cell = max(by_spaces, key=lambda found: (found[0].matches, found[0].regular))
    if spaced.regular and spaced.matches > header.matches:
        rest = chain(head[spaced.end :], source)
        return spaced, " ", aligned.rows_under(head[spaced.end - 1], cell, rest, spaced.end + 1)
    return header, separator, _rows(chain(head[header.end :], source), separator, header)


def _merit(found: tuple[Header, object]) -> tuple:
    return found[0].merit


def _rows(lines: Iterable[str], separator: str, header: Header) -> Iterator[Line]:
    """A row has the number of its first line."""
    reader = csv.reader(chain(lines, [_END]), delimiter=separator, skipinitialspace=True)
    taken, width = 0, len(header.cells)
    for cells in reader:
        number, spanned, taken = header.end + taken + 1, reader.line_num - taken, reader.line_num
        if spanned > 1 and any(_holds_rows(cell, separator, width) for cell in cells):
            raise InputError(
                f"Line {number} opens a quote that takes in the rows below it. Remove the "
                'stray ", or write out the value that it stands for.'
            )
        if cells != [_END]:
            yield number, cells


def _holds_rows(cell: str, separator: str, width: int) -> bool:
    """As opposed to a text of several lines, it has a row's separators for each line end."""
    ends = cell.count("\n")
    whole_rows = cell.count(separator) == ends * (width - 1) > 0
    return cell.endswith(_END) or (whole_rows and (ends > 2 or cell[0] in (separator, "\n")))
