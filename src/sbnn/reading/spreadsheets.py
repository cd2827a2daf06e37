"""Reading a workbook. Its numbers and dates stay what they are."""

import io
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook
from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from sbnn.errors import InputError, ReadingError, listed
from sbnn.numerics.chunks import slices
from sbnn.parsing.frames import loose
from sbnn.parsing.spelling import is_number
from sbnn.reading.body import ROWS_SEARCHED, Body, Header, find_header
from sbnn.reading.formats import APPENDABLE, Layout, RawTable, chunk_rows
from sbnn.reading.formulas import PlannedSheet
from sbnn.reading.workbook_parts import Parts, Place

_UNREADABLE = CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError


def open_spreadsheet(
    path: Path, expected: Collection[str], wanted: str | None, planned: bool = False
) -> RawTable:
    """Open the table. With `planned`, a formula whose readings are still blank is a gap."""
    try:
        # The old xls format is no archive, and so has no parts.
        with Parts(path) if zipfile.is_zipfile(path) else Parts(io.BytesIO(), "w") as parts:
            parts.check_size()
            with CalamineWorkbook.from_path(path) as book:
                sheet, header = _choose(book, parts, expected, wanted)
            unsaved = list(parts.unsaved_formulas(sheet.name))
            spans = [*(sheet.merged_cell_ranges or ()), *parts.merged_in_ods(sheet.name)]
            annotated = parts.has_comments or len(book.sheet_names) > 1
    except _UNREADABLE as error:
        raise InputError(f"It is not a readable spreadsheet ({error}).") from error
    grid, merged, waiting = _grid(sheet), {}, set[Place]()
    if planned and path.suffix.lower() in APPENDABLE:
        own = PlannedSheet(path, sheet.name, grid, header, expected)
        grid, waiting, gaps = own.grid, own.waiting, own.waiting | own.summaries
        unsaved = [each for each in unsaved if xl_cell_to_rowcol(each[0]) not in gaps]
    for (top, left), (bottom, _) in sorted(spans, reverse=True):
        if header.end <= top < min(bottom, len(grid)) and left < len(header.cells):
            for row in grid[top + 1 : bottom + 1]:
                row[left] = grid[top][left]
            if is_number(grid[top][left]):
                merged[header.cells[left]] = xl_rowcol_to_cell(top, left)
    lines = list(enumerate(grid[header.end :], header.end + 1))
    body = Body(header, lines)
    frames = [body.rows(lines[part]) for part in slices(len(lines), chunk_rows(len(body.used)))]
    table, names, faults = (
        body.table(frames.__iter__),
        dict(zip(body.used, body.names, strict=True)),
        {},
    )
    for cell, formula in reversed(unsaved):
        row, column = xl_cell_to_rowcol(cell)
        if row >= header.end and column in names and row + 1 not in table.summaries:
            faults[names[column]] = (
                f"Cell {cell}, in column {names[column]!r}, has the formula ={formula[:60]} and no "
                "stored value. Open the file in a spreadsheet program, and save it again."
            )
    layout = Layout(sheet.name, header.end, {name: at + 1 for at, name in names.items()}, waiting)
    annotated = annotated or table.annotated
    return table._replace(faults=faults, merged=merged, annotated=annotated, layout=layout)


def _choose(
    book: CalamineWorkbook, parts: Parts, expected: Collection[str], wanted: str | None
) -> tuple[CalamineSheet, Header]:
    """The one sheet whose header has the most of the expected names."""
    names = [name for name in book.sheet_names if wanted is None or loose(name) == loose(wanted)]
    if not names:
        raise ReadingError(f"There is no sheet {wanted!r}.", sheet=tuple(book.sheet_names))
    found = []
    for name in names:
        parts.check_extent(name)
        if (top := _grid(sheet := book.get_sheet_by_name(name), ROWS_SEARCHED)) or len(names) == 1:
            found.append((sheet, find_header(list(enumerate(top, 1)), expected)))
    most = max((header.matches for _, header in found), default=0)
    fitting = [pair for pair in found if pair[1].matches == most]
    if len(fitting) != 1:
        sheets = tuple([sheet.name for sheet, _ in fitting] or names)
        raise ReadingError(
            f"The table could be on any of the sheets {listed(sheets)}.", sheet=sheets
        )
    return fitting[0]


def _grid(sheet: CalamineSheet, rows: int | None = None) -> list[list[Any]]:
    return [list(map(_plain, row)) for row in sheet.to_python(skip_empty_area=False, nrows=rows)]


def _plain(value: Any) -> Any:
    """Turn a whole number back into an int, since a sheet stores it as a float."""
    whole = type(value) is float and value.is_integer() and abs(value) < 1e16
    return int(value) if whole else value
