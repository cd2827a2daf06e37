"""Finding the header among a file's first rows, and the separator of a text file."""

import csv
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sbnn.errors import InputError
from sbnn.tables.frames import loose

ROWS_SEARCHED = 100
SPACES = " "
_SEPARATORS = (",", ";", "\t", "|")


class Header(NamedTuple):
    """`matches` counts the expected names in it; `end` is the number of lines up to its end."""

    matches: int
    cells: list[str]
    end: int

    @property
    def merit(self) -> tuple[int, int, bool]:
        """The first name is often blank, above an index, so it does not count as a filled cell."""
        return self.matches, sum(map(bool, self.cells[1:])), any(self.cells)


def find_header(rows: Sequence[tuple[list[str], int]], expected: Collection[str]) -> Header:
    """The first of the fullest rows, among those with the most of the expected names."""
    wanted = set(map(loose, expected))
    tidy = (([" ".join(cell.split()) for cell in cells], end) for cells, end in rows)
    headers = [Header(len(wanted & set(map(loose, cells))), cells, end) for cells, end in tidy]
    if not any(any(header.cells) for header in headers):
        raise InputError("The file is empty: it has no header and no rows.")
    return max(headers, key=lambda header: header.merit)


def find_dialect(lines: Sequence[str], expected: Collection[str]) -> tuple[str, Header]:
    """The separator under which the header is best. Spaces are tried if no other splits it."""

    def header(separator: str) -> Header:
        spaced = separator == SPACES
        text = (" ".join(line.split()) if spaced else line for line in lines)
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
        return find_header([(cells, reader.line_num) for cells in reader], expected)

    try:
        best = max(_SEPARATORS, key=lambda separator: header(separator).merit)
        matches, further_cells, _ = header(best).merit
        if not further_cells and header(SPACES).matches > matches:
            best = SPACES
    except csv.Error as error:
        raise InputError(f"The file is not a table of text ({error}).") from error
    return best, header(best)


def column_names(cells: list[str], width: int) -> list[str]:
    """A blank name becomes the column's number."""
    padded = cells[:width] + [""] * (width - len(cells))
    return [cell or f"column {at + 1}" for at, cell in enumerate(padded)]
