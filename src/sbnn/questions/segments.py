"""The segments by which rows are totalled or checked."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from sbnn.errors import InputError
from sbnn.parsing.frames import find_columns, loose, read_texts
from sbnn.parsing.inferring import Conventions, infer_spellings

ALL, MISSING = "all", "(missing)"
# Numbers with more distinct values than the first go into so many bins of equal counts.
_MOST_VALUES, _BINS = 12, 5


def labels_of(table: pd.DataFrame, by: Any) -> pd.DataFrame:
    """A column for each part of `by`: a column of the table, a list of them, or an array."""
    names = [by] if isinstance(by, str | int | np.integer) else by
    if isinstance(names, list | tuple) and (len(names) != len(table) or _are_columns(names, table)):
        if not _are_positions(names, table):
            names = find_columns(map(str, names), table.columns)
        columns = table.iloc[:, list(names)] if _are_positions(names, table) else table[names]
        return read_texts(columns, infer_spellings(columns, Conventions(), {}))
    labels = by if isinstance(by, pd.Series | pd.DataFrame) else pd.Series(list(by))
    if len(labels) != len(table):
        raise InputError(f"There are {len(labels):,} labels for {len(table):,} rows.")
    return pd.DataFrame(labels).set_axis(table.index).rename(columns={0: None})


def without_gaps(labels: pd.DataFrame) -> pd.DataFrame:
    """A gap is a segment too, so that the segments hold every row. It comes last."""

    def filled(column: pd.Series) -> pd.Series:
        levels = column.astype("category")
        added = levels.cat.set_categories([*dict.fromkeys([*levels.cat.categories, MISSING])])
        return added.fillna(MISSING) if column.hasnans else column

    return pd.concat([filled(column) for _, column in labels.items()], axis=1)


def binned(column: pd.Series) -> pd.Series:
    """Dates by month, and many numbers by ranges."""
    if column.dtype.kind == "M":
        return column.dt.strftime("%Y-%m")
    if column.dtype.kind not in "iuf" or column.nunique() <= _MOST_VALUES:
        return column
    edges = column.quantile(np.linspace(0, 1, _BINS + 1), interpolation="nearest").unique()
    digits = next(n for n in range(4, 18) if len({f"{edge:.{n}g}" for edge in edges}) == len(edges))
    names = [f"{low:.{digits}g} to {high:.{digits}g}" for low, high in pairwise(edges)]
    return pd.cut(column, edges, labels=names, include_lowest=True)


def _are_columns(names: Any, table: pd.DataFrame) -> bool:
    present = set(map(loose, table.columns))
    return all(isinstance(name, str) and loose(name) in present for name in names)


def _are_positions(names: Any, table: pd.DataFrame) -> bool:
    return all(isinstance(at, int | np.integer) and 0 <= at < table.shape[1] for at in names)
