"""Cross-validation beside baselines, and a test of extrapolation, on the user's own table."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from sbnn.errors import InputError, SbnnWarning, check_count
from sbnn.estimator import SBNNRegressor
from sbnn.evaluation import splits
from sbnn.evaluation.arguments import labelled_rows, seeded_copy
from sbnn.evaluation.baselines import BASELINES, predict_baseline
from sbnn.evaluation.evidence import OURS, Evaluation
from sbnn.fitting.settings import seed_from
from sbnn.fitting.target import plausible_range, warn_of_outliers
from sbnn.predictive.scores import row_scores
from sbnn.progress import progress_bar
from sbnn.tables.source import Chunk, single_source

_FEWEST_ROWS = 20


def evaluate(
    data: Any,
    target: str,
    *,
    model: SBNNRegressor | None = None,
    folds: int = 5,
    groups: str | None = None,
    time: str | None = None,
    y_std: str | None = None,
    ignore: Sequence[str] = (),
    verbose: bool = False,
    random_state: Any = 0,
) -> Evaluation:
    """Cross-validate `model` beside a constant, a linear model and gradient boosting.

    Rows that share a value of `groups` are held out together. With `time`, each fold is
    predicted from earlier rows alone.
    """
    rows, name = labelled_rows(data, target, y_std, groups, ignore)
    return evaluate_rows(rows, name, model, folds, time, verbose, random_state)


def evaluate_rows(
    rows: Chunk,
    target: str,
    model: SBNNRegressor | None,
    folds: int,
    time: str | None,
    verbose: bool,
    random_state: Any,
) -> Evaluation:
    if len(rows.y) < _FEWEST_ROWS:
        raise InputError(
            f"An evaluation needs at least {_FEWEST_ROWS} rows, and got {len(rows.y)}."
        )
    if time is not None and rows.groups is not None:
        raise InputError("Cross-validate by group or by time, not both.")
    seed, folds = seed_from(random_state), check_count("folds", folds, 2)
    base = seeded_copy(model, seed)
    rows = rows.take(np.flatnonzero(warn_of_outliers(rows.y, plausible_range(rows.y))))

    with progress_bar(verbose) as report:
        report("Fitting all rows", 0)
        whole = clone(base)._fit_source(single_source(rows, target))
        schema = whole._fitted.schema
        cells = schema.cells_of_typed(rows.table)
        if time is None:
            scheme = "shuffled folds" if rows.groups is None else "folds of whole groups"
            parts = splits.cross_validation(len(rows.y), folds, rows.groups, seed)
        elif schema.columns[schema.position(time)].kind == "category":
            raise InputError(f"The time column {time!r} must hold dates or numbers.")
        else:
            scheme, parts = (
                "folds forward in time",
                splits.forward_in_time(cells[:, schema.position(time)], folds),
            )
        held_out = []
        for at, split in enumerate(parts):
            report(f"Fold {at + 1} of {len(parts)}", (at + 1) / (len(parts) + 2))
            held_out.append(_predict_split(base, rows, split))

        report("Extrapolating", (len(parts) + 1) / (len(parts) + 2))
        ordered = np.where([column.kind != "category" for column in schema.columns], cells, np.nan)
        try:
            leading = splits.leading_column(ordered, rows.y)
        except InputError:
            edge, edge_column = None, None
        else:
            edge = _predict_split(base, rows, splits.shifted_split(cells[:, leading], "edge"))
            edge_column = schema.columns[leading].name
    return Evaluation(whole, f"{len(parts)} {scheme}", edge_column, rows, pd.concat(held_out), edge)


def _predict_split(model: SBNNRegressor, rows: Chunk, split: splits.Split) -> pd.DataFrame:
    """A line for each method and test row."""
    train, test = rows.take(split.train), rows.take(split.test)
    with warnings.catch_warnings():
        # The fit on all rows has given each warning once.
        warnings.simplefilter("ignore", SbnnWarning)
        fitted = clone(model)._fit_source(single_source(train, "y"))._fitted
    cells = [fitted.schema.cells_of_typed(part.table) for part in (train, test)]
    x, x_new = map(fitted.schema.features, cells)
    predictions = {OURS: fitted.predictive(cells[1])}
    predictions |= {
        name: predict_baseline(name, x, train, x_new, fitted.link) for name in BASELINES
    }
    lines = []
    for method, predictive in predictions.items():
        lower, upper = predictive.interval().T
        at_most = predictive.cdf(test.y)
        below = np.where(
            test.y == fitted.link.lower, 0, predictive.cdf(np.nextafter(test.y, -np.inf))
        )
        own = {
            "mean": predictive.mean(),
            "lower": lower,
            "upper": upper,
            "below": below,
            "at_most": at_most,
        }
        lines.append(
            pd.DataFrame(
                {"method": method, "row": split.test, **own, **row_scores(predictive, test.y)}
            )
        )
    return pd.concat(lines)
