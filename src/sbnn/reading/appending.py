"""Adding rows to a user's workbook.

Only the XML of the one sheet and of its tables changes. A library that loads and saves the whole
workbook would drop its drawings, and the values that its formulas last showed.
"""

import posixpath
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any
from xml.dom import minidom
from xml.dom.minidom import Element

import pandas as pd
from openpyxl.formula.translate import Translator
from openpyxl.utils import coordinate_to_tuple, get_column_letter
from openpyxl.utils.escape import escape
from openpyxl.worksheet.cell_range import CellRange

from sbnn.errors import InputError
from sbnn.files import atomic_path
from sbnn.reading.formats import Layout
from sbnn.reading.formulas import marked_cells
from sbnn.reading.workbook_parts import Parts, Place
from sbnn.reading.workbooks import sheet_value

# Elements whose ranges grow with the table, and the attribute that holds them.
_RANGES = {"conditionalFormatting": "sqref", "dataValidation": "sqref", "autoFilter": "ref"}
_RANGES |= {"table": "ref"}


def append_rows(source: Path, target: Path, layout: Layout, last: int, new: pd.DataFrame) -> None:
    """Add the `new` rows under row `last`. Columns match by name, and new ones go at the end. An
    empty cell takes any formula that fills its column, and each takes the format above it."""
    formulas = {
        (r + 1, c + 1): own for (r, c), own in marked_cells(source, layout.sheet).formulas.items()
    }
    with atomic_path(target) as scratch, Parts(source) as parts:
        if any(name.startswith("_xmlsignatures/") for name in parts.namelist()):
            raise InputError("Its digital signature could not be kept. Remove that first.")
        part = str(parts.xlsx_part(layout.sheet))
        documents = {
            name: minidom.parseString(parts.read(name)) for name in (part, *_tables(parts, part))
        }
        sheet = _Sheet(documents[part], layout.sheet)
        rows = range(last + 1, last + 1 + len(new))
        columns = sheet.with_columns(layout, list(new))
        given = {columns[name]: own.tolist() for name, own in new.items()}
        sheet.check_room(rows, given, documents.values(), layout.waiting)
        for column in columns.values():
            values = given.get(column, [None] * len(new))
            filled = sheet.usual_formula(column, range(layout.header + 1, rows.stop), formulas)
            for row, value in zip(rows, values, strict=True):
                sheet.fill(row, column, sheet_value(value, False), filled, last > layout.header)
        sheet.state_extent()
        for document in documents.values():
            _extend_ranges(document, layout.header, rows)
        with zipfile.ZipFile(scratch, "w") as copy:
            for entry in parts.infolist():
                changed = documents.get(entry.filename)
                copy.writestr(entry, changed.toxml("UTF-8") if changed else parts.read(entry))


def _tables(parts: Parts, sheet: str) -> list[str]:
    folder, name = posixpath.split(sheet)
    if (links := f"{folder}/_rels/{name}.rels") not in parts.namelist():
        return []
    every = _all(minidom.parseString(parts.read(links)), "Relationship")
    tables = (
        own.getAttribute("Target") for own in every if own.getAttribute("Type").endswith("/table")
    )
    return [posixpath.normpath(posixpath.join("/", folder, own)).lstrip("/") for own in tables]


def _all(node: Any, name: str) -> list[Element]:
    return list(node.getElementsByTagNameNS("*", name))


def _extend_ranges(document: minidom.Document, header: int, rows: range) -> None:
    """Extend over the new `rows` each table, filter, validation or format that reached them."""
    for name, attribute in _RANGES.items():
        for element in (own for own in _all(document, name) if own.hasAttribute(attribute)):
            texts = element.getAttribute(attribute).split()
            for at, text in enumerate(texts):
                own = CellRange(text) if text[0].isalpha() and text[-1].isdigit() else None
                if own and own.min_row < rows.start <= own.max_row + 1 and own.max_row > header:
                    own.max_row = max(own.max_row, rows[-1])
                    texts[at] = own.coord
            element.setAttribute(attribute, " ".join(texts))


