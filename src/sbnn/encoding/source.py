"""Training rows, a chunk at a time, from memory or from files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from sbnn import limits
from sbnn.encoding.schema import Schema
from sbnn.encoding.targets import Label, censored_at, class_codes, target_frame, target_numbers
from sbnn.errors import InputError
from sbnn.numerics.chunks import slices
from sbnn.parsing.frames import (
    as_frame,
    as_vector,
    finite_vector,
    form_of,
    read_texts,
    refuse,
    unmasked,
    warn_of_dropped,
)
from sbnn.parsing.inferring import Conventions, infer_spellings
from sbnn.parsing.spelling import Spellings
from sbnn.rows import Rows, join
from sbnn.shapes import Array, Values

CHUNK_CELLS = 2_000_000


@dataclass(frozen=True)
class Source:
    """Training rows. Each call of `chunks` gives the same rows in the same order.

    `targets` are names or positions. The one target of a classifier has `classes`. Each column of
    `possible` has further values that its target is known to take. A task that knows its columns
    beforehand, with levels that no row has yet, gives their `schema`. For a network of the user's,
    `inputs` says how a row becomes one input.
    """

    chunks: Callable[[], Iterator[Rows]]
    spellings: Spellings
    form: str
    targets: tuple[Any, ...]
    classes: tuple[Label, ...] | None = None
    possible: Float[np.ndarray, "values targets"] | None = None
    schema: Schema | None = None
    inputs: Any = None

    @property
    def possible_values(self) -> list[Values]:
        values = np.zeros((0, len(self.targets))) if self.possible is None else self.possible
        return [own[~np.isnan(own)] for own in values.T]

    def whole(self) -> Rows:
        return join(list(self.chunks()))

    def of(self, rows: Rows) -> "Source":
        """A copy of this source that gives these typed `rows` instead."""
        return replace(self, chunks=lambda: iter([rows]), spellings={}, form="pandas")


class Facts(NamedTuple):
    """What the user knows of each measurement: values for the rows, or the names of their
    columns."""

    y_std: Any = None
    groups: Any = None
    sample_weight: Any = None
    censored: Any = None


NO_FACTS = Facts()


def memory_source(
    X: Any, y: Any, facts: Facts = NO_FACTS, classes: tuple[Label, ...] | None = None
) -> Source:
    frame = as_frame(X)
    spellings, targets = infer_spellings(frame, Conventions(), {}), target_frame(y, frame.index)
    whole = checked_rows(read_texts(frame, spellings), targets, facts, classes)
    check_some_count(whole.size, facts, frame.index)
    pieces = slices(whole.size, 1 + CHUNK_CELLS // max(frame.shape[1], 1))
    return Source(lambda: map(whole.take, pieces), spellings, form_of(X), tuple(targets), classes)


def checked_rows(
    table: pd.DataFrame,
    targets: pd.DataFrame,
    facts: Facts,
    classes: tuple[Label, ...] | None,
    sides: Array = 0,
) -> Rows:
    """Check the rows, and keep those with a weight above 0 and a value for some target. A lone
    target may have no gaps. `sides` stands for any `<` or `>` already taken off the targets."""
    if classes:
        y = class_codes(targets.iloc[:, 0], classes)[:, None]
        signs = np.zeros(targets.shape, np.int8)
    else:
        y, signs = np.stack([target_numbers(column) for _, column in targets.items()], axis=-1)
    y, sides = censored_at(y, sides + signs)
    gaps = np.isnan(y)
    for at, name in enumerate(targets):
        finite_vector(np.where(gaps[:, at] & (y.shape[1] > 1), 0, y[:, at]), str(name), len(y))
        rule = f"A target needs a unit in which it is under {limits.LARGEST_TARGET:g}"
        refuse(abs(y[:, at]) > limits.LARGEST_TARGET, targets.iloc[:, at], rule)
    errors = _beside(facts.y_std, "y_std", gaps, table.index, 0.0)
    empty = gaps.all(axis=1)
    (weight,) = _beside(facts.sample_weight, "sample_weight", empty[:, None], table.index, 1.0)
    stated = _beside(facts.censored, "censored", gaps, table.index, 0.0)
    for own in errors:
        refuse(own.to_numpy() < 0, own, "A standard deviation cannot be negative")
    refuse(weight.to_numpy() < 0, weight, "A weight cannot be negative")
    for own, side in zip(stated, sides.T, strict=True):
        refuse(~np.isin(own, [-1, 0, 1]), own, "Censoring is -1 (at most), 0 or 1 (at least)")
        refuse(own.to_numpy() * side < 0, own, "Censoring must agree with the target's own < or >")
    rows = Rows.of(table, y, np.column_stack(errors), _group_keys(facts.groups, len(y)))
    censoring = np.sign(sides + np.column_stack(stated)).astype(np.int8)
    rows = rows._replace(censoring=censoring, weight=weight.to_numpy())
    warn_of_dropped(int(empty.sum()), "any target")
    counted = (rows.weight > 0) & ~empty
    return rows if counted.all() else rows.take(counted)


def check_some_count(counted: int, facts: Facts, labels: Sequence[object]) -> None:
    """Refuse weights that are all zero. `labels` are those of the rows that were given."""
    if facts.sample_weight is not None and len(labels) and not counted:
        name = getattr(facts.sample_weight, "name", None) or "sample_weight"
        raise InputError(f"Every weight in {name!r} is zero, from row {labels[0]} on.")


def _beside(
    values: Any, name: str, gaps: Values, index: pd.Index, default: float
) -> list[pd.Series]:
    """A fact such as `y_std`, as a column for each target, with `default` in the `gaps`."""
    name, (rows, count) = str(getattr(values, "name", None) or name), gaps.shape
    array = np.asarray(default if values is None else unmasked(values))
    array = array if array.ndim else np.full(gaps.shape, array)
    if array.shape != gaps.shape and (array.shape, count) != ((rows,), 1):
        wanted = "" if count == 1 else f" and y has {count} targets"
        raise InputError(f"X has {rows} rows{wanted}, but {name} has shape {array.shape}.")
    columns = (as_vector(own, name, rows) for own in array.reshape(gaps.shape).T)
    filled = (np.where(gap, default, own) for gap, own in zip(gaps.T, columns, strict=True))
    return [pd.Series(finite_vector(own, name, rows), index, name=name) for own in filled]


def _group_keys(groups: Any, rows: int) -> np.ndarray:
    if groups is None:
        return np.zeros(rows, np.uint64)
    labels = np.asarray(unmasked(groups), object)
    if labels.shape not in ((rows,), (rows, 1)):
        raise InputError(f"X has {rows} rows, but groups has shape {labels.shape}.")
    if pd.isna(labels).any():
        raise InputError(f"{pd.isna(labels).sum()} rows have no group. Give every row one.")
    texts = pd.Series(labels.ravel()).map(lambda g: f"{g:.17g}" if isinstance(g, float) else str(g))
    return pd.util.hash_array(texts.to_numpy(object))
