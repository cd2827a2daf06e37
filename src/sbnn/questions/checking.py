"""Whether a model still holds, on new rows whose outcomes are known."""

from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import stats

from sbnn.distributions import COVERAGE, ClassProbabilities, row_scores
from sbnn.encoding.novelty import FLAG
from sbnn.encoding.source import NO_FACTS, checked_rows
from sbnn.errors import InputError
from sbnn.estimators import Estimator
from sbnn.model.joint import Joint
from sbnn.model.model import Model
from sbnn.parsing.frames import as_frame, find_columns, read_texts, warn_of_dropped
from sbnn.parsing.inferring import Conventions, infer_spellings
from sbnn.rows import Rows

ALL, _MISSING = "all", "(missing)"
# A model that holds is said not to in at most this share of checks, however many parts they have.
_FALSE_ALARMS = 0.01
# No model is exact, and enough rows would show that. It fails under this coverage, or past this
# bias in its own standard deviations.
_LEAST_COVERAGE, _MOST_BIAS = 0.85, 0.25
# With fewer rows, even a coverage of 60% would often pass.
_ENOUGH_ROWS = 30


def check(model: Estimator, data: Any, by: str | None = None) -> pd.DataFrame:
    """`rows`, `rmse`, `bias`, `crps`, `coverage` and the share that is `novel`, for all the rows or
    for each value of `by`. Dates go by month. Several targets are a first level of the index."""
    joint, table = model.joint_, as_frame(data)
    names = [model.summary.target for model in joint.models]
    targets = table[find_columns(names, table.columns)]
    known = targets.notna().any(axis=1).to_numpy()
    warn_of_dropped(int(np.sum(~known)), " or ".join(map(repr, names)))
    if not known.any():
        raise InputError("There are no rows with an outcome to check.")
    typed, classes = joint.schema.typed(table := table[known]), joint.models[0].summary.classes
    rows, parts = checked_rows(typed, targets[known], NO_FACTS, classes), None
    if by is not None:
        column = table[find_columns([by], table.columns)]
        parts = parts_of(read_texts(column, infer_spellings(column, Conventions(), {})).iloc[:, 0])
    figures = summarised(scored(joint, rows, parts))
    return (figures if joint.models[1:] else figures.droplevel(0)).rename_axis(index={"part": by})


def parts_of(column: pd.Series) -> pd.Series:
    return column.dt.strftime("%Y-%m") if column.dtype.kind == "M" else column


def scored(joint: Joint, rows: Rows, parts: pd.Series | None) -> pd.DataFrame:
    """A line for each target of each row that has it. `rows` hold a typed table."""
    cells, lines = joint.schema.cells_of_typed(rows.x), []
    labels = (
        np.full(rows.size, ALL, object)
        if parts is None
        else parts.astype(object).fillna(_MISSING).to_numpy()
    )
    for at, model in enumerate(joint.models):
        if (known := ~np.isnan(rows.y[:, at])).any():
            own = _scores(model, rows._replace(x=cells).output(at).take(known))
            lines.append(own.assign(target=model.summary.target, part=labels[known]))
    return pd.concat(lines, ignore_index=True)


def summarised(lines: pd.DataFrame) -> pd.DataFrame:
    groups = lines.groupby(["target", "part"])
    means = groups[["squared_error", "bias", "crps", "coverage", "novel"]].mean()
    return pd.concat(
        [groups.size().rename("rows"), means.pop("squared_error").rename("rmse") ** 0.5, means],
        axis=1,
    )


def verdict(lines: pd.DataFrame) -> tuple[bool, list[str]]:
    """Whether the model holds, on the whole and in each part; and the findings in words."""
    several = lines["target"].nunique() > 1
    whole = [(f"{name}: " * several, own) for name, own in lines.groupby("target")]
    parts = [
        (f"{name}, " * several + f"{part}: ", own)
        for (name, part), own in lines.groupby(["target", "part"])
        if lines["part"].nunique() > 1
    ]
    level = _FALSE_ALARMS / (2 * len(whole + parts))
    faults = [where + fault for where, own in whole + parts for fault in _faults(own, level)]
    sentences = ["The model no longer holds." if faults else "The model holds.", *faults]
    if not faults and (count := min(len(own) for _, own in whole)) < _ENOUGH_ROWS:
        sentences[0] = f"Nothing shows that the model fails, but {count} rows are too few to tell."
    novel = whole[0][1]["novel"]
    if stats.binom.sf(novel.sum() - 1, len(novel), 5 * (1 - FLAG)) < _FALSE_ALARMS:
        sentences.append(f"{novel.mean():.0%} of the rows are unlike the training rows.")
    return not faults, sentences


def _scores(model: Model, rows: Rows) -> pd.DataFrame:
    """The bias is the prediction less the outcome. Of many classes, it is that of the likeliest."""
    y, exact = rows.y[:, 0], rows.censoring[:, 0] == 0
    scores = row_scores(predictive := model.predictive(rows.x), rows)
    if classes := model.summary.classes:
        chances = cast(ClassProbabilities, predictive)
        watched = np.ones(len(y), int) if len(classes) == 2 else scores["predicted"]
        mean = chances.mean()[np.arange(len(y)), watched]
        bias, spread = mean - (y == watched), np.sqrt(np.mean(mean * (1 - mean)))
        if model.conformal:
            scores["coverage"] = model.conformal.sets(chances, COVERAGE)[
                np.arange(len(y)), y.astype(int)
            ]
    else:
        bias, spread = np.where(exact, scores["mean"] - y, np.nan), predictive.std()
        if model.conformal:
            lower, upper = model.interval(predictive, COVERAGE).T
            scores["coverage"] = np.where(exact, (lower <= y) & (y <= upper), scores["coverage"])
    kept = {name: scores[name].astype(float) for name in ("squared_error", "crps", "coverage")}
    novel = model.novelty.score(rows.x) > FLAG
    return pd.DataFrame(kept | {"bias": bias, "score": bias / (spread + 1e-300), "novel": novel})


def _faults(lines: pd.DataFrame, level: float) -> list[str]:
    faults, covered, scores = [], lines["coverage"], lines["score"].dropna()
    if stats.binom.cdf(round(covered.sum()), len(lines), _LEAST_COVERAGE) < level:
        faults.append(f"The 90% intervals cover only {covered.mean():.0%} of {len(lines):,} rows.")
    if len(scores) > 1:
        error = max(scores.std(), 1) / np.sqrt(len(scores))
        if abs(scores.mean()) - _MOST_BIAS > stats.t.isf(level / 2, len(scores) - 1) * error:
            side, size = "high" if scores.mean() > 0 else "low", abs(lines["bias"].mean())
            faults.append(f"Predictions are too {side}, by {size:.3g} on average.")
    return faults
