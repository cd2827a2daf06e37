"""Cross-validation beside baselines, and a test of extrapolation, on the user's own table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from sbnn.distributions import Predictive, row_scores
from sbnn.distributions.scores import ranks
from sbnn.encoding.frequencies import spread_out
from sbnn.encoding.source import Facts, Source
from sbnn.errors import InputError, check_count, muted
from sbnn.estimators import Estimator
from sbnn.evaluation import splits
from sbnn.evaluation.arguments import labelled_source, seeded_copy
from sbnn.evaluation.baselines import BASELINES, predict_baseline
from sbnn.evaluation.evidence import Evaluation
from sbnn.evaluation.pictures import OURS
from sbnn.model.model import Model
from sbnn.progress import progress_bar
from sbnn.rows import Rows
from sbnn.settings import seed_from
from sbnn.shapes import Values

_FEWEST_ROWS = 20
_UNORDERED = ("category", "text")


def evaluate(
    data: Any,
    target: str | Sequence[str],
    *,
    model: Estimator | None = None,
    folds: int = 5,
    groups: str | None = None,
    time: str | None = None,
    y_std: str | None = None,
    sample_weight: str | None = None,
    censored: str | None = None,
    ignore: Sequence[str] = (),
    verbose: bool = False,
    random_state: Any = 0,
) -> Evaluation:
    """Cross-validate `model` beside a constant, a linear model and gradient boosting.

    Rows that share a value of `groups` are held out together. With `time`, each fold is predicted
    from earlier rows alone, and the model's own `time` is set to that column.
    """
    source = labelled_source(
        data, target, Facts(y_std, groups, sample_weight, censored), ignore, model
    )
    return evaluate_source(source, model, folds, time, verbose, random_state)


def evaluate_source(
    source: Source,
    model: Estimator | None,
    folds: int,
    time: str | None,
    verbose: bool,
    random_state: Any,
) -> Evaluation:
    seed, folds = seed_from(random_state), check_count("folds", folds, 2)
    base = seeded_copy(model, source, seed)
    rows = spread_out(source.whole(), base.frequency_weights, seed)
    if rows.size < _FEWEST_ROWS:
        raise InputError(f"An evaluation needs at least {_FEWEST_ROWS} rows, and got {rows.size}.")
    order = base.time if time is None else time
    # The paper's recipe validates nothing itself, so there the time only orders the folds.
    base.set_params(time=None if base.get_params().get("recipe") == "paper" else order)

    with progress_bar(verbose) as report:
        report("Fitting all rows", 0)
        whole = clone(base).fit(source.of(rows), None)
        schema, source = whole.joint_.schema, replace(source, possible=_kinds_of_value(rows.y))
        rows = rows.take(schema.exposure(schema.cells_of_typed(rows.x)) > 0)
        cells = schema.cells_of_typed(rows.x)
        counts = [
            not each.summary.classes and each.predictive(cells[:1]).whole
            for each in whole.joint_.models
        ]

        def predicted(split: splits.Split) -> pd.DataFrame:
            return pd.concat(_lines(base, source, rows, split, counts))

        if order is None:
            scheme = "folds of whole groups" if rows.group.any() else "shuffled folds"
            parts = splits.cross_validation(rows.size, folds, rows.group, seed)
        elif schema.columns[schema.position(order)].kind in _UNORDERED:
            raise InputError(f"The time column {order!r} must hold dates or numbers.")
        else:
            scheme = "folds forward in time"
            parts = splits.forward_in_time(cells[:, schema.position(order)], folds)
        held_out = []
        for at, split in enumerate(parts):
            report(f"Fold {at + 1} of {len(parts)}", (at + 1) / (len(parts) + 2))
            held_out.append(predicted(split))

        report("Extrapolating", (len(parts) + 1) / (len(parts) + 2))
        ordered = np.where(
            [column.kind not in _UNORDERED for column in schema.columns], cells, np.nan
        )
        try:
            leading = splits.leading_column(ordered, _ordered_target(rows, source))
        except InputError:
            edge, edge_column = None, None
        else:
            edge = predicted(splits.shifted_split(cells[:, leading], "edge"))
            edge_column = schema.columns[leading].name
    return Evaluation(whole, f"{len(parts)} {scheme}", edge_column, rows, pd.concat(held_out), edge)


def _kinds_of_value(y: Values) -> Values:
    """For each target, stand-ins for the kinds of value it has: negative, zero, fractional, above
    1. Every fold gets them, so that none chooses a likelihood that rules out a held-out value."""
    kinds = {-1.0: y < 0, 0.0: y == 0, 0.5: y % 1 > 0, 2.0: y > 1}
    return np.array([np.where(found.any(axis=0), value, np.nan) for value, found in kinds.items()])


def _ordered_target(rows: Rows, source: Source) -> Values:
    """The first target or, as classes have no order, whether a row is of the commonest."""
    y = rows.y[:, 0]
    return 1.0 * (y == np.bincount(y.astype(int)).argmax()) if source.classes else y


def _lines(
    estimator: Estimator, source: Source, rows: Rows, split: splits.Split, counts: list[bool]
) -> Iterator[pd.DataFrame]:
    """Fits one split and scores its test rows by each method. `counts` marks count targets."""
    with muted():
        # The fit on all rows has given each warning once.
        joint = clone(estimator).fit(source.of(rows.take(split.train)), None).joint_
    rows = rows._replace(x=joint.schema.cells_of_typed(rows.x))
    for at, model in enumerate(joint.models):
        train, test = (part[~np.isnan(rows.y[part, at])] for part in split)
        for method, own in _scored(
            model, rows.output(at).take(train), rows.output(at).take(test), counts[at]
        ):
            yield pd.DataFrame(
                {"target": at, "method": method, "row": test, "observed": rows.y[test, at]} | own
            )


def _scored(
    model: Model, train: Rows, test: Rows, whole: bool
) -> Iterator[tuple[str, dict[str, Any]]]:
    for method in (OURS, *BASELINES) if test.size else ():
        predictive, point = (
            (model.predictive(test.x), None)
            if method == OURS
            else predict_baseline(method, model, train, test)
        )
        own = row_scores(predictive, test, whole, point)
        if isinstance(predictive, Predictive):
            own["below"], own["at_most"] = ranks(predictive, test)
        yield method, own
