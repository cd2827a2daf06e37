"""The arguments that `evaluate` and `tune` share, made ready to fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from sbnn.encoding.source import Facts, Source, memory_source
from sbnn.encoding.targets import are_words, classes_of, target_numbers
from sbnn.errors import InputError, muted
from sbnn.estimators import Estimator, SBNNClassifier, SBNNRegressor
from sbnn.parsing.frames import as_frame, find_columns, warn_of_dropped


def labelled_source(
    data: Any,
    target: str | Sequence[str],
    facts: Facts,
    ignore: Sequence[str],
    model: Estimator | None,
) -> Source:
    """The rows that have a target. Without a `model`, a target of words is taken as classes."""
    frame, named = as_frame(data), list(target) if isinstance(target, list | tuple) else [target]
    roles: list[Any] = [*named, *(name for name in facts if name is not None)]
    if not all(isinstance(name, str) for name in roles):
        raise InputError(
            "Give target, y_std, groups, sample_weight and censored as names of columns."
        )
    found = dict(zip(roles, find_columns(roles, frame.columns), strict=True))
    y = frame[[found[name] for name in named]]
    classifies = is_classifier(model) if model else len(named) == 1 and are_words(y.iloc[:, 0])
    with muted():
        gaps = (
            y.isna() if classifies else np.isnan([target_numbers(own)[0] for _, own in y.items()]).T
        )
    labelled = ~np.all(gaps, axis=1)
    warn_of_dropped(int(np.sum(~labelled)), " or ".join(map(repr, named)))
    frame, y = frame[labelled], y[labelled]
    left_out = find_columns([ignore] if isinstance(ignore, str) else ignore, frame.columns)
    given = Facts(*(name and frame[found[name]] for name in facts))
    inputs = frame.drop(columns=[*found.values(), *left_out])
    source = memory_source(inputs, y, given, classes_of(y) if classifies else None)
    return source.of(source.whole())


def seeded_copy(model: Estimator | None, source: Source, seed: int) -> Estimator:
    """An unfitted copy with a fixed seed, so that its fits differ only in what is compared."""
    copy = clone(model or (SBNNClassifier() if source.classes else SBNNRegressor()))
    return copy.set_params(random_state=seed) if copy.random_state is None else copy
