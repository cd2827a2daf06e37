"""Finding the header among a file's first rows, and the separator of a text file."""

import csv
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sbnn.errors import InputError
from sbnn.tables.frames import loose

ROWS_SEARCHED = 100
SPACES = " "
_SEPARATORS = (",", ";", "\t", "|", SPACES)


class Header(NamedTuple):
    """`matches` counts the expected names in it; `end` is the number of lines up to its end."""

    matches: int
    cells: list[str]
    end: int

    @property
    def merit(self) -> tuple[int, int]:
        return self.matches, sum(map(bool, self.cells))


def find_header(rows: Sequence[tuple[list[str], int]], expected: Collection[str]) -> Header:
    """The row with the most of the expected names, or failing that the first of the fullest."""
    wanted = set(map(loose, expected))
    tidy = (([" ".join(cell.split()) for cell in cells], end) for cells, end in rows)
    headers = [Header(len(wanted & set(map(loose, cells))), cells, end) for cells, end in tidy]
    if not any(any(header.cells) for header in headers):
        raise InputError("The file is empty: it has no header and no rows.")
    if not any(header.matches for header in headers):
        # A header with a blank corner must not lose to the full rows below it.
        fullest = max(header.merit[1] for header in headers)
        return next(h for h in headers if h.merit[1] >= max(fullest - 1, min(fullest, 2)))
    return max(headers, key=lambda header: header.merit)


def find_dialect(lines: Sequence[str], expected: Collection[str]) -> tuple[str, Header]:
    """The separator under which the header is best. Spaces count only if they alone fit."""

    def header(separator: str) -> Header:
        spaced = separator == SPACES
        text = (" ".join(line.split()) if spaced else line for line in lines)
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
        return find_header([(cells, reader.line_num) for cells in reader], expected)

    def merit(separator: str) -> tuple[int, bool, int]:
        matches, filled = headers[separator].merit
        return matches * (filled > 1 or len(expected) == 1), separator != SPACES, filled

    try:
        headers = {separator: header(separator) for separator in _SEPARATORS}
    except csv.Error as error:
        raise InputError(f"The file is not a table of text ({error}).") from error
    if any(headers[s].merit[1] > 1 and headers[s].end == 1 for s in _SEPARATORS[:-1]):
        headers[SPACES] = headers[SPACES]._replace(
            matches=headers[SPACES].matches * (headers[SPACES].end > 1)
        )
    best = max(_SEPARATORS, key=merit)
    return best, headers[best]


def column_names(cells: list[str], width: int) -> list[str]:
    """A blank name becomes the column's number."""
    padded = cells[:width] + [""] * (width - len(cells))
    return [cell or f"column {at + 1}" for at, cell in enumerate(padded)]
