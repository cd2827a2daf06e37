"""The input that gave a measured result.

The interval is the set of inputs whose prediction intervals contain that result. So it covers as
often as the model's intervals do (Eisenhart, 1939).
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sbnn.encoding.columns import number_cells
from sbnn.encoding.targets import split_limits
from sbnn.errors import InputError, check_coverage, listed
from sbnn.estimators import Estimator
from sbnn.model.model import Model
from sbnn.parsing.frames import as_frame, form_of, loose, read_texts, records_in
from sbnn.parsing.inferring import Conventions, infer_spellings
from sbnn.parsing.spelling import Spelling, uncategorised
from sbnn.rows import row_keys
from sbnn.shapes import Cells, Positions, Vector

_POINTS, _LEAST = 300, 1e-13
# An interval wider than this share of the standards' range is reported as a plateau.
_PLATEAU = 0.5
_NUMBER = {"y": Spelling("number")}
Solution = tuple[float, float, float, str]


class Curve(NamedTuple):
    """Predictions along one column. `tested` is the range of the standards (the training rows)."""

    along: Vector
    mean: Vector
    lower: Vector
    upper: Vector
    tested: tuple[float, float]


def invert(
    model: Estimator, y: Any, solve_for: str | int, X: Any = None, coverage: float = 0.9
) -> pd.DataFrame:
    """For each measured `y`: the `estimate` of the column `solve_for` that gave it, the `lower` and
    `upper` ends of its interval, and a `note` where it cannot be read off the curve.

    `X` has the other inputs, in one row or in one for each `y`. With several targets, `y` is a
    Series named after one of them.
    """
    own, readings = target_of(model, getattr(y, "name", None)), readings_in(y)
    at, coverage = solved_column(own, solve_for), check_coverage(coverage)
    cells = other_inputs(own, at, X)
    if len(cells) not in (1, len(readings)):
        raise InputError(f"X needs 1 row or {len(readings):,}, not {len(cells):,}.")
    settings = pd.Series(np.broadcast_to(row_keys(cells), len(readings)))
    lines: dict[int, Solution] = {}
    for rows in settings.groupby(settings).indices.values():
        curve = curve_of(own, at, cells[rows[0] % len(cells)], coverage)
        lines |= {row: _solved(curve, readings.iloc[row]) for row in rows}
    solutions = [lines[row] for row in range(len(readings))]
    return pd.DataFrame(solutions, readings.index, ["estimate", "lower", "upper", "note"])


def target_of(model: Estimator, name: Any) -> Model:
    joint = model.joint_
    named = [own for own in joint.models if loose(own.summary.target) == loose(str(name))]
    if (own := named[0] if named else joint.only).summary.classes:
        raise InputError(f"A reading is a number, and {own.summary.target!r} has classes.")
    return own


def solved_column(model: Model, name: str | int) -> int:
    if loose(str(name)) == loose(model.summary.target) and name not in model.schema.names:
        raise InputError(
            f"{name!r} is the target. Solve for an input: {listed(model.schema.inputs)}."
        )
    at = model.schema.position(name)
    if model.schema.columns[at].kind != "number" or model.novelty.low[at] == model.novelty.high[at]:
        raise InputError(f"Only a column of numbers that vary can be solved for, not {name!r}.")
    return at


def other_inputs(model: Model, at: int, X: Any) -> Cells:
    """The cells of `X`, with a placeholder in the column `at` that is solved for."""
    schema, name = model.schema, model.schema.columns[at].name
    if X is None:
        if others := [each for each in schema.inputs if each != name]:
            raise InputError(f"The model also reads {listed(others)}. Give those inputs as X.")
        return schema.typical[:1]
    table = as_frame(pd.DataFrame(records) if (records := records_in(X)) else X)
    if form_of(X) == "array" and not records:
        names = [
            each for each in schema.names if each != name or table.shape[1] == len(schema.names)
        ]
        table = table.set_axis(names, axis=1) if len(names) == table.shape[1] else table
    table = table[[each for each in table if loose(each) != loose(name)]]
    return schema.cells_of_typed(schema.typed(table.assign(**{name: schema.typical[0, at]})))


def curve_of(model: Model, at: int, row: Vector, coverage: float) -> Curve:
    """Spans the standards' range and as much again on each side, below 0 only if a standard is."""
    low, high = float(model.novelty.low[at]), float(model.novelty.high[at])
    reach = high - low
    along = np.r_[np.linspace(low - reach, high + reach, _POINTS), np.linspace(low, high, _POINTS)]
    if low >= 0:
        # Standards are often a series of dilutions.
        least = low / 100 or high * _LEAST
        along = np.r_[along[along >= least], np.geomspace(least, high, 2 * _POINTS), 0]
    cells = np.tile(row, (len(along := np.unique(along)), 1)).astype(float)
    cells[:, at] = along
    cells = cells[model.is_defined(cells)]
    predictive = model.predictive(cells)
    lower, upper = model.interval(cells, predictive, coverage).T
    return Curve(cells[:, at], predictive.mean(), lower, upper, (low, high))


