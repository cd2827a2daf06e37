"""The picture of a campaign."""

from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sbnn.experiments.campaign import Campaign
from sbnn.experiments.runs import Runs
from sbnn.plots.drawing import ACCENT, INK, MUTED, label, new_axes
from sbnn.shapes import Vector

_PANELS_IN_A_ROW = 3


def plot_campaign(campaign: Campaign, runs: Any, ax: Axes | None = None) -> Axes:
    """The Pareto front of each pair of goals, and each goal's progress by round, or by run if there
    are no rounds. With `ax`, only the first panel is drawn."""
    known = campaign.read(runs)
    goals = range(known.merits.shape[1])
    views = [*combinations(goals, 2), *((goal,) for goal in goals)][: 1 if ax else None]
    rows, columns = -(-len(views) // _PANELS_IN_A_ROW), min(len(views), _PANELS_IN_A_ROW)
    figure = Figure((2 + 4 * columns, 3.8 * rows), layout="constrained")
    panels = [ax] if ax else [figure.add_subplot(rows, columns, at + 1) for at in range(len(views))]
    for view, panel in zip(views, map(new_axes, panels), strict=True):
        (_front if view[1:] else _progress)(panel, known, *view)
    panels[0].legend(frameon=False)
    return panels[0]


def _front(ax: Axes, runs: Runs, first: int, second: int) -> None:
    _points(ax, runs, runs.y[:, first], runs.y[:, second])
    label(ax, runs.outcomes[first].name, runs.outcomes[second].name)


def _progress(ax: Axes, runs: Runs, goal: int) -> None:
    by_round = np.ptp(runs.rounds[runs.measured]) > 0 if runs.measured.any() else False
    when = runs.rounds if by_round else np.arange(len(runs.y)) + 1.0
    merits = np.where(runs.within_limits, runs.merits[:, goal], np.nan)
    ends = np.unique(when[runs.measured & (when >= when[~np.isnan(merits)].min(initial=np.inf))])
    records = [np.nanargmax(np.where(when <= end, merits, np.nan)) for end in ends]
    ax.step(ends, runs.y[records, goal], where="post", color=ACCENT, label="best so far")
    _points(ax, runs, when, runs.y[:, goal])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    label(ax, "round" if by_round else "run", runs.outcomes[goal].name)


def _points(ax: Axes, runs: Runs, x: Vector, y: Vector) -> None:
    kinds = {
        "outside the limits": (runs.measured & ~runs.within_limits, "x", MUTED),
        "beaten": (runs.measured & runs.within_limits & ~runs.best, ".", INK),
        "unbeaten": (runs.best, "o", ACCENT),
    }
    for name, (rows, marker, colour) in kinds.items():
        if rows.any():
            ax.plot(x[rows], y[rows], marker, color=colour, alpha=0.8, label=name)
