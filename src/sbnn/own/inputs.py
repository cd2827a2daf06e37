"""Inputs of any shape, handled as a table with a column for each of their entries."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sbnn.encoding.source import CHUNK_CELLS, Facts, Source, check_some_count, checked_rows
from sbnn.encoding.targets import Label, target_frame
from sbnn.errors import InputError
from sbnn.numerics.chunks import slices
from sbnn.parsing.frames import as_frame, find_columns, form_of, records_in


class Form(NamedTuple):
    """The `shape` of one input, and whether the network gets `whole` numbers, such as tokens."""

    shape: tuple[int, ...]
    whole: bool

    @property
    def dtype(self) -> str:
        return "int32" if self.whole else "float32"

    def shaped(self, flat: Any) -> Any:
        return flat.reshape(*flat.shape[:-1], *self.shape).astype(self.dtype)


def rows_at_once(width: int) -> int:
    return int(np.clip(CHUNK_CELLS // width, 1, 1024))


def flattened(X: Any, names: tuple[str, ...] = ()) -> tuple[pd.DataFrame, Form]:
    """`X` as a table, without copying an array on disk. `names` pick a frame's columns."""
    table = as_frame(X) if form_of(X) != "array" or records_in(X) else None
    if table is not None and names:
        table = table[find_columns(names, table.columns)]
    try:
        whole = table is not None and all(own.kind == "i" for own in table.dtypes)
        array = np.asarray(X) if table is None else table.to_numpy(int if whole else float)
    except (TypeError, ValueError) as error:
        raise InputError(f"A network takes inputs of numbers, all of one shape: {error}") from error
    if array.dtype.kind not in "biuf" or array.ndim < 2 or not array.size:
        found = f"the shape {array.shape} and the type {array.dtype}"
        wanted = "one row of numbers or more, in the shape (rows, 1) if an input is one number"
        raise InputError(f"A network takes {wanted}, but X has {found}.")
    flat = array.reshape(len(array), -1)
    for rows in slices(len(flat), rows_at_once(flat.shape[1])):
        if flat.dtype.kind == "i" and np.any(flat[rows] != flat[rows].astype("int32")):
            raise InputError("A network takes whole numbers as int32, and X has larger ones.")
        if not (finite := np.isfinite(flat[rows]).all(axis=1)).all():
            row = rows.start + finite.argmin()
            raise InputError(f"A network takes no gaps or infinities, but row {row} of X has one.")
    labels = (None, None) if table is None else (table.index, table.columns)
    return pd.DataFrame(flat, *labels, copy=False), Form(array.shape[1:], array.dtype.kind == "i")


def network_source(X: Any, y: Any, facts: Facts, classes: tuple[Label, ...] | None) -> Source:
    table, form = flattened(X)
    targets = target_frame(y, table.index)
    rows = checked_rows(table, targets, facts, classes)
    check_some_count(rows.size, facts, table.index)
    return Source(lambda: iter([rows]), {}, form_of(X), tuple(targets), classes, inputs=form)