def readings_in(y: Any) -> pd.Series:
    """The readings as numbers. A censored one, such as `>3.5`, becomes infinity."""
    table = as_frame(y if np.ndim(y) == 2 else pd.Series(y if np.ndim(y) else [y]).to_frame("y"))
    if table.shape[1] != 1:
        raise InputError(f"y has one reading in each row, and got {table.shape[1]} columns.")
    column, sides = split_limits(uncategorised(table.iloc[:, 0]))
    column = read_texts(
        column.to_frame("y"), infer_spellings({"y": column}, Conventions(), _NUMBER)
    )["y"]
    return pd.Series(np.where(sides, np.inf, number_cells(column)), column.index)


def _solved(curve: Curve, y: float) -> Solution:
    if not np.isfinite(y):
        cause = "there is no reading" if np.isnan(y) else "off the curve: the reading is a limit"
        return np.nan, np.nan, np.nan, cause
    along, (low, high) = curve.along, curve.tested
    tested = (low <= along) & (along <= high)
    slack = np.minimum(y - curve.lower, curve.upper - y)
    crossings = np.flatnonzero(np.diff(curve.mean > y))
    stretches = _stretches(slack, crossings)
    # Intervals widen beyond the standards, so solutions within their range take precedence.
    among = [own for own in stretches if tested[own].any()]
    roots = [
        (own, crossings[np.isin(crossings, np.r_[own[0] - 1, own])]) for own in among or stretches
    ]
    solutions = [(own, at) for own, at in roots if at.size]
    side = "above" if y > np.median(curve.mean[tested]) else "below"
    if not (held := [own for own, _ in solutions] or among):
        return np.nan, np.nan, np.nan, f"off the curve: {side} all that it reaches"

    lower, upper = _end(curve, slack, held[0], -1), _end(curve, slack, held[-1], 1)
    values = [_zero(along, curve.mean - y, at[len(at) // 2]) for _, at in solutions]
    if not values:
        return np.nan, lower, upper, f"off the curve, on a plateau: {side} it, but within its noise"
    if len(values) > 1:
        listing = " and ".join(f"{value:.4g}" for value in values)
        return np.nan, lower, upper, f"{'several' if values[2:] else 'two'} solutions: {listing}"
    # A skewed mean may lie outside its own interval.
    lower, upper = min(lower, values[0]), max(upper, values[0])
    inside = min(upper, high) - max(lower, low)
    notes = {
        f"off the curve: outside the standards, {low:g} to {high:g}": not low <= values[0] <= high,
        "on a plateau, or two solutions that are near": solutions[0][1].size > 1,
        "on a plateau: many values fit": inside > _PLATEAU * (high - low),
        "on a plateau or at the curve's end: one side is open": np.isinf(upper - lower),
    }
    return values[0], lower, upper, next((note for note, holds in notes.items() if holds), "")


def _stretches(slack: Vector, crossings: Positions) -> list[Positions]:
    """The runs of points whose intervals hold the reading. On a steep curve, a run may fall between
    two points, which then stand for it."""
    runs = np.split(np.arange(len(slack)), np.flatnonzero(np.diff(slack >= 0)) + 1)
    between = [np.r_[at, at + 1] for at in crossings if max(slack[at : at + 2]) < 0]
    return sorted([own for own in runs if slack[own[0]] >= 0] + between, key=min)


def _end(curve: Curve, slack: Vector, stretch: Positions, side: int) -> float:
    """An interval that reaches the end of the curve is open, unless that end is 0."""
    at = stretch[-1 if side > 0 else 0]
    if slack[at] < 0:
        return float(curve.along[at])
    if 0 <= at + side < len(slack):
        return _zero(curve.along, slack, min(at, at + side))
    return 0.0 if side < 0 <= curve.along[0] else side * np.inf


def _zero(along: Vector, values: Vector, at: int) -> float:
    """The root of `values`, interpolated linearly between the point `at` and the next."""
    share = values[at] / (values[at] - values[at + 1])
    return float(along[at] + np.nan_to_num(share) * (along[at + 1] - along[at]))
