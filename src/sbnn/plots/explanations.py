"""The plot of each input's contribution to a prediction."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sbnn.errors import InputError
from sbnn.parsing.frames import as_frame
from sbnn.plots.drawing import ACCENT, INK, MUTED, label, new_axes

_MOST_COLUMNS, _MOST_ROWS = 12, 1000


def plot_explanation(explanation: pd.DataFrame, X: Any = None, ax: Axes | None = None) -> Axes:
    """Plots the result of `explain`: for one row, the steps from the base to its prediction; for a
    table, a dot for each row. `X` adds the columns' values, as labels or as colours."""
    if not isinstance(explanation, pd.DataFrame) or not len(explanation):
        raise InputError("This takes one frame from explain, with at least one row.")
    parts = explanation.iloc[:, 1:]
    values = pd.DataFrame(index=parts.index) if X is None else as_frame(X)
    if len(values) != len(parts):
        raise InputError(f"X has {len(values):,} rows, and the explanation {len(parts):,}.")
    names = parts.abs().mean().nlargest(_MOST_COLUMNS).index.tolist()
    ax = new_axes(ax, (8, 1.5 + 0.35 * len(names)))
    if len(parts) == 1:
        ticks = _steps(ax, explanation.iat[0, 0], parts.iloc[0], names, values.iloc[0])
    else:
        ticks = _dots(ax, parts[:_MOST_ROWS], names, values[:_MOST_ROWS])
    ax.set_yticks(range(len(ticks)), [text[:44] for text in ticks], parse_math=False)
    ax.invert_yaxis()
    return ax


def _steps(ax: Axes, base: float, parts: pd.Series, names: list[str], row: pd.Series) -> list[str]:
    steps = parts[names].tolist() + [parts.drop(names).sum()] * (len(names) < len(parts))
    starts, colours = base + np.cumsum([0, *steps]), [INK if each > 0 else ACCENT for each in steps]
    bars = ax.barh(range(len(steps)), steps, left=starts[:-1], color=colours, height=0.6)
    ax.bar_label(bars, [f"{step:+.3g}" for step in steps], padding=3)
    for value, style in ((base, ":"), (starts[-1], "-")):
        ax.axvline(value, color=MUTED, linewidth=1, linestyle=style)
    ax.use_sticky_edges = False
    ax.margins(x=0.15)
    label(ax, f"from the base, {base:.4g}, to the prediction, {starts[-1]:.4g}", "")
    shown = row.map(lambda cell: f"{cell:.6g}" if isinstance(cell, float) else str(cell))
    shown = shown.str.removesuffix(" 00:00:00")
    ticks = [f"{name} = {shown[name]}" if name in row else name for name in names]
    return [*ticks, "all other columns"][: len(steps)]


def _dots(ax: Axes, parts: pd.DataFrame, names: list[str], values: pd.DataFrame) -> list[str]:
    jitter, coloured = np.random.default_rng(0).uniform(-0.3, 0.3, len(parts)), None
    for at, name in enumerate(names):
        if name in values and values[name].dtype.kind in "biufmM":
            ranks = values[name].rank(pct=True)
            shades = {"cmap": "viridis", "vmin": 0, "vmax": 1, "plotnonfinite": True}
            coloured = ax.scatter(parts[name], at + jitter, 8, ranks, **shades)  # type: ignore[arg-type]
        else:
            ax.scatter(parts[name], at + jitter, 8, MUTED, alpha=0.5)
    if coloured:
        ax.figure.colorbar(coloured, ax=ax, label="the column's value").set_ticks(
            [0, 1], labels=["low", "high"]
        )
    ax.axvline(0, color=MUTED, linewidth=1)
    label(ax, "contribution to the prediction", "")
    return names
