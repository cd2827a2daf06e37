"""What the page shows. It gets ranges, names and predictions, and never a training row."""

from typing import Any

import numpy as np
import pandas as pd

from sbnn.distributions import Predictive
from sbnn.encoding.categories import CategoryColumn
from sbnn.encoding.schema import Column
from sbnn.errors import InputError
from sbnn.estimators import Estimator
from sbnn.model.joint import Joint
from sbnn.model.model import Model
from sbnn.questions.changes import contrast_of
from sbnn.questions.shapley import contributions
from sbnn.shapes import Cells

_LEVELS_OFFERED, _BINS, _REASONS, _CLASSES = 200, 60, 8, 8
Described = dict[str, Any]


def of_model(joint: Joint) -> Described:
    targets = [model.summary.target for model in joint.models]
    return {"targets": targets, "inputs": list(map(_control, joint.schema.inputs.values()))}


def of_settings(
    estimator: Estimator, typed: pd.DataFrame, cells: Cells, coverage: float
) -> list[Described]:
    """For each target, at one setting or two. Of two, the second is set against the first."""
    if len(cells) not in (1, 2):
        raise InputError(f"A view is of one record or two, not {len(cells):,}.")
    return [_of_target(model, typed, cells, coverage) for model in estimator.joint_.models]


def _control(column: Column) -> Described:
    known: Described = {"name": column.name, "kind": column.kind}
    if isinstance(column, CategoryColumn):
        usual = column.levels[int(pd.Series(column.typical).mode()[0])]
        whole = len(column.levels) <= _LEVELS_OFFERED
        return known | {"value": usual, "levels": column.levels[:_LEVELS_OFFERED], "whole": whole}
    if column.kind == "text":
        return known | {"value": ""}
    values = column.values(np.array([column.low, column.high, np.median(column.typical)]))
    if column.kind == "date":
        by_day = column.values(column.typical).dt.strftime("%H%M%S").eq("000000").all()
        values = values.dt.strftime("%Y-%m-%d" if by_day else "%Y-%m-%dT%H:%M")
    else:
        values[2] = float(column.show(values[2]))
    return known | dict(zip(("low", "high", "value"), values.tolist(), strict=True))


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
        intervals = model.interval(predictive, coverage).tolist()
        view |= {"means": predictive.mean().tolist(), "intervals": intervals} | _bars(predictive)
    if len(cells) == 2 and len(classes or ()) <= 2:
        view["change"] = contrast_of(model, cells[1:], cells[:1], coverage).to_dict("records")[0]
    base, *parts = contributions(model, cells[-1:])[0, :, output]
    reasons = pd.Series(parts, model.schema.names)[list(model.schema.inputs)]
    largest = reasons[reasons.abs().nlargest(_REASONS).index]
    rest = [("all other columns", reasons.sum() - largest.sum())] * (len(reasons) > _REASONS)
    return view | {"base": base, "reasons": [*largest.items(), *rest]}


def _bars(predictive: Predictive) -> Described:
    """Chances between edges, which suit counts and a pile at zero as well as a density."""
    ends = predictive.ppf([[0.002], [0.998]])
    low, high = ends.min(), max(ends.max(), ends.min() + 1e-9 * (1 + abs(ends.min())))
    edges = np.linspace(low - 1e-6 * (high - low), high, _BINS + 1)
    if predictive.whole:
        width = np.ceil((high - low + 1) / _BINS)
        edges = np.arange(low - 0.5, high + width, width)
    return {"edges": edges.tolist(), "bars": np.diff(predictive.cdf(edges[:, None]).T).tolist()}
