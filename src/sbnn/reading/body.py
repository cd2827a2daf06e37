"""The header among a file's first lines, and the rows under it."""

import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sbnn.errors import InputError, listed, warn
from sbnn.parsing.frames import check_names, loose
from sbnn.parsing.inferring import Cells
from sbnn.parsing.spelling import GAPS, GAPS_AMONG_NUMBERS, tidy
from sbnn.reading.formats import Chunks, RawTable
from sbnn.reading.summaries import find_summaries

# A line's number in the file, and its cells.
Line = tuple[int, list[Any]]
ROWS_SEARCHED, _NEAR = 200, 20
DASHES = re.compile(r"[-–—=_+|:\s]+")
# The start of a comment in words, as opposed to an identifier such as `#2`.
_WORDS = re.compile(r"#+(?: \D|[^\W\d]+ )")


class Header(NamedTuple):
    """A line that may be the header. `matches` counts the expected names in it. It is `regular` if
    it has as many cells as most lines below it. `end` is the number of its last line."""

    matches: int
    regular: bool
    cells: list[str]
    end: int

    @property
    def merit(self) -> tuple[int, bool, bool, int]:
        """A sort key, with the best greatest. The first cell may be blank, as over an index."""
        comment = self.cells[0].startswith("#") and self.cells[0] != "#"
        return self.matches, self.regular, not comment, sum(map(bool, self.cells[1:]))


def find_header(lines: Sequence[Line], expected: Collection[str]) -> Header:
    """The first of the fullest rows, among those with the most of the expected names."""
    wanted, headers = set(map(loose, expected)), []
    filled = [(end, [tidy(str(cell)) for cell in cells]) for end, cells in lines]
    filled = [(end, cells) for end, cells in filled if any(cells)]
    for at, (end, cells) in enumerate(filled):
        widths = Counter(len(below) for _, below in filled[at + 1 : at + _NEAR])
        regular = widths[len(cells)] == max(widths.values(), default=0)
        headers.append(Header(len(wanted & set(map(loose, cells))), regular, cells, end))
    if not headers:
        raise InputError("The file is empty: it has no header and no rows.")
    return max(headers, key=lambda header: header.merit)


class Body:
    """The lines under a header. A column in use that has no name is called by its number."""

    def __init__(self, header: Header, top: Iterable[Line]) -> None:
        self.header, self.annotated = header.cells, header.end > 1
        filled = {at for _, cells in top for at, cell in enumerate(cells) if cell != ""}
        self.used = [at for at, name in enumerate(self.header) if name or at in filled]
        self.names = [self.header[at] or f"column {at + 1}" for at in self.used]
        check_names(self.names)
        self._empty: list[int] = []
        # The numbers of the last lines that held anything.
        self.latest: deque[int] = deque(maxlen=_NEAR)

    def rows(self, lines: Iterable[Line]) -> pd.DataFrame:
        """The lines as a frame, without blank lines, comments and copies of the header."""
        kept = {number: row for number, cells in lines if (row := self._row(number, cells))}
        cells = np.array(list(kept.values()), object).reshape(len(kept), len(self.used))
        return pd.DataFrame(cells, pd.Index(kept, int), self.names, object)

    def table(self, frames: Callable[[], Chunks]) -> RawTable:
        """The table in these `frames`, without rows of units at the top or totals at the end."""
        top = next(frames(), pd.DataFrame()).head(_NEAR).drop(self._empty, errors="ignore")
        after = 0
        while len(top) and _holds_units(top):
            after, top = top.index[0], top.iloc[1:]
            warn(f"Row {after} looks like a row of units, and is left out.")
        end = max(self.latest, default=0)
        summaries = find_summaries(
            lambda: filter(len, (frame.loc[:end] for frame in frames())), end
        )
        last = max(set(self.latest) - set(summaries), default=0)

        def chunks(as_written: bool) -> Chunks:
            return filter(len, (frame.loc[after + 1 : last] for frame in frames()))

        annotated = self.annotated or bool(after) or max(summaries, default=0) > last
        return RawTable(self.names, chunks, "", self._empty, summaries, annotated=annotated)

    def _row(self, number: int, cells: list[Any]) -> list[Any] | None:
        first = str(cells[0])[:1] if len(cells) == len(self.header) == len(self.used) else ""
        # The fast path, which nearly every row takes.
        if first.isalnum() and cells[0] != self.header[0]:
            self.latest.append(number)
            return cells
        texts, used = [tidy(str(cell)) for cell in cells], self.used
        if not (filled := [at for at, text in enumerate(texts) if text]):
            self._empty.append(number)
            return [""] * len(used) if len(cells) > 1 or len(self.header) == 1 else None
        fault = "fewer" if len(cells) <= used[-1] else "more" if set(filled) - set(used) else ""
        hashed = texts[filled[0]].startswith("#") and filled[0] <= used[0]
        comment = hashed and (
            fault or (len(filled) == 1 < len(used) and _WORDS.match(texts[filled[0]]))
        )
        if comment or list(filter(None, texts)) == list(filter(None, self.header)):
            self.annotated = True
            return None
        if fault:
            raise InputError(
                f"Row {number} ({listed(cells, 4)}) has {fault} cells than the header's "
                f"{len(used)}. Remove it if it is a note, and put quotes around cells that "
                "hold the separator."
            )
        self.latest.append(number)
        return [cells[at] for at in used]


def _holds_units(top: pd.DataFrame) -> bool:
    """Whether the first row holds units and no data. Such a row has words or dashes above numbers
    and dates, and only dashes or words in brackets above other columns."""
    texts = {name: tidy(str(cell)) for name, cell in top.iloc[0].items()}
    texts = {name: text for name, text in texts.items() if text not in GAPS}
    gaps = {text for text in texts.values() if text.casefold() in GAPS_AMONG_NUMBERS}
    if gaps == set(texts.values()) and not all(map(DASHES.fullmatch, gaps)):
        return False
    if _valued(pd.Series([*texts.values()], dtype=object).str.lstrip("<>≤≥=")) > 0:
        return False
    over_values = [name for name in texts if _valued(top[name].iloc[1:]) > 0.5]
    others = (text for name, text in texts.items() if name not in over_values)
    return bool(over_values) and all(DASHES.fullmatch(text) or text[0] in "[(" for text in others)


def _valued(column: pd.Series) -> float:
    """The share of the filled cells that are numbers or dates."""
    cells = Cells(column.astype(str))
    with_digits = np.array([bool(digits) for digits, _ in cells.parts], bool)
    valued = cells.fitting("number") | cells.fitting("date") | with_digits
    return float(valued @ cells.examples["rows"] / max(cells.examples["rows"].sum(), 1))
