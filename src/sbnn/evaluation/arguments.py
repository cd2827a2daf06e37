"""The arguments that `evaluate` and `tune` share, made ready to fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from sbnn.errors import InputError
from sbnn.estimator import SBNNRegressor
from sbnn.tables.frames import as_frame, as_vector, find_columns, warn_of_dropped
from sbnn.tables.source import Source, memory_source, single_source


def labelled_source(
    data: Any, target: str, y_std: str | None, groups: str | None, ignore: Sequence[str]
) -> Source:
    """The rows that have a target."""
    frame = as_frame(data)
    roles = [name for name in (target, y_std, groups) if name is not None]
    if not all(isinstance(name, str) for name in roles):
        raise InputError("target, y_std and groups are names of columns in the data frame.")
    found = dict(zip(roles, find_columns(roles, frame.columns), strict=True))
    y = as_vector(frame[found[target]], target, len(frame))
    warn_of_dropped(int(np.isnan(y).sum()), repr(target))
    frame = frame[~np.isnan(y)]
    left_out = find_columns([ignore] if isinstance(ignore, str) else ignore, frame.columns)
    errors, labels = (frame[found[name]] if name else None for name in (y_std, groups))
    inputs = frame.drop(columns=[*found.values(), *left_out])
    source = memory_source(inputs, y[~np.isnan(y)], errors, labels)
    return single_source(source.whole(), found[target])


def seeded_copy(model: SBNNRegressor | None, seed: int) -> SBNNRegressor:
    """Unfitted, and with a seed, so that its fits differ only in what is being compared."""
    copy = clone(model or SBNNRegressor())
    return copy.set_params(random_state=seed) if copy.random_state is None else copy
