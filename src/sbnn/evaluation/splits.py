"""Ways to divide a table's rows into training and test rows."""

from typing import NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

from sbnn.errors import InputError
from sbnn.shapes import Cells, Positions, Vector

SHIFTS = ("gap", "edge")
_TRAIN_SHARE = 0.9
_EDGE_SHARE = 0.15
_FEWEST_DISTINCT = 5


class Split(NamedTuple):
    """Positions of the rows to fit and of the rows to score."""

    train: Positions
    test: Positions


def standard_split(rows: int, index: int) -> Split:
    """The `index`-th 90/10 split of Hernández-Lobato and Adams (2015)."""
    # Only the legacy generator reproduces the published splits.
    rng = np.random.RandomState(1)
    for _ in range(index + 1):
        order = rng.choice(rows, rows, replace=False)
    cut = round(_TRAIN_SHARE * rows)
    return Split(order[:cut], order[cut:])


def leading_column(numbers: Cells, y: Vector) -> int:
    """The column most correlated with `y`, among those with enough distinct values to sort by."""
    strength = {}
    for position, column in enumerate(numbers.T):
        seen = ~np.isnan(column + y)
        if len(np.unique(column[seen])) >= _FEWEST_DISTINCT and np.ptp(y[seen]) > 0:
            strength[position] = abs(np.corrcoef(column[seen], y[seen])[0, 1])
    if not strength:
        needs = f"a number column with at least {_FEWEST_DISTINCT} distinct values"
        raise InputError(f"A shifted split needs a target that varies and {needs}.")
    return max(strength, key=strength.__getitem__)


def shifted_split(column: Vector, shift: str) -> Split:
    """Test on the middle third ("gap") or top 15% ("edge") of `column`. NaNs always train."""
    order = np.argsort(column, kind="stable")
    rows = int(np.count_nonzero(~np.isnan(column)))
    edge = rows - int(_EDGE_SHARE * rows), rows
    start, stop = {"gap": (rows // 3, 2 * rows // 3), "edge": edge}[shift]
    return Split(np.concatenate([order[:start], order[stop:]]), order[start:stop])


def named_split(numbers: Cells, y: Vector, name: str) -> Split:
    """The split that `name` stands for: a shift, or the number of a standard split."""
    if name in SHIFTS:
        return shifted_split(numbers[:, leading_column(numbers, y)], name)
    return standard_split(len(y), int(name))


def cross_validation(rows: int, folds: int, groups: np.ndarray | None, seed: int) -> list[Split]:
    """Shuffled folds, which keep each group whole."""
    groups = groups if np.any(groups) else None
    units = rows if groups is None else len(np.unique(groups))
    if units < 3:
        raise InputError(f"Cross-validation needs at least 3 rows or groups, and got {units}.")
    kind = KFold if groups is None else GroupKFold
    splitter = kind(min(folds, units), shuffle=True, random_state=seed % 2**32)
    return [Split(*pair) for pair in splitter.split(np.arange(rows), groups=groups)]


def forward_in_time(times: Vector, folds: int) -> list[Split]:
    """Each fold is predicted from earlier times alone. Rows at one time stay together."""
    if np.isnan(times).any():
        raise InputError(f"{np.isnan(times).sum()} rows have no time. Give every row one.")
    distinct, rank = np.unique(times, return_inverse=True)
    if len(distinct) < 2 * (folds + 1):
        raise InputError(f"{folds} folds in time need at least {2 * (folds + 1)} distinct times.")
    pairs = TimeSeriesSplit(folds).split(distinct)
    return [Split(*(np.flatnonzero(np.isin(rank, part)) for part in pair)) for pair in pairs]
