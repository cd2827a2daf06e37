"""Tables whose columns are set apart by spaces, as instruments and agencies print them."""

import re
from collections.abc import Iterable, Iterator

from sbnn.reading.body import DASHES, Line

# A cell is a run of words with single spaces between them, or else one word.
PHRASE, WORD = re.compile(r"\S+(?: \S+)*"), re.compile(r'"[^"]*"|\S+')


def as_headers(lines: Iterable[str], cell: re.Pattern[str]) -> Iterator[Line]:
    """Each line's cells, split as if it were the header, which may start with `# `."""
    for number, line in enumerate(lines, 1):
        yield number, [each[0].strip('"') for each in _names(line, cell)]


def rows_under(
    header: str, cell: re.Pattern[str], lines: Iterable[str], before: int
) -> Iterator[tuple[int, Line]]:
    names = _names(header, cell)
    for number, line in enumerate(lines, before + 1):
        ruled = DASHES.fullmatch(line) or line.startswith("# ")
        yield number, (number, [] if ruled else _cells(line.expandtabs(), names))


def _names(header: str, cell: re.Pattern[str]) -> list[re.Match[str]]:
    return list(cell.finditer(re.sub(r"^#(?=\s)", " ", header).expandtabs()))


def _cells(line: str, names: list[re.Match[str]]) -> list[str]:
    """Split a line. If cells are blank, the others go by the name that they stand under. If that is
    ambiguous, the line is split into words."""
    if len(phrases := list(PHRASE.finditer(line))) == len(names):
        return [each[0].strip('"') for each in phrases]
    cells = [""] * len(names)
    for each in phrases:
        above = [
            at for at, n in enumerate(names) if n.start() < each.end() and each.start() < n.end()
        ]
        if len(above) != 1 or cells[above[0]]:
            return [word.strip('"') for word in WORD.findall(line)]
        cells[above[0]] = each[0]
    return cells
