"""Training rows, a chunk at a time, from memory or from files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sbnn.errors import InputError
from sbnn.numerics.chunks import slices
from sbnn.rows import Rows, join
from sbnn.shapes import Vector
from sbnn.tables.frames import as_frame, finite_vector, form_of, read_texts
from sbnn.tables.spelling import Conventions, Spellings, infer_spellings

CHUNK_CELLS = 2_000_000


@dataclass(frozen=True)
class Source:
    """`chunks` can be called again, and gives the same rows in the same order."""

    chunks: Callable[[], Iterator[Rows]]
    spellings: Spellings
    form: str
    target: str

    def whole(self) -> Rows:
        return join(list(self.chunks()))


def single_source(rows: Rows, target: str) -> Source:
    return Source(lambda: iter([rows]), {}, "pandas", target)


def memory_source(X: Any, y: Any, y_std: Any = None, groups: Any = None) -> Source:
    frame, name = as_frame(X), getattr(y, "name", None)
    spellings = infer_spellings(frame, Conventions(), {})
    whole = checked_rows(read_texts(frame, spellings), y, y_std, groups)
    pieces = slices(whole.size, 1 + CHUNK_CELLS // max(frame.shape[1], 1))
    return Source(lambda: map(whole.take, pieces), spellings, form_of(X), str(name or "y"))


def checked_rows(x: Any, y: Any, y_std: Any, groups: Any, std_name: str = "y_std") -> Rows:
    targets = finite_vector(y, "y", len(x))
    errors = np.full(len(x), y_std or 0.0) if np.ndim(y_std) == 0 else y_std
    return Rows.of(x, targets, _known_errors(errors, std_name, len(x)), _group_keys(groups, len(x)))


def _known_errors(y_std: Any, name: str, rows: int) -> Vector:
    errors = finite_vector(y_std, name, rows)
    if (errors < 0).any():
        raise InputError(f"{name} is a standard deviation, and cannot be {errors.min():g}.")
    return errors


def _group_keys(groups: Any, rows: int) -> np.ndarray:
    if groups is None:
        return np.zeros(rows, np.uint64)
    labels = np.asarray(groups, object)
    if labels.shape not in ((rows,), (rows, 1)):
        raise InputError(f"X has {rows} rows, but groups has shape {labels.shape}.")
    if pd.isna(labels).any():
        raise InputError(f"{pd.isna(labels).sum()} rows have no group. Give every row one.")
    texts = pd.Series(labels.ravel()).map(lambda g: f"{g:.17g}" if isinstance(g, float) else str(g))
    return pd.util.hash_array(texts.to_numpy(object))
