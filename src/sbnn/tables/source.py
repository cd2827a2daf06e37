"""Training rows, a chunk at a time, from memory or from files."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sbnn.errors import InputError
from sbnn.numerics.chunks import slices
from sbnn.shapes import Positions, Vector
from sbnn.tables.frames import as_frame, finite_vector, form_of, read_texts
from sbnn.tables.spelling import Conventions, Spelling, infer_spellings

CHUNK_CELLS = 2_000_000


class Chunk(NamedTuple):
    """Typed inputs, with each row's target, known error and group (as a hash)."""

    table: pd.DataFrame
    y: Vector
    y_std: Vector
    groups: np.ndarray | None

    def take(self, rows: Positions | slice) -> "Chunk":
        groups = None if self.groups is None else self.groups[rows]
        return Chunk(self.table.iloc[rows], self.y[rows], self.y_std[rows], groups)


@dataclass(frozen=True)
class Source:
    """`chunks` can be called again, and gives the same rows in the same order."""

    chunks: Callable[[], Iterator[Chunk]]
    spellings: Mapping[str, Spelling]
    form: str
    target: str

    def whole(self) -> Chunk:
        return join(list(self.chunks()))


def single_source(rows: Chunk, target: str) -> Source:
    return Source(lambda: iter([rows]), {}, "pandas", target)


def memory_source(X: Any, y: Any, y_std: Any = None, groups: Any = None) -> Source:
    frame = as_frame(X)
    rows, name = len(frame), getattr(y, "name", None)
    targets = finite_vector(y, "y", rows)
    errors = np.full(rows, y_std or 0.0) if np.ndim(y_std) == 0 else y_std
    spellings = infer_spellings(frame, Conventions(), {})
    whole = Chunk(
        read_texts(frame, spellings),
        targets,
        known_errors(errors, "y_std", rows),
        group_keys(groups, rows),
    )
    pieces = slices(rows, 1 + CHUNK_CELLS // max(frame.shape[1], 1))
    return Source(lambda: map(whole.take, pieces), spellings, form_of(X), str(name or "y"))


def join(chunks: list[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    tables, ys, errors, groups = zip(*chunks, strict=True)
    labels = [name for name, dtype in tables[0].dtypes.items() if dtype == "category"]
    zones = {n: d for n, d in tables[-1].dtypes.items() if isinstance(d, pd.DatetimeTZDtype)}
    table = pd.concat([t.astype({n: d for n, d in zones.items() if t[n].dt.tz}) for t in tables])
    keys = None if groups[0] is None else np.concatenate(groups)
    return Chunk(
        table.astype(dict.fromkeys(labels, "category")),
        np.concatenate(ys),
        np.concatenate(errors),
        keys,
    )


def known_errors(y_std: Any, name: str, rows: int) -> Vector:
    errors = finite_vector(y_std, name, rows)
    if (errors < 0).any():
        raise InputError(f"{name} is a standard deviation, and cannot be {errors.min():g}.")
    return errors


def group_keys(groups: Any, rows: int) -> np.ndarray | None:
    if groups is None:
        return None
    labels = np.asarray(groups, object)
    if labels.shape not in ((rows,), (rows, 1)):
        raise InputError(f"X has {rows} rows, but groups has shape {labels.shape}.")
    if pd.isna(labels).any():
        raise InputError(f"{pd.isna(labels).sum()} rows have no group. Give every row one.")
    return pd.util.hash_array(pd.Series(labels.ravel()).astype(str).to_numpy(object))
