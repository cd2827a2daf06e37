"""Finding the header among a file's first rows."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from sbnn.errors import InputError
from sbnn.parsing.frames import loose
from sbnn.parsing.spelling import unquoted
from sbnn.reading.body import Line

ROWS_SEARCHED = 200


class Header(NamedTuple):
    """`matches` counts the expected names in it; `end` is the number of lines up to its end."""

    matches: int
    cells: list[str]
    end: int

    @property
    def merit(self) -> tuple[int, bool, int]:
        """The first name is often blank, above an index, so it does not count as a filled cell."""
        comment = "".join(self.cells[:1]).startswith("#") and self.cells[0] != "#"
        return self.matches, any(self.cells) and not comment, sum(map(bool, self.cells[1:]))


def find_header(rows: Iterable[Line], expected: Collection[str]) -> Header:
    """The first of the fullest rows, among those with the most of the expected names."""
    wanted = set(map(loose, expected))
    tidy = ((end, [unquoted(" ".join(str(cell).split())) for cell in cells]) for end, cells in rows)
    headers = [Header(len(wanted & set(map(loose, cells))), cells, end) for end, cells in tidy]
    if not (filled := [header for header in headers if any(header.cells)]):
        raise InputError("The file is empty: it has no header and no rows.")
    return max(filled, key=lambda header: header.merit)
