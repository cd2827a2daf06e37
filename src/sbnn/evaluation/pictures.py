"""The report's pictures, from each method's held-out prediction of each row."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from sbnn import plots

OURS = "sbnn"
_MOST_POINTS, _BINS, _SIZE = 1500, 10, (5.4, 4.4)


def scatter(ours: pd.DataFrame, target: str) -> Axes:
    some = ours.sample(min(len(ours), _MOST_POINTS), random_state=0)
    y, mean, interval = (some[part].to_numpy() for part in ("observed", "mean", ["lower", "upper"]))
    return plots.predicted_against_observed(plots.new_axes(size=_SIZE), y, mean, interval, target)


def importance_bars(importance: pd.Series, what: str) -> Axes:
    ax, places = plots.new_axes(size=(7, 1 + 0.3 * len(importance))), -np.arange(len(importance))
    ax.barh(places, importance, color=plots.INK)
    ax.set_yticks(places, [name[:40] for name in importance.index], parse_math=False)
    return plots.label(ax, f"change in predicted {what}", "")


def calibration_curve(lines: pd.DataFrame) -> Axes:
    curves, levels = {}, np.linspace(0, 1, 51)
    for method, own in lines.groupby("method", sort=False):
        below, at_most = (own[name].to_numpy()[:, None] for name in ("below", "at_most"))
        # A count, or a value on a bound, is spread evenly over the jump of the cdf at that value.
        reach = np.multiply.outer([-0.5, 0.5], levels)[:, None]
        ends = np.clip((0.5 + reach - below) / (at_most - below + 1e-12), 0, 1)
        curves[method] = levels, np.average(ends[1] - ends[0], 0, own["weight"])
    return plots.label(_against_the_diagonal(curves), "coverage promised", "coverage observed")


def pit_histogram(ours: pd.DataFrame) -> Axes:
    """The randomised probability integral transform."""
    ax = plots.new_axes(size=_SIZE)
    levels = np.random.default_rng(0).uniform(ours["below"], ours["at_most"] + 1e-12)
    ax.hist(
        levels,
        _BINS,
        range=(0, 1),
        density=True,
        weights=ours["weight"],
        color=plots.INK,
        rwidth=0.95,
    )
    ax.axhline(1, color=plots.MUTED, linewidth=1, linestyle=":")
    return plots.label(ax, "predicted chance of a value below the observed one", "density")


def reliability_curve(lines: pd.DataFrame, classes: tuple[object, ...]) -> Axes:
    """Observed against predicted probability, for the second of two classes or the likeliest."""
    curves, two = {}, len(classes) == 2
    for method, own in lines.groupby("method", sort=False):
        chance = (
            own["chance"].where(own["predicted"] == 1, 1 - own["chance"]) if two else own["chance"]
        )
        pairs = pd.DataFrame({"said": chance, "seen": own["observed" if two else "correct"]})
        bins = np.minimum(chance.rank() * _BINS // len(own), _BINS - 1)
        sums = pairs.mul(own["weight"], axis=0).groupby(bins).sum()
        curves[method] = tuple(sums.div(own["weight"].groupby(bins).sum(), axis=0).to_numpy().T)
    what = f"{classes[1]}" if two else "the likeliest class"
    return plots.label(
        _against_the_diagonal(curves, "o"), f"chance given to {what}", "how often it came true"
    )


def _against_the_diagonal(curves: dict, marker: str = "") -> Axes:
    ax = plots.new_axes(size=_SIZE)
    ax.plot([0, 1], [0, 1], color=plots.MUTED, linewidth=1, linestyle=":")
    for method, curve in curves.items():
        (line,) = ax.plot(*curve, label=method, linewidth=1, marker=marker, markersize=4)
        if method == OURS:
            line.set(linewidth=2.5, zorder=3)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False)
    return ax
