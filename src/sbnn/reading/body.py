"""The rows under a header, without the blanks, comments and trimmings that people leave there."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sbnn.errors import InputError, listed, warn
from sbnn.parsing.dates import look_like_dates
from sbnn.parsing.frames import check_names
from sbnn.parsing.numbers import split_quantities
from sbnn.parsing.spelling import GAPS_AMONG_NUMBERS

# A line's number in the file, and its cells.
Line = tuple[int, list[Any]]
_TOP, _NEAR = 1000, 20
_SUMMARY = re.compile(r"(?i)\s*(?:grand |sub-?)?(?:totals?|sum|average|mean):?\s*")
RULE = re.compile(r"[-=_+|:\s]*[-=_]{3}[-=_+|:\s]*")


class Body(NamedTuple):
    """`names` has the name at each position that is in use. Without `comments`, a row may start
    with "#", as colours and order numbers do."""

    header: list[str]
    names: dict[int, str]
    comments: bool

    @classmethod
    def under(cls, header: list[str], lines: Iterable[Line]) -> "Body":
        """From the first lines. A column without a name is called by its number."""
        top = [cells for _, cells in islice(lines, _TOP)]
        filled = {at for cells in top for at, cell in enumerate(cells) if _text(cell)}
        used = [at for at, name in enumerate(header) if name or at in filled]
        names = {at: header[at] or f"column {at + 1}" for at in used}
        check_names(list(names.values()))
        hashed = [_text(cells[0]).startswith("#") for cells in top if len(cells) == len(header)]
        return cls(header, names, 2 * sum(hashed) <= len(hashed))

    def rows(self, lines: Iterable[Line]) -> Iterator[Line]:
        """The cells in use, of all lines but blanks, comments and copies of the header."""
        header, used = self.header, list(self.names)
        for number, cells in lines:
            # Nearly every row passes here.
            if len(cells) == len(used) == len(header):
                start = _text(cells[0])
                if start and start != header[0] and start[0] != "#":
                    yield number, cells
                    continue
            texts = list(map(_text, cells))
            filled = [at for at, text in enumerate(texts) if text]
            if not filled or list(filter(None, texts)) == list(filter(None, header)):
                continue
            fault = "" if set(filled) <= set(used) else "more"
            fault = "fewer" if len(cells) <= used[-1] else fault
            if (first := texts[filled[0]]).startswith("#") and filled[0] <= used[0]:
                alone = len(filled) == 1 < len(used)
                if alone or (self.comments and (fault or first.startswith("# "))):
                    continue
            if fault:
                raise InputError(
                    f"Row {number} ({listed(cells, 4)}) has {fault} cells than the header's "
                    f"{len(used)}. Remove it if it is a note, and put quotes around cells that "
                    "hold the separator."
                )
            yield number, [cells[at] for at in used]


def trimmings(first: pd.DataFrame, last: pd.DataFrame) -> list[int]:
    """The lines that hold no data: rules and units among the `first` rows, and a summary at the end
    of the `last`."""
    top = first.head(_NEAR).astype(object).map(_text)
    found = [line for line in top.index[:2] if all(map(RULE.fullmatch, top.loc[line]))]
    if len(top := top.drop(found)) and _are_units(top):
        found.append(top.index[0])
        warn(f"Row {found[-1]} looks like a row of units, and is left out.")
    starts = last.iloc[:, 0].drop(found, errors="ignore").tail(_NEAR)
    summaries = [bool(_SUMMARY.fullmatch(str(cell))) for cell in starts]
    if len(starts) > 2 and summaries[-1] and sum(summaries) == 1:
        found.append(starts.index[-1])
        warn(f"Row {found[-1]} ({starts.iloc[-1]!r}) looks like a summary, and is left out.")
    return found


def _are_units(top: pd.DataFrame) -> bool:
    """The first row has no number or date, and has words over columns of those. One word alone
    could be a slip in a row of data."""
    texts = pd.Series(top.to_numpy().ravel(), dtype=object).str.lstrip("<>≤≥=")
    valued = (split_quantities(texts)["digits"] != "") | look_like_dates(texts)
    first, *others = valued.to_numpy(bool).reshape(top.shape)
    if first.any() or not others:
        return False
    numeric, words = np.mean(others, axis=0) > 0.5, top.iloc[0]
    words = words.where(~words.str.casefold().isin(GAPS_AMONG_NUMBERS))
    units = words[numeric].dropna()
    alone = len(units) and numeric.sum() > 1 and words[~numeric].isna().all()
    return bool(units.nunique() > 1 or alone or any(unit[0] in "[(" for unit in units))


def _text(cell: Any) -> str:
    """Files that were joined end to end have a byte order mark before each header."""
    return str(cell).lstrip("\ufeff").strip()
