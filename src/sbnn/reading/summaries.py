"""Totals, subtotals and averages among a file's rows, which their numbers give away."""

import re
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float

from sbnn.errors import InputError, listed, warn
from sbnn.parsing import numbers
from sbnn.parsing.spelling import distinct, is_number, tidy
from sbnn.reading.formats import Chunks
from sbnn.shapes import Values, Vector

_SUMS = "sub-?totals?|totals?|totaa?le?|sum|summe?|somme|gesamt|итого|合計|合计"
_MEANS = "average|avg|mean|mittelwert|durchschnitt|moyenne|promedio"
_WORDS = f"(?i){_SUMS}|{_MEANS}"
_LABEL = re.compile(rf"(?i)\s*(?:\S+ ){{0,2}}(?:(?P<sum>{_SUMS})|(?P<mean>{_MEANS}))(?: \S+)?:?\s*")
# A label stands in one of a row's first cells. Without one, only the last rows are tried.
_LABELLED_COLUMNS, _UNLABELLED_ROWS = 3, 2000
# Sums without a label must be exact, and take so many additions in all, or they could be chance.
_ADDITIONS = 6
# A labelled row may be off by this share and by its own rounding, as its parts were rounded too.
_SLACK = 0.002
# A summary may cover the rows since the top, or since any of so many earlier summaries.
_STARTS = 100
# Over some rows: each column's sum, its number of values, and how many of those are not zero.
Sums = Float[np.ndarray, "3 starts columns"]


def find_summaries(frames: Callable[[], Chunks]) -> list[int]:
    """The lines whose numbers are the sums or the means of rows above them."""
    large = len(list(islice(frames(), 2))) > 1
    if large and not any(_labels(frame).any() for frame in frames()):
        return []
    found, levels, starts, so_far, decimal = {}, set(), [0.0], 0.0, ""
    for frame in frames():
        decimal = decimal or max(
            ".,", key=lambda mark: np.isfinite(_numbers(frame[:50], mark)).sum()
        )
        values, labels = _numbers(frame, decimal), _labels(frame)
        known = np.isfinite(values)
        parts = np.stack([np.where(known, values, 0), known, known & (values != 0)], axis=1)
        above = np.cumsum(parts, axis=0) - parts
        tried = (labels != "") | (np.arange(len(frame)) >= len(frame) - _UNLABELLED_ROWS)
        for at in np.flatnonzero(tried & known.any(axis=1)):
            label, total = labels[at], so_far + above[at]
            sums = np.stack([total - start for start in starts], axis=1)[..., known[at]]
            if _summarises(values[at, known[at]], sums, "" if label in levels else label):
                found[frame.index[at]] = label
                starts = [0.0, *starts[1:][-_STARTS:], total]
                so_far = so_far - parts[at]
            elif label == "mean":
                # A row of data has this word, so it is a level, such as a grade.
                levels.add(label)
            elif label and at == len(frame) - 1:
                _refuse_a_near_miss(values[at, known[at]], sums, frame.index[at])
        so_far = so_far + parts.sum(axis=0)
    if lines := [int(line) for line, label in found.items() if label not in levels]:
        warn(f"Row {listed(lines)}: a summary of the rows above, which is left out.")
    return lines


def _summarises(row: Vector, sums: Sums, label: str) -> bool:
    total, count, terms = sums
    if not label:
        exact = np.isclose(total, row, rtol=1e-6, atol=0).all(axis=1)
        return bool(np.any(exact & (np.maximum(terms - 1, 0).sum(axis=1) >= _ADDITIONS)))
    decimals = sum(row.round(places) != row for places in range(6))
    slack = _SLACK * abs(row) + 0.5 * 10.0**-decimals
    added = (abs(total - row) <= slack) & (count > 0)
    averaged = (abs(total / np.maximum(count, 1) - row) <= slack) & (count > 1)
    if label == "mean":
        return bool(averaged.all(axis=1).any())
    # A row of totals may also have a year, or a ratio.
    half_added = (added & (terms > 1)).mean(axis=1) >= 0.5
    return bool(np.any(half_added | (added | averaged).all(axis=1)))


def _refuse_a_near_miss(row: Vector, sums: Sums, line: int) -> None:
    total, _, terms = sums[:, 0]
    if np.mean((abs(row) > abs(total) / 2) & (terms > _ADDITIONS)) >= 0.5:
        raise InputError(
            f"Row {line} is labelled as a total and is about as large as one, but is not the sum "
            "of the rows above. Delete it or, if it is data, give it another label."
        )


def _labels(frame: pd.DataFrame) -> np.ndarray:
    """For each row: "sum", "mean", or no text."""
    labels = np.full(len(frame), "", object)
    for _, column in frame.iloc[:, :_LABELLED_COLUMNS].items():
        texts = pa.array(column.astype("string[pyarrow]"))
        # One quick search rules out nearly every cell.
        for at in pc.indices_nonzero(pc.match_substring_regex(texts, _WORDS)).to_pylist():
            if label := _LABEL.fullmatch(texts[at].as_py()):
                labels[at] = label.lastgroup
    return labels


def _numbers(frame: pd.DataFrame, decimal: str) -> Values:
    """In whatever unit, and NaN for any other cell."""

    def number(cell: Any) -> float:
        return (
            float(cell)
            if is_number(cell)
            else numbers.value(*numbers.split(tidy(str(cell))), decimal)
        )

    def of(column: pd.Series) -> Vector:
        if (plain := numbers.plain_numbers(column, decimal)) is not None:
            return plain
        codes, cells = distinct(column)
        return np.array([*map(number, cells), np.nan])[codes]

    return np.column_stack([of(column) for _, column in frame.items()])
