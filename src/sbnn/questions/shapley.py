"""Shapley contributions of the user's own columns to the expected target."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from sbnn.errors import InputError, listed
from sbnn.estimators import Estimator
from sbnn.model.model import Model
from sbnn.numerics.chunks import by_chunks, slices
from sbnn.parsing.frames import find_columns
from sbnn.progress import progress_bar
from sbnn.shapes import Cells
from sbnn.threads import at_most

_BASE = "base"
# The number of background rows, which falls if one explanation would exceed `_STEPS` predictions.
_BACKGROUND, _FEWEST_BACKGROUND, _STEPS = 64, 4, 6400
# With few columns, each permutation is also rotated, up to about this many steps in all. On four
# columns this more than halves the error.
_ROTATED = 16
_BALANCED_FEATURES, _HERDED = 100, 20_000
_CELLS_AT_ONCE = 4_000_000


def explain(
    model: Estimator, X: Any, baseline: Any = None, groups: Mapping[str, Any] | None = None
) -> Any:
    """A frame with `base` and each input's contribution, whose rows add up to `predict(X)`.

    `baseline` has the rows to compare with, by default ones like the training rows. `groups` maps a
    name to columns that count as one. With two classes, the second's chance is explained. More
    classes, or several targets, give a dict with a frame for each.
    """
    joint, frames = model.joint_, {}
    joint.schema.check_columns("explain")
    table = joint.schema.select(X)
    cells, players = (
        joint.schema.cells_of_typed(table),
        players_of(joint.schema.names, groups or {}),
    )
    others = None if baseline is None else joint.schema.cells(baseline)
    if others is not None and not len(others):
        raise InputError("The baseline has no rows.")
    # A user's column named "base" is renamed, so that it does not clash with the base value.
    names = dict.fromkeys(players.values())
    columns = [_BASE, *(f"{name}_input" if name == _BASE else name for name in names)]
    with progress_bar(model.verbose) as report, at_most(model.n_jobs):
        for target, own in zip(joint.targets, joint.models, strict=True):
            starts = None if others is None else herded(own, others)
            found = contributions(own, cells, starts, players, partial(report, "Explaining"))
            labels = own.summary.classes if found.shape[2] > 1 else [target]
            for at, label in enumerate(labels or ()):
                frames[label] = pd.DataFrame(found[..., at], table.index, columns)
    return frames if len(frames) > 1 else frames.popitem()[1]


def players_of(names: Sequence[str], groups: Mapping[str, Any]) -> dict[str, str]:
    """For each column, the name under which it contributes."""
    if not isinstance(groups, Mapping):
        raise InputError('groups maps names to columns, as in {"size": ["area", "rooms"]}.')
    grouped: dict[str, str] = {}
    for group, members in groups.items():
        for name in find_columns(map(str, np.array(members, object).ravel()), names):
            if grouped.setdefault(name, group) != group:
                raise InputError(f"Column {name!r} is in {grouped[name]!r} and in {group!r}.")
    if taken := [group for group in groups if group in names and grouped.get(group) != group]:
        raise InputError(f"The group {listed(taken)} has the name of a column outside it.")
    return {name: grouped.get(name, name) for name in names}


def contributions(
    model: Model,
    cells: Cells,
    starts: Cells | None = None,
    players: Mapping[str, str] | None = None,
    report: Callable[[float], None] = lambda share: None,
) -> Float[np.ndarray, "rows 1+players outputs"]:
    """Shapley values by permutation sampling. Each of the `starts` is changed into the row one
    player at a time, in a random order and in its reverse: exact without three-way interactions."""
    starts = background(model) if starts is None else starts
    players = players or players_of(model.schema.names, {})
    playing = [players[column.name] for column in model.schema.columns]
    used, everyone = list(dict.fromkeys(playing)), list(dict.fromkeys(players.values()))
    owners, count = [used.index(name) for name in playing], len(used)
    # If there are few background rows, each gets several permutations.
    starts = np.tile(starts, (max(_size(model) // len(starts), 1), 1))
    turns = np.random.default_rng(0).random((len(starts), count)).argsort(axis=1)
    shifts = np.unique(np.linspace(0, count, max(_ROTATED // count, 1), endpoint=False, dtype=int))
    turns = np.vstack([(turns + shift) % count for shift in shifts])
    turns, starts = np.r_[turns, count - 1 - turns], np.tile(starts, (2 * len(shifts), 1))
    first = _expected(model, starts)
    if not (defined := model.is_defined(cells)).all():
        _expected(model, cells[~defined])

    def walked(rows: Cells, walks: slice) -> Float[np.ndarray, "rows columns outputs"]:
        changed = turns[walks, None, owners] < np.arange(1, count + 1)[:, None]
        mixed = np.where(changed, rows[:, None, None], starts[walks, None])
        # A step that changes no cell, as is common for categories, needs no prediction.
        same = (rows[:, None] == starts[walks]) | (
            np.isnan(rows[:, None]) & np.isnan(starts[walks])
        )
        moves = ~same @ np.eye(count, dtype=np.float32)[owners] > 0
        moves = np.take_along_axis(moves, turns[None, walks].argsort(axis=2), 2)
        values = np.zeros((*moves.shape[:2], 1 + count, first.shape[1])) + first[walks, None]
        if not model.is_defined(mixed := mixed[moves]).all():
            raise InputError(
                "The formula is not finite where a row's cells are mixed with another's. Give the "
                "columns that depend on each other as one of the groups."
            )
        values[:, :, 1:][moves] = _expected(model, mixed)
        latest = np.maximum.accumulate(moves * np.arange(1, count + 1), axis=2)
        values = np.take_along_axis(values, latest[..., None], 2) - first[walks, None]
        gains = np.diff(values, axis=2, prepend=0)
        return np.take_along_axis(gains, turns[None, walks, :, None], 2).sum(axis=1)

    walks = max(_CELLS_AT_ONCE // (count * len(owners)), 1)

    def part(rows: slice) -> Float[np.ndarray, "rows columns outputs"]:
        report(rows.start / max(len(cells), 1))
        each = slices(len(turns), walks)
        return np.sum([walked(cells[rows], own) for own in each], axis=0) / len(turns)

    found = np.zeros((len(cells), 1 + len(everyone), first.shape[1]))
    found[:, 0] = first.mean(axis=0)
    places = [1 + everyone.index(name) for name in used]
    found[:, places] = by_chunks(part, len(cells), max(walks // len(turns), 1))
    return found


def _expected(model: Model, cells: Cells) -> Float[np.ndarray, "rows outputs"]:
    if not (classes := model.summary.classes):
        return model.mean(cells)[:, None]
    return model.chances(cells).mean()[:, len(classes) == 2 :]


def _size(model: Model) -> int:
    return int(np.clip(_STEPS // (2 * len(model.schema.inputs)), _FEWEST_BACKGROUND, _BACKGROUND))


@lru_cache(maxsize=1)
def background(model: Model) -> Cells:
    return herded(model, (rows := model.population_rows)[model.is_defined(rows)])


def herded(model: Model, rows: Cells) -> Cells:
    """A subset chosen by herding, so that its means stay near those of all rows (Welling, 2009)."""
    count, rows = _size(model), rows.astype(float)
    rows = np.random.default_rng(0).permutation(rows)[:_HERDED] if len(rows) > _HERDED else rows
    if len(rows) <= count:
        return rows
    strongest = np.argsort(-model.novelty.weights, kind="stable")[:_BALANCED_FEATURES]
    traits = np.c_[model.schema.features(rows)[:, strongest], _expected(model, rows)]
    traits = (traits - traits.mean(axis=0)) / (traits.std(axis=0) + 1e-300)
    # The predictions set the base, and so count as much as all the features.
    traits[:, len(strongest) :] *= np.sqrt(len(strongest))
    # Absolute deviations are matched too, or only rows near the mean would be chosen.
    traits = np.c_[traits, abs(traits) - abs(traits).mean(axis=0)]
    lengths, taken = np.sum(traits**2, axis=1), list[int]()
    for _ in range(count):
        misses = 2 * traits @ traits[taken].sum(axis=0) + lengths
        misses[taken] = np.inf
        taken.append(int(misses.argmin()))
    return rows[taken]
