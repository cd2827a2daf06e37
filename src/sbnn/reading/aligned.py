"""Tables whose columns are set apart by spaces, as instruments and agencies print them."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sbnn.parsing.frames import loose
from sbnn.reading.body import RULE, Line
from sbnn.reading.header import Header, find_header

_WORD, _NUMBER = re.compile(r"\S+"), re.compile(r"[-+−<>]?[.,]?\d")
# A header has rows of numbers within so many lines, past any units and rules.
_NEAR = 5


class Layout(NamedTuple):
    """Each column's stretch of a line. Without `spans`, each word is a cell."""

    spans: Sequence[tuple[int, int]] = ()

    @property
    def separator(self) -> str:
        return " "

    def cells(self, line: str) -> list[str]:
        if not self.spans:
            return next(csv.reader([" ".join(line.split())], delimiter=" "))
        words: list[list[str]] = [[] for _ in self.spans]
        for word in _WORD.finditer(line.expandtabs()):
            overlaps = [min(word.end(), b) - max(word.start(), a) for a, b in self.spans]
            # A word across two columns shows that the line is not laid out like the rest.
            if sum(overlap > 0 for overlap in overlaps) > 1:
                return line.split()
            words[overlaps.index(max(overlaps))].append(word[0])
        return [" ".join(word) for word in words]

    def rows(self, lines: Iterable[tuple[int, str]]) -> Iterator[Line]:
        """A rule has no cells, and a comment is one."""
        for number, line in lines:
            if not RULE.fullmatch(line):
                yield number, [line] if line.lstrip().startswith("#") else self.cells(line)


def find_aligned(lines: Sequence[str], expected: Collection[str]) -> tuple[Header, Layout] | None:
    """A note may name the columns too, but the header is the last such line above the numbers."""
    found, wanted = [], list(map(loose, expected))
    valued = [_is_data(line) for line in lines]
    for at, line in enumerate(lines):
        if any(name in loose(line) for name in wanted):
            # A header may be written as a comment.
            line = re.sub(r"^(\s*)#(?=\s)", r"\1 ", line)
            layout = _layout(
                line,
                [own for own, data in zip(lines[at + 1 :], valued[at + 1 :], strict=True) if data],
            )
            header = find_header([(at + 1, layout.cells(line))], expected)
            first = next(
                (n for n, data in enumerate(valued[at + 1 : at + 1 + _NEAR]) if data), _NEAR
            )
            found.append(((header.matches, -first, not valued[at]), header, layout))
    return max(found, key=lambda own: own[0])[1:] if found else None


def _is_data(line: str) -> bool:
    words = line.split()
    numbers = sum(bool(_NUMBER.match(word)) for word in words)
    return numbers > 0 and 4 * numbers >= len(words) and not words[0].startswith("#")


def _layout(header: str, rows: list[str]) -> Layout:
    """Columns are the stretches that no line leaves blank. They matter where a cell is empty or has
    a space in it."""
    lines, counts = (
        [own.expandtabs().rstrip() for own in (header, *rows)],
        {len(own.split()) for own in (header, *rows)},
    )
    if '"' in header or not any("  " in own.strip() for own in lines):
        return Layout()
    width = max(map(len, lines)) + 1
    inked = np.array([[character != " " for character in own.ljust(width)] for own in lines])
    named, filled = inked[0], inked[1:].sum(axis=0) > 0
    spans: list[tuple[int, int]] = []
    for a, b in np.flatnonzero(np.diff(named | filled, prepend=False)).reshape(-1, 2).tolist():
        if spans:
            before, here = slice(*spans[-1]), slice(a, b)
            whole = all(own[part].any() for own in (named, filled) for part in (before, here))
            # A name at the left of a column, and its numbers at the right.
            apart = not filled[before].any() and not named[here].any()
            # Names and levels of two words may happen to have their space in one place.
            worded = len(counts) > 1 and not any(
                _NUMBER.search(own[before.start : b]) for own in lines
            )
            if apart or (a == before.stop + 1 and (worded or not whole)):
                a = spans.pop()[0]
        spans.append((a, b))
    layout = Layout(spans)
    names = layout.cells(header)
    overlapping = any("  " in lines[0][a:b].strip() for a, b in spans) or not all(names[1:])
    by_words = len(counts) == 1 and any(layout.cells(own) != own.split() for own in lines[1:])
    return Layout() if overlapping or by_words else layout
