"""What the page shows. It gets ranges, names and predictions, and never a training row."""

from typing import Any

import numpy as np
import pandas as pd

from sbnn.distributions import Predictive
from sbnn.encoding.categories import CategoryColumn
from sbnn.encoding.columns import NumberColumn
from sbnn.encoding.schema import Column
from sbnn.errors import InputError
from sbnn.estimators import Estimator
from sbnn.model.joint import Joint
from sbnn.model.model import Model
from sbnn.questions.changes import contrast_of
from sbnn.questions.shapley import contributions
from sbnn.shapes import Cells, Vector

_LEVELS_OFFERED, _BINS, _REASONS, _CLASSES = 200, 60, 8, 8
_STARTS, _ALONG, _LEVELS_SHOWN = 200, 40, 12
Described = dict[str, Any]


def of_model(joint: Joint) -> Described:
    targets = [model.summary.target for model in joint.models]
    # Each column's own median may make a case that cannot occur. So the start is the most
    # central of some made-up rows that are like the real ones.
    rows = joint.novelty.made_up_rows[:_STARTS]
    schema, unusual = joint.schema, (joint.novelty.score(rows) > 0.5) | np.isnan(rows).any(axis=1)
    features = schema.features(rows) * (schema.roles != "code")
    distances = np.linalg.norm(features - np.median(features, axis=0), axis=1)
    start = rows[np.lexsort([distances, unusual])[0]]
    controls = [_control(own, start[schema.position(name)]) for name, own in schema.inputs.items()]
    return {"targets": targets, "inputs": controls}


def of_settings(
    estimator: Estimator, typed: pd.DataFrame, cells: Cells, coverage: float, along: str | None
) -> list[Described]:
    """Each target's view of one row of inputs, or of a second row compared with the first."""
    if len(cells) not in (1, 2):
        raise InputError(f"A view is of one record or two, not {len(cells):,}.")
    views = [_of_target(model, typed, cells, coverage) for model in estimator.joint_.models]
    for model, view in zip(estimator.joint_.models, views, strict=True) if along else ():
        view["along"] = _along(model, cells[-1], str(along), coverage, view.get("subject"))
    return views


def _control(column: Column, start: float) -> Described:
    known: Described = {"name": column.name, "kind": column.kind}
    start = column.typical[len(column.typical) // 2] if np.isnan(start) else start
    if isinstance(column, CategoryColumn):
        whole, value = len(column.levels) <= _LEVELS_OFFERED, column.levels[max(int(start), 0)]
        known |= {"value": value, "levels": column.levels[:_LEVELS_OFFERED], "whole": whole}
        if tuple(map(str.casefold, column.levels)) in (("false", "true"), ("no", "yes")):
            known["switch"] = column.levels
        return known
    if column.kind == "text":
        return known | {"value": ""}
    values = column.values(np.array([column.low, column.high, start]))
    if column.kind == "date":
        by_day = column.values(column.typical).dt.strftime("%H%M%S").eq("000000").all()
        values = values.dt.strftime("%Y-%m-%d" if by_day else "%Y-%m-%dT%H:%M")
    elif _is_whole(column):
        values[2], known["integer"] = round(start), True
        known |= {"switch": [0, 1]} if (column.low, column.high) == (0, 1) else {}
    else:
        digits = 2 - int(np.floor(np.log10(min(column.high - column.low, abs(start)) or 1)))
        values[2] = np.clip(round(start, digits), column.low, column.high)
    return known | dict(zip(("low", "high", "value"), values.tolist(), strict=True))


def _is_whole(column: NumberColumn) -> bool:
    return not np.any(np.r_[column.typical, column.low, column.high] % 1)


def _along(model: Model, row: Vector, name: str, coverage: float, subject: str | None) -> Described:
    """The prediction, or the chance of the class `subject`, as one input moves."""
    column = model.schema.columns[at := model.schema.position(name)]
    places: list[Any]
    if isinstance(column, CategoryColumn):
        places = list(column.levels[:_LEVELS_SHOWN])
        values: Vector = np.arange(len(places), dtype=float)
    else:
        values = np.linspace(column.low, column.high, _ALONG)
        values = np.unique(values.round()) if _is_whole(column) else values
        places = values.tolist()
    cells = np.where(np.arange(len(row)) == at, values[:, None], row)
    if classes := model.summary.classes:
        chances, own = model.chances(cells), list(map(str, classes)).index(str(subject))
        mean, (lower, upper) = chances.mean()[:, own], chances.interval(coverage)[..., own]
    else:
        predictive = model.predictive(cells)
        mean, (lower, upper) = predictive.mean(), model.interval(cells, predictive, coverage).T
    lines = {"mean": mean.tolist(), "lower": lower.tolist(), "upper": upper.tolist()}
    return {"name": column.name, "places": places} | lines


def _of_target(model: Model, typed: pd.DataFrame, cells: Cells, coverage: float) -> Described:
    notes = model.novelty.notes(typed, cells, model.novelty.score(cells))
    view: Described = {"target": model.summary.target, "coverage": coverage, "notes": notes}
    output, classes = 0, model.summary.classes
    if classes:
        chances = model.chances(cells).mean()
        shown = np.argsort(-chances.max(axis=0), kind="stable")[:_CLASSES]
        view |= {
            "classes": [str(classes[at]) for at in shown],
            "chances": chances[:, shown].tolist(),
        }
        output = int(chances[-1].argmax()) if len(classes) > 2 else 0
        view["subject"] = str(classes[output if len(classes) > 2 else 1])
    else:
        predictive = model.predictive(cells)
        intervals = model.interval(cells, predictive, coverage).tolist()
        view |= {"means": predictive.mean().tolist(), "intervals": intervals} | _bars(predictive)
    view["same"] = len(cells) == 2 and np.array_equal(cells[0], cells[-1], equal_nan=True)
    if len(cells) == 2 and len(classes or ()) <= 2:
        view["change"] = contrast_of(model, cells[1:], cells[:1], coverage).to_dict("records")[0]
    base, *parts = contributions(model, cells[-1:])[0, :, output]
    reasons = pd.Series(parts, model.schema.names)[list(model.schema.inputs)]
    largest = reasons[reasons.abs().nlargest(_REASONS).index]
    rest = [("all other columns", reasons.sum() - largest.sum())] * (len(reasons) > _REASONS)
    return view | {"base": base, "reasons": [*largest.items(), *rest]}


def _bars(predictive: Predictive) -> Described:
    """A histogram of the prediction, which works for counts and a spike at zero too."""
    ends = predictive.ppf([[0.002], [0.998]])
    low, high = ends.min(), max(ends.max(), ends.min() + 1e-9 * (1 + abs(ends.min())))
    edges = np.linspace(low - 1e-6 * (high - low), high, _BINS + 1)
    if predictive.whole:
        width = np.ceil((high - low + 1) / _BINS)
        edges = np.arange(low - 0.5, high + width, width)
    return {"edges": edges.tolist(), "bars": np.diff(predictive.cdf(edges[:, None]).T).tolist()}
