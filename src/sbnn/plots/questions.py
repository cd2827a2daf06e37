"""Pictures of a calibration curve with its unknowns, and of totals by segment."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sbnn.errors import InputError
from sbnn.estimators import Estimator
from sbnn.parsing.frames import as_frame, find_columns
from sbnn.plots.drawing import ACCENT, INK, MUTED, band, label, new_axes
from sbnn.questions import inverse

# Standards that span this factor are drawn on a log scale.
_DILUTED = 100
_MOST_SEGMENTS = 40


def plot_inversion(
    model: Estimator,
    y: Any,
    solve_for: str | int,
    X: Any = None,
    standards: Any = None,
    coverage: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """The curve at the first row of `X`, and what `invert` finds for each `y`. To draw the
    `standards` too, give them as a table of the input and the target."""
    found = inverse.invert(model, y, solve_for, X, coverage)
    own = inverse.target_of(model, getattr(y, "name", None))
    at, readings = inverse.solved_column(own, solve_for), inverse.readings_in(y).to_numpy()
    curve = inverse.curve_of(own, at, inverse.other_inputs(own, at, X)[0], coverage)
    names, (low, high) = [own.schema.columns[at].name, own.summary.target], curve.tested
    logarithmic = 0 < _DILUTED * low <= high
    margin = (high - low) / 20
    ends = (low / 1.5, high * 1.5) if logarithmic else (low - margin, high + margin)

    ax, shown = new_axes(ax), (ends[0] <= curve.along) & (curve.along <= ends[1])
    along, mean, lower, upper = (values[shown] for values in curve[:4])
    band(ax, along, mean, lower, upper, coverage, name="curve")
    if standards is not None:
        table = as_frame(standards)
        points = table[find_columns(names, table.columns)].to_numpy(float)
        ax.plot(*points.T, ".", color=MUTED, label="standards")
    ax.hlines(readings, found["lower"].clip(*ends), found["upper"].clip(*ends), ACCENT)
    ax.plot(found["estimate"], readings, "o", color=ACCENT, label="unknowns")
    for reading in readings[found["estimate"].isna() & np.isfinite(readings)]:
        ax.axhline(reading, color=ACCENT, linewidth=1, linestyle=":")
    ax.set(xscale="log" if logarithmic else "linear", xlim=ends)
    ax.legend(frameon=False)
    return label(ax, *names)


def plot_totals(totals: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plots the result of `total`: each segment's mean and interval."""
    if not 0 < len(totals) <= _MOST_SEGMENTS:
        raise InputError(f"This draws 1 to {_MOST_SEGMENTS} segments, not {len(totals):,}.")
    ax, places = new_axes(ax, (7, 1.2 + 0.3 * len(totals))), range(len(totals))
    ax.hlines(places, totals["lower"], totals["upper"], INK, linewidth=4, alpha=0.3)
    ax.plot(totals["mean"], places, "o", color=INK)
    names = [", ".join(map(str, key))[:44] for key in totals.index.to_frame().to_numpy()]
    ax.set_yticks(places, names, parse_math=False)
    ax.invert_yaxis()
    return label(ax, "total", ", ".join(str(name) for name in totals.index.names if name))
