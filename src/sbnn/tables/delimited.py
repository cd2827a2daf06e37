"""Text files. Each is read once, so that a pipe will do, and its rows go to a scratch file."""

import csv
import sys
from collections.abc import Collection, Iterable, Iterator
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from sbnn.errors import InputError
from sbnn.tables.aligned import find_aligned
from sbnn.tables.body import Line, body_of
from sbnn.tables.formats import COMPRESSIONS, Chunks, RawTable, chunk_rows
from sbnn.tables.header import ROWS_SEARCHED, Header, find_header

STANDARD_INPUT = Path("-")
_SEPARATORS = (",", ";", "\t", "|")
_LONGEST_CELL = 16_000_000
# A last line, which only a quote that never closes takes into a cell.
_END = "\x1a"


def open_text(path: Path, scratch: Path, expected: Collection[str], encoding: str) -> RawTable:
    csv.field_size_limit(_LONGEST_CELL)
    with _opened(path, encoding) as source:
        separator, header, lines = _parsed(source, expected)
        names, rows = body_of(header.cells, lines)
        _keep(rows, len(names), scratch)

    def chunks(as_written: bool) -> Chunks:
        with pa.OSFile(str(scratch)) as file:
            for batch in pa.ipc.open_stream(file):
                frame = batch.to_pandas().set_index("line").rename_axis(None)
                yield frame.set_axis(list(names.values()), axis=1)

    return RawTable(list(names.values()), chunks, separator)


def _opened(path: Path, encoding: str) -> TextIO:
    if path == STANDARD_INPUT:
        return open(sys.stdin.fileno(), encoding=encoding, closefd=False)
    return import_module(COMPRESSIONS.get(path.suffix.lower(), "io")).open(
        path, "rt", encoding=encoding
    )


def _parsed(source: TextIO, expected: Collection[str]) -> tuple[str, Header, Iterator[Line]]:
    """By the separator under which the header is best."""
    head = list(islice(source, ROWS_SEARCHED))

    def header_by(separator: str) -> Header:
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        return find_header(((reader.line_num, cells) for cells in reader), expected)

    headers = {separator: header_by(separator) for separator in _SEPARATORS}
    separator, header = max(headers.items(), key=lambda pair: pair[1].merit)
    if header.matches < len(expected) and not (header.matches and header.cells[1:]):
        spaced, layout = find_aligned(head, expected) or (header, None)
        # The title of a table with separators may name a column that the table lacks.
        parted = all(
            separator in line
            for line in (head[header.end - 1], *filter(str.strip, head[header.end :]))
        )
        titled = parted and header.end < len(head) and spaced.end <= header.end
        if layout and spaced.matches > header.matches and not (titled and "  " not in head[-1]):
            lines = enumerate(chain(head[spaced.end :], source), spaced.end + 1)
            return " ", spaced, layout.rows(lines)
    return separator, header, _records(chain(head[header.end :], source), separator, header)


def _records(lines: Iterable[str], separator: str, header: Header) -> Iterator[Line]:
    reader, done = csv.reader(chain(lines, [_END]), delimiter=separator, skipinitialspace=True), 0
    for cells in reader:
        first, done = done + 1, reader.line_num
        if done > first and any(_holds_rows(cell, separator, len(header.cells)) for cell in cells):
            raise InputError(
                f"Line {header.end + first} opens a quote that takes in the rows below it. Remove "
                'the stray ", or write out the value that it stands for.'
            )
        if cells != [_END]:
            yield header.end + first, cells


def _holds_rows(cell: str, separator: str, width: int) -> bool:
    """As opposed to a text of several lines."""
    counts = [line.count(separator) for line in cell.split("\n")]
    between = [count for count in counts[1:-1] if count]
    ditto = cell[:1] in (separator, "\n") and sum(counts) == (width - 1) * (len(counts) - 1) > 0
    return (
        cell.endswith(_END)
        or ditto
        or (len(between) > 2 and set(between) == {width - 1} and 2 * len(between) > len(counts))
    )


def _keep(rows: Iterator[Line], width: int, scratch: Path) -> None:
    schema = pa.schema([("line", pa.int64()), *((str(at), pa.string()) for at in range(width))])
    with pa.OSFile(str(scratch), "wb") as file, pa.ipc.new_stream(file, schema) as stream:
        while True:
            # Flat, since Python's collector would go over a list of rows again and again.
            numbers, cells = [], []
            for number, row in islice(rows, chunk_rows(width)):
                numbers.append(number)
                cells += row
            if not numbers:
                return
            stream.write(
                pa.record_batch([numbers, *(cells[at::width] for at in range(width))], schema)
            )
