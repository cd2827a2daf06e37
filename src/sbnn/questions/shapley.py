"""Shapley contributions of the user's own columns to the expected target."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from sbnn.estimators import Estimator
from sbnn.model.model import Model
from sbnn.numerics.chunks import by_chunks, slices
from sbnn.shapes import Cells

_BASE = "base"
# Training rows that stand in for an unknown value. Fewer do, past `_STEPS` predictions a row.
_BACKGROUND, _FEWEST_BACKGROUND, _STEPS = 64, 4, 6400
# An order of few columns is also rotated, until that has taken about so many steps. On four
# columns this more than halves the error.
_ROTATED = 16
_BALANCED_FEATURES = 100
_CELLS_AT_ONCE = 4_000_000


def explain(model: Estimator, X: Any) -> Any:
    """A frame with `base` and each input's contribution, whose rows add up to `predict(X)`.

    Of two classes it explains the second one's chance. More classes, or several targets, give a
    dict with a frame for each.
    """
    joint, frames = model.joint_, {}
    table = joint.schema.select(X)
    cells, names = joint.schema.cells_of_typed(table), joint.schema.names
    # A column of the user's may have that name too.
    columns = [_BASE, *(f"{name}_input" if name == _BASE else name for name in names)]
    for target, own in zip(joint.targets, joint.models, strict=True):
        found = contributions(own, cells)
        for at, label in enumerate(own.summary.classes if found.shape[2] > 1 else [target]):  # type: ignore[arg-type]
            frames[label] = pd.DataFrame(found[..., at], table.index, columns)
    return frames if len(frames) > 1 else frames.popitem()[1]


def contributions(model: Model, cells: Cells) -> Float[np.ndarray, "rows 1+names outputs"]:
    """Each background row turns into the row a column at a time, in its own random order and in
    the reverse. Such a pair is exact for a function with no interaction of three columns."""
    schema, used = model.schema, list(model.schema.inputs)
    owners, count = [used.index(column.name) for column in schema.columns], len(used)
    starts, firsts = background(model), np.unique(owners, return_index=True)[1]
    turns = np.random.default_rng(0).random((len(starts), count)).argsort(axis=1)
    shifts = np.unique(np.linspace(0, count, max(_ROTATED // count, 1), endpoint=False, dtype=int))
    turns = np.vstack([(turns + shift) % count for shift in shifts])
    turns, starts = np.r_[turns, count - 1 - turns], np.tile(starts, (2 * len(shifts), 1))
    first = _expected(model, starts)

    def walked(rows: Cells, walks: slice) -> Float[np.ndarray, "rows columns outputs"]:
        changed = turns[walks, None, owners] < np.arange(1, count + 1)[:, None]
        mixed = np.where(changed, rows[:, None, None], starts[walks, None])
        # A step that changes no cell, as most do in columns of levels, gains nothing.
        same = (rows[:, None] == starts[walks]) | (
            np.isnan(rows[:, None]) & np.isnan(starts[walks])
        )
        moves = np.logical_or.reduceat(~same, firsts, axis=2)
        moves = np.take_along_axis(moves, turns[None, walks].argsort(axis=2), 2)
        values = np.zeros((*moves.shape[:2], 1 + count, first.shape[1])) + first[walks, None]
        values[:, :, 1:][moves] = _expected(model, mixed[moves])
        latest = np.maximum.accumulate(moves * np.arange(1, count + 1), axis=2)
        values = np.take_along_axis(values, latest[..., None], 2) - first[walks, None]
        gains = np.diff(values, axis=2, prepend=0)
        return np.take_along_axis(gains, turns[None, walks, :, None], 2).sum(axis=1)

    walks = max(_CELLS_AT_ONCE // (count * len(owners)), 1)

    def part(rows: slice) -> Float[np.ndarray, "rows columns outputs"]:
        each = slices(len(turns), walks)
        return np.sum([walked(cells[rows], own) for own in each], axis=0) / len(turns)

    found = np.zeros((len(cells), 1 + len(schema.names), first.shape[1]))
    found[:, 0] = first.mean(axis=0)
    places = [1 + schema.names.index(name) for name in used]
    found[:, places] = by_chunks(part, len(cells), max(walks // len(turns), 1))
    return found


def _expected(model: Model, cells: Cells) -> Float[np.ndarray, "rows outputs"]:
    if not (classes := model.summary.classes):
        return model.mean(cells)[:, None]
    return model.chances(cells).mean()[:, len(classes) == 2 :]


@lru_cache(maxsize=1)
def background(model: Model) -> Cells:
    """Training rows, taken in turn so that their means stay near those of all (Welling, 2009)."""
    count = np.clip(_STEPS // (2 * len(model.schema.inputs)), _FEWEST_BACKGROUND, _BACKGROUND)
    rows = model.example_rows[:: 1 + len(model.example_rows) // 2000].astype(float)
    if len(rows) <= count:
        return rows
    strongest = np.argsort(-model.novelty.weights, kind="stable")[:_BALANCED_FEATURES]
    traits = np.c_[model.schema.features(rows)[:, strongest], _expected(model, rows)]
    traits = (traits - traits.mean(axis=0)) / (traits.std(axis=0) + 1e-300)
    # With their spreads too, or the middling rows would be taken alone.
    traits = np.c_[traits, abs(traits) - abs(traits).mean(axis=0)]
    lengths, taken = np.sum(traits**2, axis=1), list[int]()
    for _ in range(count):
        misses = 2 * traits @ traits[taken].sum(axis=0) + lengths
        misses[taken] = np.inf
        taken.append(int(misses.argmin()))
    return rows[taken]
