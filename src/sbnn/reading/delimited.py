"""Text files. Each is read once, so that a pipe will do, and its rows go to a scratch file."""

import csv
import sys
from collections.abc import Collection, Iterator, Sequence
from importlib import import_module
from itertools import chain, islice, tee
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa

from sbnn.reading.aligned import Layout, find_aligned
from sbnn.reading.body import Body, trimmings
from sbnn.reading.formats import COMPRESSIONS, Chunks, RawTable, chunk_rows
from sbnn.reading.header import ROWS_SEARCHED, Header, find_header
from sbnn.reading.separated import Separated

STANDARD_INPUT = Path("-")
_SEPARATORS = (",", ";", "\t", "|")
# pandas 3's own choice. pandas 2 would make an object of each cell, at several times the cost.
_TEXT = {pa.string(): pd.StringDtype("pyarrow", na_value=np.nan)}
Form = Separated | Layout


def open_text(path: Path, scratch: Path, expected: Collection[str], encoding: str) -> RawTable:
    with _opened(path, encoding) as source:
        head = list(islice(source, ROWS_SEARCHED))
        header, form = _find_form(head, expected)
        lines, top = tee(enumerate(chain(head[header.end :], source), header.end + 1))
        body = Body.under(header.cells, form.rows(top))
        # Or it would hold on to every line.
        del top
        count = _keep(_columns(lines, form, body), len(body.names), scratch)
    names = list(body.names.values())

    def frames(batches: range) -> Chunks:
        with pa.OSFile(str(scratch)) as file:
            for batch in map(pa.ipc.open_file(file).get_batch, batches):
                frame = batch.to_pandas(types_mapper=_TEXT.get).set_index("line")
                yield frame.rename_axis(None).set_axis(names, axis=1)

    ends = (pd.concat(frames(own)) for own in (range(1), range(count)[-2:]))
    trimmed = trimmings(*ends) if count else []

    def chunks(as_written: bool) -> Chunks:
        return filter(len, (own[~own.index.isin(trimmed)] for own in frames(range(count))))

    return RawTable(names, chunks, form.separator)


def _opened(path: Path, encoding: str) -> TextIO:
    if path == STANDARD_INPUT:
        return open(sys.stdin.fileno(), encoding=encoding, closefd=False)
    return import_module(COMPRESSIONS.get(path.suffix.lower(), "io")).open(
        path, "rt", encoding=encoding
    )


def _find_form(head: list[str], expected: Collection[str]) -> tuple[Header, Form]:
    """By the separator under which the header is best."""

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
            return spaced, layout
    return header, Separated(separator, header.cells)


def _columns(lines: Iterator[tuple[int, str]], form: Form, body: Body) -> Iterator[list[Sequence]]:
    """For each chunk: its rows' line numbers, and then its columns."""
    width = len(body.names)
    quick = form if isinstance(form, Separated) and width == len(body.header) else None
    while block := list(islice(lines, chunk_rows(width))):
        if quick and (columns := quick.plain_columns([text for _, text in block])):
            yield [range(block[0][0], block[-1][0] + 1), *columns]
            continue
        # Flat, since Python's collector would go over a list of rows again and again.
        numbers, cells = [], []
        for number, row in islice(body.rows(form.rows(chain(block, lines))), len(block)):
            numbers.append(number)
            cells += row
        if numbers:
            yield [numbers, *(cells[at::width] for at in range(width))]


def _keep(chunks: Iterator[list[Sequence]], width: int, scratch: Path) -> int:
    """Gives their number."""
    schema = pa.schema([("line", pa.int64()), *((str(at), pa.string()) for at in range(width))])
    with pa.OSFile(str(scratch), "wb") as file, pa.ipc.new_file(file, schema) as writer:
        for columns in chunks:
            writer.write(pa.record_batch(columns, schema))
        return writer.stats.num_record_batches
