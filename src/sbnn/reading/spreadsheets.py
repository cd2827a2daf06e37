"""Reading a workbook. Its numbers and dates stay what they are."""

import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook
from xlsxwriter.utility import xl_cell_to_rowcol

from sbnn import limits
from sbnn.errors import InputError, listed
from sbnn.numerics.chunks import slices
from sbnn.parsing.frames import loose
from sbnn.reading.body import Body, trimmings
from sbnn.reading.formats import Chunks, RawTable, chunk_rows
from sbnn.reading.header import ROWS_SEARCHED, Header, find_header

_UNREADABLE = CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError


def open_spreadsheet(path: Path, expected: Collection[str], wanted: str | None) -> RawTable:
    try:
        _check_size(path)
        with CalamineWorkbook.from_path(path) as book:
            sheet, header = _choose(book, expected, wanted)
        unsaved = list(_unsaved_formulas(path, sheet.name))
    except _UNREADABLE as error:
        raise InputError(f"It is not a readable spreadsheet ({error}).") from error
    grid = [list(map(_plain, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if header.end <= top < len(grid) and left < len(header.cells):
            for row in grid[top + 1 : bottom + 1]:
                row[left] = grid[top][left]
    lines = list(enumerate(grid[header.end :], header.end + 1))
    body = Body.under(header.cells, lines)
    names, rows = body.names, dict(body.rows(lines))
    frame = pd.DataFrame(list(rows.values()), list(rows), list(names.values()), dtype=object)
    frame = frame.drop(trimmings(frame, frame))
    faults = {}
    for cell, formula in reversed(unsaved):
        row, column = xl_cell_to_rowcol(cell)
        if row + 1 in frame.index and column in names:
            faults[names[column]] = (
                f"Cell {cell}, in column {names[column]!r}, has the formula ={formula[:60]} and no "
                "stored value. Open the file in a spreadsheet program, and save it again."
            )

    def chunks(as_written: bool) -> Chunks:
        return filter(len, (frame.iloc[own] for own in slices(len(frame), chunk_rows(len(names)))))

    return RawTable(list(names.values()), chunks, faults=faults)


def _check_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(part.file_size for part in archive.infolist())
        if size > limits.WORKBOOK_BYTES:
            raise InputError(
                f"The workbook unpacks to {size:,} bytes; the limit is {limits.WORKBOOK_BYTES:,}. "
                "Save the table as CSV or Parquet."
            )


def _choose(
    book: CalamineWorkbook, expected: Collection[str], wanted: str | None
) -> tuple[CalamineSheet, Header]:
    """The one sheet whose header has the most of the expected names."""
    names = [name for name in book.sheet_names if wanted is None or loose(name) == loose(wanted)]
    if not names:
        raise InputError(
            f"There is no sheet {wanted!r}. The sheets are {listed(book.sheet_names)}."
        )
    found = []
    for sheet in map(book.get_sheet_by_name, names):
        top = sheet.to_python(skip_empty_area=False, nrows=ROWS_SEARCHED)
        if top or len(names) == 1:
            rows = enumerate((list(map(_plain, row)) for row in top), 1)
            found.append((sheet, find_header(rows, expected)))
    most = max((header.matches for _, header in found), default=0)
    fitting = [pair for pair in found if pair[1].matches == most]
    if len(fitting) != 1:
        choices = [sheet.name for sheet, _ in fitting] or names
        raise InputError(f"Choose one of the sheets {listed(choices)} with --sheet.")
    return fitting[0]


def _plain(value: Any) -> Any:
    """A sheet keeps whole numbers as floats."""
    return (
        int(value) if type(value) is float and value.is_integer() and abs(value) < 1e16 else value
    )


def _unsaved_formulas(path: Path, sheet: str) -> Iterator[tuple[str, str]]:
    """Cells and their formulas. Programs that write workbooks do not work those out, and the reader
    gives them as blanks."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return
    with zipfile.ZipFile(path) as archive:
        book, links = (
            ElementTree.XML(archive.read(f"xl/{own}"))
            for own in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        (entry,) = (own for own in book.iterfind(".//{*}sheet") if own.get("name") == sheet)
        (link,) = (value for key, value in entry.items() if key.endswith("}id"))
        part = {link.get("Id"): link.attrib["Target"] for link in links}[link]
        with archive.open(str(PurePosixPath("/xl", part)).lstrip("/")) as file:
            if not any(b"f>" in block for block in iter(lambda: file.read(2**24), b"")):
                return
            file.seek(0)
            for _, row in ElementTree.iterparse(file):
                if row.tag.endswith("}row"):
                    for cell in row.iterfind("{*}c[{*}f][@r]"):
                        if not cell.findtext("{*}v") and cell.get("t") != "str":
                            yield cell.attrib["r"], cell.findtext("{*}f") or ""
                    row.clear()
