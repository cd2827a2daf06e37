"""What a workbook's XML says that calamine, the library that reads its cells, does not report."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import PurePosixPath
from xml.etree import ElementTree

from xlsxwriter.utility import xl_cell_to_rowcol

from sbnn import limits
from sbnn.errors import InputError

Place = tuple[int, int]
_EXTENT = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]+\d+)"')
_FILLED = re.compile(rb'[<:]c [^>]*?\br="([A-Z]+\d+)"[^>]*(?<!/)>(?!</)')
# Calamine holds a sheet as a full grid. Up to this many cells, that is quick.
_GRID = 5_000_000
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class Parts(zipfile.ZipFile):
    def check_size(self) -> None:
        if (size := sum(part.file_size for part in self.infolist())) > limits.WORKBOOK_BYTES:
            raise InputError(
                f"The workbook unpacks to {size:,} bytes; the limit is {limits.WORKBOOK_BYTES:,}. "
                "Save the table as CSV or Parquet."
            )

    @property
    def has_comments(self) -> bool:
        return any("comment" in name.lower() for name in self.namelist())

    def check_extent(self, sheet: str) -> None:
        """Refuse a vast, nearly blank sheet: one with more cells than its XML has bytes."""
        if not (part := self.xlsx_part(sheet)):
            return
        most = max(_GRID, self.getinfo(part).file_size)
        with self.open(part) as file:
            stated = _EXTENT.search(file.read(2**12))
        if stated and stated[1] != b"A1" and _area(stated[1]) <= most:
            return
        # The stated extent also counts cells that have only a format, which do no harm.
        cells = _FILLED.findall(self.read(part)) or [b"A1"]
        right = max(cells, key=lambda cell: (len(name := cell.rstrip(b"0123456789")), name))
        if _area(re.sub(rb"\d", b"", right) + re.sub(rb"\D", b"", cells[-1])) > most:
            raise InputError(
                f"Sheet {sheet!r} has something in cell {max(right, cells[-1], key=_area).decode()}"
                ", far from its table. Delete that cell's row, and save the file again."
            )

    def unsaved_formulas(self, sheet: str) -> Iterator[tuple[str, str]]:
        """The address and formula of each cell with no saved result. Libraries that write workbooks
        compute no formulas: they store no value, or a 0 and a request to calculate."""
        if not (part := self.xlsx_part(sheet)):
            return
        asked = re.search(rb'fullCalcOnLoad="(1|true)"', self.read("xl/workbook.xml"))
        with self.open(part) as file:
            if not any(b"f>" in block for block in iter(lambda: file.read(2**24), b"")):
                return
            file.seek(0)
            for _, row in ElementTree.iterparse(file):
                if row.tag.endswith("}row"):
                    for cell in row.iterfind("{*}c[{*}f][@r]"):
                        value = cell.findtext("{*}v")
                        if (asked and value == "0") or (not value and cell.get("t") != "str"):
                            yield cell.attrib["r"], cell.findtext("{*}f") or ""
                    row.clear()

    def merged_in_ods(self, sheet: str) -> Iterator[tuple[Place, Place]]:
        """The top and the bottom of each cell that spans rows."""
        if "content.xml" not in self.namelist():
            return
        if b"rows-spanned" not in (content := self.read("content.xml")):
            return
        tables = ElementTree.XML(content).iter(f"{_TABLE}table")
        table, top = next(each for each in tables if each.get(f"{_TABLE}name") == sheet), 0
        for row in table.iter(f"{_TABLE}table-row"):
            left = 0
            for cell in row:
                if (rows := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                    yield (top, left), (top + rows - 1, left)
                left += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            top += int(row.get(f"{_TABLE}number-rows-repeated", 1))

    def xlsx_part(self, sheet: str) -> str | None:
        if "xl/workbook.xml" not in self.namelist():
            return None
        book = ElementTree.XML(self.read("xl/workbook.xml"))
        links = ElementTree.XML(self.read("xl/_rels/workbook.xml.rels"))
        (entry,) = (each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet)
        (link,) = (value for key, value in entry.items() if key.endswith("}id"))
        part = {each.get("Id"): each.attrib["Target"] for each in links}[link]
        return str(PurePosixPath("/xl", part)).lstrip("/")


def _area(cell: bytes) -> int:
    row, column = xl_cell_to_rowcol(cell.decode())
    return (row + 1) * (column + 1)
