"""The segments by which rows are totalled or checked."""

from typing import Any

import numpy as np
import pandas as pd

from sbnn.errors import InputError, muted
from sbnn.parsing.frames import as_frame, find_columns, loose, read_texts
from sbnn.parsing.inferring import Conventions, infer_spellings

ALL, MISSING = "all", "(missing)"
# Numbers with more than `_MOST_VALUES` distinct values go into `_BINS` bins of equal counts.
_MOST_VALUES, _BINS = 12, 5
_DATED = r"\d[-/. ]\w+[-/., ]+\d"


def labels_of(X: Any, by: Any) -> pd.DataFrame:
    """A column for each part of `by`: a column of `X`, an array of labels, or a list of those."""
    table = as_frame(X)
    if isinstance(by, str | int | np.integer):
        name = table.columns[by] if by in range(table.shape[1]) else str(by)
        return table[find_columns([name], table.columns)]
    if isinstance(by, list | tuple) and (len(by) != len(table) or _are_parts(by, table)):
        return pd.concat([table.iloc[:, :0], *(labels_of(X, part) for part in by)], axis=1)
    labels = pd.DataFrame(by if isinstance(by, pd.Series | pd.DataFrame) else list(by))
    if len(labels) != len(table):
        raise InputError(f"There are {len(labels):,} labels for {len(table):,} rows.")
    # As in pandas, a Series is aligned by its index.
    indexed = isinstance(X, pd.DataFrame) and isinstance(by, pd.Series | pd.DataFrame)
    if indexed and labels.index.is_unique and labels.index.isin(table.index).all():
        labels = labels.loc[table.index]
    # pandas numbers the columns of labels that have no name.
    names = [None if isinstance(name, int) else name for name in labels]
    return labels.set_axis(table.index).set_axis(names, axis=1)


def in_order(label: Any) -> tuple[bool, float, str]:
    """A sort key: numbers go by value, even when written as text, and a missing label is last."""
    try:
        value = float(label)
    except (TypeError, ValueError):
        value = np.inf
    return label == MISSING, value, str(label)


def without_gaps(labels: pd.DataFrame) -> pd.DataFrame:
    """Missing labels form a last segment of their own, so that the segments hold every row."""

    def filled(column: pd.Series) -> pd.Series:
        levels = column.astype("category")
        added = levels.cat.set_categories([*dict.fromkeys([*levels.cat.categories, MISSING])])
        return added.fillna(MISSING) if column.hasnans else column

    return pd.concat([filled(column) for _, column in labels.items()], axis=1)


def binned(column: pd.Series) -> pd.Series:
    """Bins dates by month, and numbers with many values by quantile. Other values are kept."""
    if column.dtype.kind == "O" and column.astype(str).str.contains(_DATED).any():
        table = column.to_frame("by")
        with muted():
            read = read_texts(table, infer_spellings(table, Conventions(), {}))["by"]
        column = read if read.dtype.kind == "M" else column
    if column.dtype.kind == "M":
        return column.dt.strftime("%Y-%m")
    if not is_continuous(column):
        levels = sorted(column.dropna().unique(), key=in_order)
        return column.astype(object).astype(pd.CategoricalDtype(levels))
    ranges = (column.rank(method="min") - 1) * _BINS // column.count()
    ends = column.groupby(ranges).agg(["min", "max"])
    digits = next(n for n in range(4, 18) if ends["min"].map(f"{{:.{n}g}}".format).is_unique)
    names = [f"{low:.{digits}g} to {high:.{digits}g}" for low, high in ends.to_numpy()]
    return ranges.astype("category").cat.rename_categories(names)


def is_continuous(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" and column.nunique() > _MOST_VALUES


def _are_parts(parts: Any, table: pd.DataFrame) -> bool:
    present = set(map(loose, table.columns))
    return all(loose(own) in present if isinstance(own, str) else np.ndim(own) for own in parts)
