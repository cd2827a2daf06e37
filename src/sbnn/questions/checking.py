"""Whether a model still holds, on new rows whose outcomes are known."""

from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import stats

from sbnn.distributions import COVERAGE, ClassProbabilities, row_scores
from sbnn.distributions.scores import ranks
from sbnn.encoding.novelty import FLAG
from sbnn.encoding.source import NO_FACTS, checked_rows
from sbnn.errors import InputError, listed
from sbnn.estimators import Estimator
from sbnn.model.joint import Joint
from sbnn.model.model import Model
from sbnn.parsing.frames import as_frame, find_columns, loose, warn_of_dropped
from sbnn.questions.segments import ALL, binned, labels_of, without_gaps
from sbnn.rows import Rows

# The name in `by` that segments by predicted value, and the prefix of the segment columns.
PREDICTION, _PART = "prediction", "part "
# A sound model fails at most this share of checks, however many segments they have.
_FALSE_ALARMS = 0.01
# Enough rows would reject any model, so one fails only if its coverage is significantly below the
# first figure, or its bias, in predictive standard deviations, is above the second.
_LEAST_COVERAGE, _MOST_BIAS = 0.85, 0.25
# A miss is huge if it exceeds `_HUGE` standard deviations with a tail probability below
# `_UNHEARD_OF`. A model fails if significantly more than `_MOST_HUGE` of the rows are such misses.
_HUGE, _UNHEARD_OF, _MOST_HUGE = 6.0, 1e-6, 0.002
# With fewer rows, even a coverage of 60% would often pass.
_ENOUGH_ROWS = 30


def check(model: Estimator, data: Any, by: Any = None) -> pd.DataFrame:
    """Scores on new rows: `rows`, `rmse`, `bias`, `crps`, `coverage` and the `novel` share.

    `by` is a column, a list of columns or an array of labels; "prediction" is one more column.
    Dates go by month, and numbers by ranges. Several targets are the outer part of the index. The
    frame's `attrs["huge_misses"]` has the labels of rows that the model all but ruled out.
    """
    joint, table = model.joint_, as_frame(data).reset_index(drop=True)
    names = [model.summary.target for model in joint.models]
    targets = as_frame(data)[find_columns(names, table.columns)]
    known = targets.notna().any(axis=1).to_numpy()
    warn_of_dropped(int(np.sum(~known)), " or ".join(map(repr, names)))
    if not known.any():
        raise InputError("There are no rows with an outcome to check.")
    typed, classes = joint.schema.typed(as_frame(data)[known]), joint.models[0].summary.classes
    rows = checked_rows(typed, targets[known], NO_FACTS, classes)
    lines = scored(joint, rows._replace(x=rows.x.set_axis(table.index[known])))
    ours = PREDICTION not in map(loose, table.columns)
    given = as_frame(data).assign(**{PREDICTION: 0.0} if ours else {})
    by = by if isinstance(data, pd.DataFrame) or not isinstance(by, pd.Series) else by.to_numpy()
    labels = labels_of(given, [] if by is None else by).set_axis(table.index)
    figures = summarised(parted(lines, labels, ours))
    figures.index.names = ["target", *(list(labels) or [None])]
    figures.attrs["huge_misses"] = targets.index[lines.index[lines["huge"]].unique()].tolist()
    return figures if joint.models[1:] else figures.droplevel(0)


def scored(joint: Joint, rows: Rows) -> pd.DataFrame:
    """One line of scores for each row and measured target. `rows.x` is a typed table."""
    cells, lines = joint.schema.cells_of_typed(rows.x), []
    for at, model in enumerate(joint.models):
        if (known := ~np.isnan(rows.y[:, at])).any():
            own = _scores(model, rows._replace(x=cells).output(at).take(known))
            lines.append(own.assign(target=model.summary.target).set_axis(rows.x.index[known]))
    return pd.concat(lines)


def parted(lines: pd.DataFrame, labels: pd.DataFrame, ours: bool = True) -> pd.DataFrame:
    """Adds each line's segments from `labels`. If `ours`, "prediction" bins the predictions."""
    parts = []
    for name, column in labels.items():
        if ours and name == PREDICTION:
            each = lines.reset_index(drop=True).groupby("target")[PREDICTION]
            parts.append(pd.concat([binned(own) for _, own in each]).sort_index())
        else:
            parts.append(binned(column.loc[lines.index].reset_index(drop=True)))
    table = without_gaps(pd.concat(parts or [pd.Series([ALL] * len(lines))], axis=1))
    names = [f"{_PART}{at}" for at in range(table.shape[1])]
    return pd.concat([lines, table.set_axis(names, axis=1).set_axis(lines.index)], axis=1)