class _Sheet:
    """One sheet's XML, for editing. Rows and columns count from 1."""

    def __init__(self, document: minidom.Document, name: str) -> None:
        self._document, self._name = document, name
        (self._data,), self._columns = _all(document, "sheetData"), _all(document, "col")
        if not all(
            own.hasAttribute("r") for own in _all(self._data, "row") + _all(self._data, "c")
        ):
            raise InputError("Its cells have no addresses. Save it in a spreadsheet program first.")
        self._rows = {int(row.getAttribute("r")): row for row in _all(self._data, "row")}
        cells = _all(self._data, "c")
        self._cells = {coordinate_to_tuple(cell.getAttribute("r")): cell for cell in cells}

    def with_columns(self, layout: Layout, names: list[str]) -> dict[str, int]:
        columns = dict(layout.columns)
        taken = [column for row, column in self._cells if self._is_filled(row, column)]
        last = max(columns.values())
        for at, name in enumerate((own for own in names if own not in layout.columns), 1):
            columns[name] = max(taken) + at
            self._write(self._cell(layout.header, columns[name], (layout.header, last)), name)
        return columns

    def check_room(
        self,
        rows: range,
        given: Mapping[int, list[Any]],
        documents: Iterable[minidom.Document],
        waiting: Collection[Place],
    ) -> None:
        """Refuse to write over anything. A `waiting` formula may stay if its new value is a gap."""
        for document in documents:
            for own in _all(document, "mergeCell") + _all(document, "table"):
                cells = CellRange(own.getAttribute("ref"))
                fixed = own.localName == "mergeCell" or own.getAttribute("totalsRowCount") == "1"
                if fixed and cells.min_row <= rows[-1] and rows.start <= cells.max_row:
                    self._refuse(f"the merged cells or the table with totals at {cells.coord}")
        for column, values in given.items():
            for row, value in zip(rows, values, strict=True):
                awaited = (row - 1, column - 1) in waiting and pd.isna(value)
                if self._is_filled(row, column) and not awaited:
                    self._refuse(f"cell {get_column_letter(column)}{row}")

    def usual_formula(
        self, column: int, rows: range, formulas: Mapping[Place, str | None]
    ) -> Translator | None:
        """The formula to fill down: the last that two rows share. There is none unless at least
        half of the column's filled cells have a formula that depends on its row."""
        letter, forms = get_column_letter(column), []
        for row in (row for row in rows if (row, column) in formulas):
            if (formula := formulas[row, column]) is None:
                raise InputError(f"The array formula in {letter}{row} cannot be filled down.")
            moved = Translator(formula, f"{letter}{row}").translate_formula
            if moved(f"{letter}{rows.stop}") != formula or "#This Row" in formula:
                forms.append(moved(f"{letter}{rows.stop}"))
        if not forms or 2 * len(forms) < sum(self._is_filled(row, column) for row in rows):
            return None
        if (
            not (usual := [own for own, count in Counter(forms[::-1]).items() if count > 1])
            and forms[1:]
        ):
            raise InputError(
                f"The formulas in column {letter} differ from row to row, so none can be filled "
                "down. Write a cell that all of them use with dollar signs, as in Calib!$B$1."
            )
        return Translator([*usual, *forms][0], f"{letter}{rows.stop}")

    def fill(
        self, row: int, column: int, value: Any, formula: Translator | None, styled: bool
    ) -> None:
        cell = self._cell(row, column, (row - 1, column) if styled else None)
        if self._is_filled(row, column):
            return
        if value != "":
            self._write(cell, value)
        elif formula:
            cell.childNodes.clear()
            cell.setAttribute("t", "n")
            self._add(cell, "f", formula.translate_formula(cell.getAttribute("r"))[1:])

    def state_extent(self) -> None:
        rows, columns = zip(*self._cells, strict=True)
        for dimension in _all(self._document, "dimension"):
            dimension.setAttribute("ref", f"A1:{get_column_letter(max(columns))}{max(rows)}")

    def _is_filled(self, row: int, column: int) -> bool:
        cell = self._cells.get((row, column))
        return bool(
            cell
            and (
                _all(cell, "f") or any(own.firstChild for own in _all(cell, "v") + _all(cell, "t"))
            )
        )

    def _refuse(self, what: str) -> None:
        raise InputError(
            f"The new runs would go where sheet {self._name!r} has {what}. Move that above the "
            "runs or to another sheet. Nothing was written."
        )

    def _cell(self, row: int, column: int, like: tuple[int, int] | None) -> Element:
        """Find or make a cell. If it has no format, it takes that of the cell at `like`."""
        if row not in self._rows:
            later = self._rows.get(min((at for at in self._rows if at > row), default=0))
            self._rows[row] = self._add(self._data, "row", before=later)
            self._rows[row].setAttribute("r", str(row))
        if (row, column) not in self._cells:
            cells = _all(self._rows[row], "c")
            later = next(
                (own for own in cells if coordinate_to_tuple(own.getAttribute("r"))[1] > column),
                None,
            )
            self._cells[row, column] = self._add(self._rows[row], "c", before=later)
            self._cells[row, column].setAttribute("r", f"{get_column_letter(column)}{row}")
            # `spans` states the row's old extent, which a reader might trust.
            if self._rows[row].hasAttribute("spans"):
                self._rows[row].removeAttribute("spans")
        cell = self._cells[row, column]
        column_styles = (
            own.getAttribute("style")
            for own in self._columns
            if int(own.getAttribute("min")) <= column <= int(own.getAttribute("max"))
        )
        above = self._cells[like].getAttribute("s") if like in self._cells else ""
        if style := cell.getAttribute("s") or above or next(column_styles, ""):
            cell.setAttribute("s", style)
        return cell

    def _write(self, cell: Element, value: Any) -> None:
        """Text is stored as text, so a spreadsheet never runs it."""
        cell.childNodes.clear()
        if isinstance(value, int | float):
            cell.setAttribute("t", "b" if isinstance(value, bool) else "n")
            self._add(cell, "v", repr(+value))
        else:
            cell.setAttribute("t", "inlineStr")
            self._add(self._add(cell, "is"), "t", escape(str(value))).setAttribute(
                "xml:space", "preserve"
            )

    def _add(
        self, parent: Element, name: str, text: str = "", before: Element | None = None
    ) -> Element:
        prefix = f"{self._data.prefix}:" if self._data.prefix else ""
        element = self._document.createElementNS(self._data.namespaceURI, prefix + name)
        if text:
            element.appendChild(self._document.createTextNode(text))
        parent.insertBefore(element, before)
        return element
