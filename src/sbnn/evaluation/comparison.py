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
from sbnn.evaluation.arguments import labelled_source, seeded_copy
from sbnn.evaluation.baselines import BASELINES, predict_baseline
from sbnn.evaluation.evidence import Evaluation
from sbnn.evaluation.report import OURS
from sbnn.predictive import row_scores
from sbnn.progress import progress_bar
from sbnn.rows import Rows
from sbnn.settings import seed_from
from sbnn.tables.source import Source, single_source

_FEWEST_ROWS = 20
# An estimator whose settings are used.
Settings = SBNNRegressor | None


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
    source = labelled_source(data, target, y_std, groups, ignore)
    return evaluate_source(source, model, folds, time, verbose, random_state)


def evaluate_source(
    source: Source, model: Settings, folds: int, time: str | None, verbose: bool, random_state: Any
) -> Evaluation:
    rows, target = source.whole(), source.target
    if rows.size < _FEWEST_ROWS:
        raise InputError(f"An evaluation needs at least {_FEWEST_ROWS} rows, and got {rows.size}.")
    if time is not None and rows.group.any():
        raise InputError("Cross-validate by group or by time, not both.")
    seed, folds = seed_from(random_state), check_count("folds", folds, 2)
    base = seeded_copy(model, seed)

    with progress_bar(verbose) as report:
        report("Fitting all rows", 0)
        whole = clone(base).fit(single_source(rows, target), None)
        schema = whole.model_.schema
        cells = schema.cells_of_typed(rows.x)
        if time is None:
            scheme = "folds of whole groups" if rows.group.any() else "shuffled folds"
            parts = splits.cross_validation(rows.size, folds, rows.group, seed)
        elif schema.columns[schema.position(time)].kind == "category":
            raise InputError(f"The time column {time!r} must hold dates or numbers.")
        else:
            scheme = "folds forward in time"
            parts = splits.forward_in_time(cells[:, schema.position(time)], folds)
        held_out = []
        for at, split in enumerate(parts):
            report(f"Fold {at + 1} of {len(parts)}", (at + 1) / (len(parts) + 2))
            held_out.append(_predict_split(base, rows, split))

        report("Extrapolating", (len(parts) + 1) / (len(parts) + 2))
        ordered = np.where([column.kind != "category" for column in schema.columns], cells, np.nan)
        try:
            leading = splits.leading_column(ordered, rows.y[:, 0])
        except InputError:
            edge, edge_column = None, None
        else:
            edge = _predict_split(base, rows, splits.shifted_split(cells[:, leading], "edge"))
            edge_column = schema.columns[leading].name
    return Evaluation(whole, f"{len(parts)} {scheme}", edge_column, rows, pd.concat(held_out), edge)


def _predict_split(model: SBNNRegressor, rows: Rows, split: splits.Split) -> pd.DataFrame:
    """A line for each method and test row."""
    train, test = rows.take(split.train), rows.take(split.test)
    with warnings.catch_warnings():
        # The fit on all rows has given each warning once.
        warnings.simplefilter("ignore", SbnnWarning)
        fitted = clone(model).fit(single_source(train, "y"), None).model_
    cells = [fitted.schema.cells_of_typed(part.x) for part in (train, test)]
    x, x_new = map(fitted.schema.features, cells)
    predictions = {OURS: fitted.predictive(cells[1])}
    predictions |= {n: predict_baseline(n, x, train, x_new, fitted.link) for n in BASELINES}
    lines, y = [], test.y[:, 0]
    for method, predictive in predictions.items():
        lower, upper = predictive.interval().T
        at_most = predictive.cdf(y)
        below = np.where(y == fitted.link.lower, 0, predictive.cdf(np.nextafter(y, -np.inf)))
        own = {"method": method, "row": split.test, "mean": predictive.mean()}
        own |= {"lower": lower, "upper": upper, "below": below, "at_most": at_most}
        lines.append(pd.DataFrame(own | row_scores(predictive, y)))
    return pd.concat(lines)
