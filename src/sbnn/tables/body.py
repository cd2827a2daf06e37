"""The rows under a header, without the blanks, comments and trimmings that people leave there."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from sbnn.errors import InputError, listed, warn
from sbnn.tables.dates import look_like_dates
from sbnn.tables.frames import check_names
from sbnn.tables.numbers import split_quantities
from sbnn.tables.spelling import GAPS_AMONG_NUMBERS

# A line's number in the file, and its cells.
Line = tuple[int, list[Any]]
_TOP, _NEAR = 1000, 20
_SUMMARY = re.compile(r"(?i)\s*(?:grand |sub-?)?(?:totals?|sum|average|mean):?\s*")
RULE = re.compile(r"[-=_+|:\s]*[-=_]{3}[-=_+|:\s]*")


def body_of(header: list[str], lines: Iterator[Line]) -> tuple[dict[int, str], Iterator[Line]]:
    """The name at each position that is in use, and the rows' cells there. A column without a name
    is called by its number."""
    top = list(islice(lines, _TOP))
    filled = {at for _, cells in top for at, cell in enumerate(cells) if _text(cell)}
    used = [at for at, name in enumerate(header) if name or at in filled]
    names = {at: header[at] or f"column {at + 1}" for at in used}
    check_names(list(names.values()))
    # Such as colours or order numbers.
    hashed = [_text(cells[0]).startswith("#") for _, cells in top if len(cells) == len(header)]
    rows = _rows(header, used, chain(top, lines), comments=2 * sum(hashed) <= len(hashed))
    return names, _without_summary(_without_units(rows))


def _rows(
    header: list[str], used: list[int], lines: Iterable[Line], comments: bool
) -> Iterator[Line]:
    width, plain = len(header), len(used) == len(header)
    for number, cells in lines:
        # Nearly every row passes here.
        if plain and len(cells) == width:
            start = str(cells[0]).strip()
            if start and start != header[0] and start[0] != "#":
                yield number, cells
                continue
        texts = list(map(_text, cells))
        filled = [at for at, text in enumerate(texts) if text]
        if not filled or list(filter(None, texts)) == list(filter(None, header)):
            continue
        fault = "fewer" if len(cells) <= used[-1] else "" if set(filled) <= set(used) else "more"
        if (first := texts[filled[0]]).startswith("#") and filled[0] <= used[0]:
            alone = len(filled) == 1 < len(used)
            if alone or (comments and (fault or first.startswith("# "))):
                continue
        if fault:
            raise InputError(
                f"Row {number} ({listed(cells, 4)}) has {fault} cells than the header's "
                f"{len(used)}. Remove it if it is a note, and put quotes around cells that hold "
                "the separator."
            )
        yield number, [cells[at] for at in used]


def _without_units(rows: Iterator[Line]) -> Iterator[Line]:
    top = list(islice(rows, _NEAR))
    top = [row for row in top[:2] if not all(RULE.fullmatch(_text(c)) for c in row[1])] + top[2:]
    if top and _are_units(pd.DataFrame([cells for _, cells in top], dtype=object).map(_text)):
        warn(f"Row {top.pop(0)[0]} looks like a row of units, and is left out.")
    yield from chain(top, rows)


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
    return bool(units.nunique() > 1 or alone or any(own[0] in "[(" for own in units))


def _without_summary(rows: Iterator[Line]) -> Iterator[Line]:
    last = list(islice(rows, _NEAR))
    while more := list(islice(rows, _TOP)):
        last += more
        yield from last[:-_NEAR]
        del last[:-_NEAR]
    summaries = [bool(_SUMMARY.fullmatch(str(cells[0]))) for _, cells in last]
    if len(last) > 2 and summaries[-1] and sum(summaries) == 1:
        number, cells = last.pop()
        warn(f"Row {number} ({cells[0]!r}) looks like a summary, and is left out.")
    yield from last


def _text(cell: Any) -> str:
    return str(cell).strip()