def summarised(lines: pd.DataFrame) -> pd.DataFrame:
    groups = _by_part(lines)
    means = groups[["squared_error", "bias", "crps", "coverage", "novel"]].mean()
    return pd.concat(
        [groups.size().rename("rows"), means.pop("squared_error").rename("rmse") ** 0.5, means],
        axis=1,
    )


def verdict(lines: pd.DataFrame) -> tuple[bool, list[str]]:
    """Whether the model holds, overall and in each segment, and the findings in words."""
    several = lines["target"].nunique() > 1
    whole = [(f"{name}: " * several, own) for name, own in lines.groupby("target")]
    parts = [(", ".join(map(str, key[not several :])) + ": ", own) for key, own in _by_part(lines)]
    parts *= len(parts) > len(whole)
    level = _FALSE_ALARMS / (3 * len(whole + parts))
    faults = [where + fault for where, own in whole + parts for fault in _faults(own, level)]
    sentences = ["The model no longer holds." if faults else "The model holds.", *faults]
    if not faults and (count := min(len(own) for _, own in whole)) < _ENOUGH_ROWS:
        sentences[0] = f"Nothing shows that the model fails, but {count} rows are too few to tell."
    if len(huge := lines.index[lines["huge"]].unique()):
        sentences.append(f"Huge misses, which may be slips in the data: row {listed(huge, 20)}.")
    novel = whole[0][1]["novel"]
    if stats.binom.sf(novel.sum() - 1, len(novel), 5 * (1 - FLAG)) < _FALSE_ALARMS:
        sentences.append(f"{novel.mean():.0%} of the rows are unlike the training rows.")
    return not faults, sentences


def _by_part(lines: pd.DataFrame) -> Any:
    parts = [name for name in lines if name.startswith(_PART)]
    return lines.groupby(["target", *parts], observed=True)


def _scores(model: Model, rows: Rows) -> pd.DataFrame:
    """Each row's scores. Bias is prediction minus outcome, for 3+ classes that of the likeliest."""
    y, exact = rows.y[:, 0], rows.censoring[:, 0] == 0
    scores = row_scores(predictive := model.predictive(rows.x), rows)
    if classes := model.summary.classes:
        chances = cast(ClassProbabilities, predictive)
        watched = np.ones(len(y), int) if len(classes) == 2 else scores["predicted"]
        mean = chances.mean()[np.arange(len(y)), watched]
        bias, spread = mean - (y == watched), np.sqrt(np.mean(mean * (1 - mean)))
        huge = np.zeros(len(y), bool)
        if model.conformal:
            scores["coverage"] = model.conformal.sets(chances, COVERAGE)[
                np.arange(len(y)), y.astype(int)
            ]
    else:
        mean, spread = scores["mean"], predictive.std()
        bias, (below, at_most) = np.where(exact, mean - y, np.nan), ranks(predictive, rows)
        huge = (abs(bias) > _HUGE * spread) & (np.minimum(at_most, 1 - below) < _UNHEARD_OF)
        if model.conformal:
            lower, upper = model.interval(rows.x, predictive, COVERAGE).T
            scores["coverage"] = np.where(exact, (lower <= y) & (y <= upper), scores["coverage"])
    kept = {name: scores[name].astype(float) for name in ("squared_error", "crps", "coverage")}
    novel = model.novelty.score(rows.x) > FLAG
    kept |= {PREDICTION: mean, "bias": bias, "score": bias / (spread + 1e-300)}
    return pd.DataFrame(kept | {"novel": novel, "huge": huge})


def _faults(lines: pd.DataFrame, level: float) -> list[str]:
    faults, covered, scores = [], lines["coverage"], lines["score"].dropna()
    if stats.binom.cdf(round(covered.sum()), len(lines), _LEAST_COVERAGE) < level:
        faults.append(f"The 90% intervals cover only {covered.mean():.0%} of {len(lines):,} rows.")
    if stats.binom.sf((huge := lines["huge"].sum()) - 1, len(lines), _MOST_HUGE) < level:
        faults.append(f"{huge:,} of {len(lines):,} rows are huge misses.")
    if len(scores) > 1:
        error = max(scores.std(), 1) / np.sqrt(len(scores))
        if abs(scores.mean()) - _MOST_BIAS > stats.t.isf(level / 2, len(scores) - 1) * error:
            side, size = "high" if scores.mean() > 0 else "low", abs(lines["bias"].mean())
            faults.append(f"Predictions are too {side}, by {size:.3g} on average.")
    return faults
