"""A sample of bounded size that stands for all rows, on which all but the networks are fitted."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sbnn import limits
from sbnn.encoding.categories import level_counts
from sbnn.encoding.source import Source
from sbnn.errors import InputError
from sbnn.rows import Rows, join
from sbnn.shapes import Mask, Positions, Vector
from sbnn.training import devices

SAMPLE_ROWS = 50_000
_SAMPLE_CELLS = 20_000_000
_ROWS_PER_LEVEL, _EXTREME_TARGETS = 5, 10
# The sample holds at least this many rows of a rarely measured target, if there are as many.
MEASURED_ROWS = 2000


class Sample(NamedTuple):
    """Rows in the order of their random `keys`, of which the first `uniform` are a uniform draw.

    The others are kept for an extreme value, a gap or a rare level.
    """

    rows: Rows
    keys: np.ndarray
    uniform: int
    total: int

    @property
    def layout(self) -> tuple[tuple[str, bool, bool], ...]:
        """Each column's name, and whether it holds numbers, or dates."""
        return tuple((n, d.kind in "iuf", d.kind == "M") for n, d in self.rows.x.dtypes.items())


def random_keys(start: int, count: int, seed: int, host: int) -> np.ndarray:
    """Random numbers that depend on a row's place alone, not on how the file is chunked."""
    salt = pd.util.hash_array(np.array([seed * 65_537 + host], np.uint64))
    return pd.util.hash_array(np.arange(start, start + count, dtype=np.uint64) + salt)


def gather_sample(source: Source, seed: int, most_levels: int) -> Sample:
    """Sample each host's rows in one pass. The sample has every level of each column that has at
    most `most_levels`."""
    samples = devices.gather(lambda: _survey(source, seed, most_levels))
    if len({sample.layout for sample in samples}) > 1:
        raise InputError("The hosts' tables differ in their columns, or in which are numbers.")
    if (sample := _merge(samples, most_levels)).total < 2:
        raise InputError("A fit needs at least 2 rows to judge its error, and got 1 sample.")
    return sample


def count_levels(source: Source, names: list[str]) -> dict[str, pd.Series]:
    """Count the rows of each level of these columns in another pass, up to `limits.LEVELS`."""

    def summed(*parts: pd.Series) -> pd.Series:
        return pd.concat(parts).groupby(level=0, sort=False).sum()

    def count() -> dict[str, pd.Series]:
        counts = dict.fromkeys(names, pd.Series(dtype=int))
        for rows in source.chunks():
            for name in (name for name in names if len(counts[name]) <= limits.LEVELS):
                counts[name] = summed(counts[name], level_counts(rows.x[name]))
        return counts

    each = devices.gather(count)
    return {name: summed(*(own[name] for own in each)) for name in names}


def extreme_rows(y: Vector) -> Positions:
    """A row with each of the lowest and highest targets."""
    rows = np.unique(y, return_index=True)[1]
    rows = rows[~np.isnan(y[rows])]
    return np.r_[rows[:_EXTREME_TARGETS], rows[-_EXTREME_TARGETS:]]


def _survey(source: Source, seed: int, most_levels: int) -> Sample:
    sample = None
    for rows in source.chunks():
        if rows.size:
            start = sample.total if sample else 0
            drawn = random_keys(start, rows.size, seed, devices.host())
            own = Sample(rows, drawn, rows.size, rows.size)
            sample = _merge([sample, own] if sample else [own], most_levels)
    if not sample:
        raise InputError("There are no rows to fit (0 samples).")
    return sample


def _merge(samples: list[Sample], most_levels: int) -> Sample:
    rows, drawn = join([s.rows for s in samples]), np.concatenate([s.keys for s in samples])
    order, total = np.argsort(drawn), sum(sample.total for sample in samples)
    uniform = min(total, SAMPLE_ROWS, _SAMPLE_CELLS // max(rows.x.shape[1], 1))
    if len(order) > uniform:
        order = order[
            (np.arange(len(order)) < uniform) | _remarkable(rows.take(order), most_levels)
        ]
    return Sample(rows.take(order), drawn[order], uniform, total)


def _remarkable(rows: Rows, most_levels: int) -> Mask:
    """The rows with extreme targets or cells, and the first few with each level or gap."""
    wanted, table = np.zeros(rows.size, bool), rows.x
    for y, side, error in zip(rows.y.T, rows.censoring.T, rows.known_error.T, strict=True):
        wanted[np.flatnonzero(~np.isnan(y))[: MEASURED_ROWS * np.isnan(y).any()]] = True
        # Any one of these rules out some likelihoods.
        for special in (y % 1 > 0, side != 0, error > 0):
            wanted[np.flatnonzero(special)[:1]] = True
        distinct = pd.Series(y).dropna().drop_duplicates()
        wanted[distinct.index[: limits.CLASSES * (len(distinct) <= limits.CLASSES)]] = True
        wanted[extreme_rows(y)] = True
    for _, column in table.items():
        gaps = column.isna().to_numpy()
        wanted[np.flatnonzero(gaps)[:_ROWS_PER_LEVEL]] = True
        if gaps.all():
            continue
        if column.dtype.kind in "iufmM":
            wanted[[column.argmin(), column.argmax()]] = True
        else:
            codes = pd.Series(pd.factorize(column)[0])
            # The limit is doubled, since several texts may be spellings of one level.
            if codes.max() < 2 * most_levels:
                wanted |= codes.groupby(codes).cumcount().to_numpy() < _ROWS_PER_LEVEL
    return wanted
