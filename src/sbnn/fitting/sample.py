"""A sample of bounded size that stands for all rows, on which all but the networks are fitted."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from sbnn import limits
from sbnn.shapes import Mask, Vector
from sbnn.tables.source import Chunk, join

SAMPLE_ROWS = 50_000
_SAMPLE_CELLS = 20_000_000
_ROWS_PER_LEVEL = 5


class Sample(NamedTuple):
    """Rows in the order of their random `tickets`, of which the first `uniform` are a fair draw.

    The others are there for a column's extreme, a gap or a rare level. `counts` has the number of
    rows that each host read.
    """

    rows: Chunk
    tickets: np.ndarray
    uniform: int
    counts: tuple[int, ...]
    y_range: tuple[float, float]

    @property
    def total(self) -> int:
        return sum(self.counts)

    @property
    def layout(self) -> tuple[tuple[str, bool, bool], ...]:
        """Each column's name, and whether it holds numbers, or dates."""
        return tuple((n, d.kind in "iuf", d.kind == "M") for n, d in self.rows.table.dtypes.items())

    @property
    def keys(self) -> np.ndarray:
        """Rows with the same key are held out together."""
        return self.tickets if self.rows.groups is None else self.rows.groups


def tickets(start: int, count: int, seed: int, host: int) -> np.ndarray:
    """Random numbers that depend on a row's place alone, not on how the file is chunked."""
    salt = pd.util.hash_array(np.array([seed * 65_537 + host], np.uint64))
    return pd.util.hash_array(np.arange(start, start + count, dtype=np.uint64) + salt)


def survey(
    chunks: Iterable[Chunk], seed: int, host: int, check: Callable[[Vector], None]
) -> Sample | None:
    """One pass over a host's rows. None if there are none."""
    sample = None
    for chunk in chunks:
        if rows := len(chunk.y):
            check(chunk.y)
            drawn = tickets(sample.total if sample else 0, rows, seed, host)
            own = Sample(chunk, drawn, rows, (rows,), (float(chunk.y.min()), float(chunk.y.max())))
            sample = merge([sample, own] if sample else [own])
            sample = sample._replace(counts=(sample.total,))
    return sample


def merge(samples: list[Sample]) -> Sample:
    rows, drawn = join([s.rows for s in samples]), np.concatenate([s.tickets for s in samples])
    order = np.argsort(drawn)
    counts = tuple(count for sample in samples for count in sample.counts)
    uniform = min(sum(counts), SAMPLE_ROWS, _SAMPLE_CELLS // max(rows.table.shape[1], 1))
    if len(order) > uniform:
        order = order[(np.arange(len(order)) < uniform) | _remarkable(rows.table.iloc[order])]
    ranges = np.array([sample.y_range for sample in samples])
    return Sample(rows.take(order), drawn[order], uniform, counts, (ranges.min(), ranges.max()))


def _remarkable(table: pd.DataFrame) -> Mask:
    """The rows that hold each column's extremes, and the first few with each level or gap."""
    wanted = np.zeros(len(table), bool)
    for _, column in table.items():
        gaps = column.isna().to_numpy()
        wanted[np.flatnonzero(gaps)[:_ROWS_PER_LEVEL]] = True
        if gaps.all():
            continue
        if column.dtype.kind in "iufmM":
            wanted[[column.argmin(), column.argmax()]] = True
        else:
            codes = pd.Series(pd.factorize(column)[0])
            # Past the limit the schema refuses the column, or leaves it out as an identifier.
            if codes.max() < 2 * limits.LEVELS:
                wanted |= codes.groupby(codes).cumcount().to_numpy() < _ROWS_PER_LEVEL
    return wanted
