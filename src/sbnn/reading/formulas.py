"""Formulas in a sheet of runs, of which some are only planned.

`=F9/2` shows 0 while F9 is blank, and that is no result. So a formula is judged by its *readings*:
the cells that it uses and that move with it when it is filled down, on any sheet.
"""

import re
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from python_calamine import CalamineWorkbook
from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from sbnn.errors import InputError, listed, warn
from sbnn.parsing.frames import loose
from sbnn.reading.body import Header
from sbnn.reading.workbook_parts import Place

Grid = list[list[Any]]
# A column of an Excel table, in the formula's own row.
_THIS_ROW = re.compile(r"\[#This Row\],\s*\[(.+?)\](?::\[(.+?)\])?")
_CELLS = re.compile(r"(?:'?(.+?)'?!)?(\$?[A-Z]+\$?\d+)(?::(\$?[A-Z]+\$?\d+))?")
_LOOKS_UP = re.compile(r"(LOOKUP|INDEX|INDIRECT|OFFSET|SUMIFS?)\(", re.I)
_MINDS_BLANKS = re.compile(r'(=|<>)\s*"|(ISBLANK|ISNUMBER|COUNTA?|LEN)\(', re.I)


class Operand(NamedTuple):
    """What a formula refers to: one cell, or adjacent cells of one row."""

    sheet: str
    row: int
    columns: range


class Marked(NamedTuple):
    """The formulas and the cells shown as percentages, from (0, 0). An array formula is None."""

    formulas: dict[Place, str | None]
    percentages: set[Place]


def marked_cells(path: Path, sheet: str) -> Marked:
    import openpyxl

    # openpyxl warns of parts that it could not save, but nothing is saved here.
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        own = openpyxl.load_workbook(file, read_only=True)[sheet]
        own.reset_dimensions()
        cells = {(c.row - 1, c.column - 1): c for row in own for c in row if c.value is not None}
    formulas = {at: cell.value for at, cell in cells.items() if cell.data_type == "f"}
    formats = {at: re.sub(r'".*?"|\\.', "", cell.number_format) for at, cell in cells.items()}
    return Marked(
        {at: own if isinstance(own, str) else None for at, own in formulas.items()},
        {at for at, form in formats.items() if "%" in form},
    )


