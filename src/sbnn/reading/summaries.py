"""Totals, subtotals and averages among a file's rows, which their numbers give away."""

import re
from collections.abc import Callable, Iterator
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
# A label is sought in this many columns at the left. The first summary without a label is sought in
# this many rows at the top and at the end.
_LABELLED_COLUMNS, _UNLABELLED_ROWS = 3, 2000
# Sums without a label must be exact and take at least this many additions, to rule out chance.
_ADDITIONS = 6
# A labelled row may be off by this share and by its own rounding, as its parts were rounded too.
_SLACK = 0.002
# A summary may cover the rows since the top, or since any of this many earlier summaries.
_STARTS = 100
# Up to this many rows under the last summary may be summaries too, such as a standard deviation.
_FOOTER = 3
# Over some rows: each column's sum, its number of values, and how many are above and below zero.
Sums = Float[np.ndarray, "4 starts columns"]


def find_summaries(frames: Callable[[], Chunks], end: int) -> list[int]:
    """The lines that hold the sums or the means of rows above them. `end` is the last line."""
    if not _may_have_summaries(frames, end):
        return []
    tried = pd.DataFrame(_tried(frames, end), columns=["line", "label", "fit"])
    # "Average" may be a grade, so a label marks summaries only if most of its rows add up.
    share = (tried["fit"] > 0).groupby(tried["label"]).transform("mean")
    summaries = tried[share > 0.5]
    if not np.any(summaries["fit"] > 1):
        return []
    for line in summaries["line"][summaries["fit"] == 0]:
        raise InputError(
            f"Row {line} is labelled as a summary, but unlike the others it does not add up. "
            "Correct it, or delete it."
        )
    lines = summaries["line"].tolist()
    if 0 < end - lines[-1] <= _FOOTER:
        raise InputError(
            f"Row {lines[-1]} sums up the rows above it, and row {end} below it may be one more "
            "summary. Delete each row that is not data."
        )
    warn(f"Row {listed(lines)}: a summary of the rows above, which is left out.")
    return lines


def _may_have_summaries(frames: Callable[[], Chunks], end: int) -> bool:
    """Look quickly for a label, an early subtotal, or a late row that outweighs those above it.
    Parsing every number would double the time that a large file takes."""
    tail: list[pd.DataFrame] = []
    for frame in frames():
        if _labels(frame).any():
            return True
        # Even an empty slice of an Arrow column keeps the whole column in memory.
        tail = [*filter(len, tail), frame.loc[end - 2 * _UNLABELLED_ROWS :]]
    if not tail or any(_tried(lambda: islice(frames(), 1), end)):
        return bool(tail)
    rows = pd.concat(tail)
    sizes = np.nan_to_num(abs(_numbers(rows, _decimal_mark(rows))))
    outweighs = (sizes > np.cumsum(sizes, axis=0) / 3).any(axis=1)
    return bool(np.any(outweighs & (rows.index > end - _UNLABELLED_ROWS)))


def _tried(frames: Callable[[], Chunks], end: int) -> Iterator[tuple[int, str, int]]:
    """Each line that has a label or adds up, with its label and the `_fit` of its numbers."""
    starts, so_far, decimal = [0.0], 0.0, ""
    for frame in frames():
        decimal = decimal or _decimal_mark(frame)
        values, labels = _numbers(frame, decimal), _labels(frame)
        known = np.isfinite(values)
        parts = np.stack([np.where(known, values, 0), known, values > 0, values < 0], axis=1)
        above = np.cumsum(parts, axis=0) - parts
        # Without a label, a total comes last or has a blank where the label would be.
        blank = frame.iloc[:, :_LABELLED_COLUMNS].eq("").any(axis=1)
        if len(starts) == 1:
            blank &= (frame.index < _UNLABELLED_ROWS) | (frame.index > end - _UNLABELLED_ROWS)
        for at in np.flatnonzero(
            ((labels != "") | blank | (frame.index == end)) & known.any(axis=1)
        ):
            line, label, total = int(frame.index[at]), labels[at], so_far + above[at]
            row, sums = (
                values[at, known[at]],
                np.stack([total - s for s in starts], axis=1)[..., known[at]],
            )
            kind = _LABEL.fullmatch(label).lastgroup if label else ""  # type: ignore[union-attr]
            if fit := _fit(row, sums, kind):
                starts, so_far = [0.0, *starts[1:][-_STARTS:], total], so_far - parts[at]
            elif kind == "sum" and line == end:
                _refuse_a_near_miss(row, sums, line)
            if fit or label:
                yield line, label, fit
        so_far = so_far + parts.sum(axis=0)


def _fit(row: Vector, sums: Sums, kind: str | None) -> int:
    """2 if the row sums up several others, 1 if it only repeats one, and else 0."""
    total, count, positive, negative = sums
    terms = positive + negative
    if not kind:
        # Numbers of both signs often add up to the next one by chance.
        additions = np.maximum(terms - 1, 0) * (positive * negative == 0)
        exact = np.isclose(total, row, rtol=1e-6, atol=0).all(axis=1)
        return 2 * bool(np.any(exact & (additions.sum(axis=1) >= _ADDITIONS)))
    decimals = sum(row.round(places) != row for places in range(6))
    slack = _SLACK * abs(row) + 0.5 * 10.0**-decimals
    added = (abs(total - row) <= slack) & (count > 0) & (kind == "sum")
    averaged = (abs(total / np.maximum(count, 1) - row) <= slack) & (count > 1)
    # A row of totals may also have a year, or a ratio.
    fits = (added | averaged).all(axis=1) | ((added & (terms > 2)).mean(axis=1) >= 0.5)
    fits &= added.any(axis=1) | (kind == "mean")
    return int(np.max(fits * np.minimum(count.max(axis=1), 2)))


def _refuse_a_near_miss(row: Vector, sums: Sums, line: int) -> None:
    total, _, positive, negative = sums[:, 0]
    one_sign = (positive * negative == 0) & (positive + negative > _ADDITIONS)
    if np.mean((abs(row) > abs(total) / 2) & one_sign) >= 0.5:
        raise InputError(
            f"Row {line} is labelled as a total and is about as large as one, but is not the sum "
            "of the rows above. Delete it or, if it is data, give it another label."
        )


def _labels(frame: pd.DataFrame) -> np.ndarray:
    """For each row, any cell that has a word for a sum or a mean."""
    labels = np.full(len(frame), "", object)
    for _, column in frame.iloc[:, :_LABELLED_COLUMNS].items():
        texts = pa.array(column.astype("string[pyarrow]"))
        # One quick search rules out nearly every cell.
        for at in pc.indices_nonzero(pc.match_substring_regex(texts, _WORDS)).to_pylist():
            if label := _LABEL.fullmatch(texts[at].as_py()):
                labels[at] = label[0]
    return labels


def _decimal_mark(frame: pd.DataFrame) -> str:
    return max(".,", key=lambda mark: np.isfinite(_numbers(frame[:50], mark)).sum())


def _numbers(frame: pd.DataFrame, decimal: str) -> Values:
    """The cells as numbers, whatever their unit, with NaN for any that is not one."""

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