class PlannedSheet:
    """Its `grid` has gaps for formulas that are `waiting` for readings or that are `summaries` of
    their column. The `wanted` columns are those that the caller reads."""

    def __init__(
        self, path: Path, name: str, grid: Grid, header: Header, wanted: Collection[str]
    ) -> None:
        self._path, self._name, self._names = path, name, list(map(loose, header.cells))
        self._wanted = {at for at, own in enumerate(self._names) if own in set(map(loose, wanted))}
        formulas, percentages = marked_cells(path, name)
        self._formulas = {at: own or "" for at, own in formulas.items() if at[0] >= header.end}
        self.grid, self._grids = grid, {name: grid}
        self.summaries = {at for at in self._formulas if self._sums_up(at)}
        self.waiting: set[Place] = set()
        self._readings = {
            at: list(self._operands(at)) for at in self._formulas.keys() - self.summaries
        }
        for at in self.summaries:
            self._set(at, "")
        # A formula may wait for another.
        while more := {at for at in self._readings.keys() - self.waiting if self._waits(at)}:
            self.waiting |= more
            for at in more:
                self._set(at, "")
        for at in sorted(self._readings.keys() - self.waiting):
            self._check(at)
        self._warn_of_part_filled()
        for at in (at for at in percentages if at[1] in self._wanted):
            if type(value := self._value(name, *at)) in (int, float):
                self._set(at, f"{100 * value:.13g}%")

    def _waits(self, at: Place) -> bool:
        """Whether the formula lacks a reading. One that tests for blanks itself waits only if none
        of its readings is a number and it shows nothing or 0."""
        if not self._is_run(at[0]):
            return True
        lacking = [not any(own) for own in self._present(at)]
        if not _MINDS_BLANKS.search(self._formulas[at]):
            return any(lacking)
        numbers = any(not isinstance(value, str) for own in self._values(at) for value in own)
        return any(lacking) and not numbers and self._value(self._name, *at) in ("", 0)

    def _check(self, at: Place) -> None:
        """Replace an error or a 0 by a word among the readings, such as `failed`. Refuse a 0 if the
        formula's readings cannot be traced."""
        if (shown := self._value(self._name, *at)) not in ("", 0):
            return
        words = [v for own in self._values(at) for v in own if isinstance(v, str) and v]
        if words:
            return self._set(at, words[0])
        formula = self._formulas[at]
        unknown = _LOOKS_UP.search(formula) or (not self._readings[at] and _references(formula))
        if shown == 0 and unknown and at[1] in self._wanted and not _MINDS_BLANKS.search(formula):
            raise InputError(
                f"Cell {xl_rowcol_to_cell(*at)} shows 0, which its formula may also do while the "
                'run has no reading. Make it show "" until then, as in =IF(reading="", "", ...).'
            )

    def _warn_of_part_filled(self) -> None:
        results = (at for at in sorted(self.waiting) if at[1] in self._wanted)
        if partly := [at for at in results if any(map(any, self._present(at)))]:
            cells = listed((xl_rowcol_to_cell(*at) for at in partly), 5)
            warn(f"The formulas in {cells} use a blank cell, so they count as not yet measured.")

    def _is_run(self, row: int) -> bool:
        typed = (at for at in self._wanted if (row, at) not in self._formulas)
        return any(self._value(self._name, row, at) != "" for at in typed)

    def _present(self, at: Place) -> list[list[bool]]:
        return [[value != "" for value in own] for own in self._values(at)]

    def _values(self, at: Place) -> Grid:
        return [[self._value(o.sheet, o.row, c) for c in o.columns] for o in self._readings[at]]

    def _value(self, sheet: str, row: int, column: int) -> Any:
        if sheet not in self._grids:
            with CalamineWorkbook.from_path(self._path) as book:
                self._grids[sheet] = book.get_sheet_by_name(sheet).to_python(skip_empty_area=False)
        grid = self._grids[sheet]
        return grid[row][column] if row < len(grid) and column < len(grid[row]) else ""

    def _set(self, at: Place, value: str) -> None:
        if at[0] < len(self.grid) and at[1] < len(self.grid[at[0]]):
            self.grid[at[0]][at[1]] = value

    def _sums_up(self, at: Place) -> bool:
        ranges = (_CELLS.fullmatch(token) for token in _references(self._formulas[at]))
        ends = (
            map(xl_cell_to_rowcol, own.group(2, 3))
            for own in ranges
            if own and own[3] and not own[1]
        )
        return any(top[0] < bottom[0] and top[1] == bottom[1] == at[1] for top, bottom in ends)

    def _operands(self, at: Place) -> Iterator[Operand]:
        """The formula's readings. Its run's typed settings are left out, as they come first."""
        for token in _references(self._formulas[at]):
            sheet, row, ends = self._name, at[0], []
            if (cells := _CELLS.fullmatch(token)) and not re.search(r"\$\d|\[", token):
                places = [xl_cell_to_rowcol(own) for own in cells.group(2, 3) if own]
                sheet, row = (cells[1] or sheet).replace("''", "'"), places[0][0]
                ends = [column for _, column in places if places[-1][0] == row]
            elif named := _THIS_ROW.search(token):
                spelt = (loose(re.sub("'(.)", r"\1", own)) for own in named.groups() if own)
                ends = [self._names.index(name) for name in spelt if name in self._names]
            here = sheet == self._name
            if not ends or (here and row != at[0]):
                continue
            typed = here and set(ends) <= self._wanted and (row, ends[0]) not in self._formulas
            if not typed or self._value(sheet, row, ends[0]) == "":
                yield Operand(sheet, row, range(ends[0], ends[-1] + 1))


def _references(formula: str) -> list[str]:
    from openpyxl.formula import Tokenizer

    return [token.value for token in Tokenizer(formula).items if token.subtype == "RANGE"]
