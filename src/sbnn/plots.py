"""Pictures of a prior, a fit and a forecast. Each returns Matplotlib axes."""

import warnings
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from sbnn.errors import InputError, SbnnWarning, check_count, listed
from sbnn.estimator import Estimator
from sbnn.files import atomic_path, check_writable
from sbnn.forecasting.reading import known_owners, read_history, table_of
from sbnn.kernels.base import Expression
from sbnn.model.model import Model
from sbnn.predictive import Link
from sbnn.priors.gaussian_process import GaussianProcess
from sbnn.priors.simulator import SimulatedProcess, Simulator
from sbnn.shapes import Cells, Intervals, Vector
from sbnn.tables.categories import CategoryColumn
from sbnn.tables.learning import learn_schema
from sbnn.tables.schema import Schema
from sbnn.tables.source import memory_source

__all__ = ["plot_effect", "plot_forecast", "plot_prior", "plot_training"]

INK, ACCENT, MUTED = "#1f5fa8", "#c8551b", "#555555"
_MOST_LEVELS, _MOST_CLASSES, _MOST_PANELS = 12, 8, 6


def plot_prior(
    prior: Expression | Simulator,
    X: Any,
    column: str | int = 0,
    n_samples: int = 5,
    random_state: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Functions drawn from `prior` before any fit, across the range that `column` has in `X`."""
    source, count = memory_source(X, np.zeros(len(X))), check_count("n_samples", n_samples)
    schema = learn_schema(source.whole().x, source.spellings, source.form, warp=False)
    position = schema.position(column)
    cells, along = _sweep(schema, position, margin=0.0, points=400)
    x = schema.features(cells)
    if isinstance(prior, Simulator):
        draws = SimulatedProcess(prior, schema, Link(), random_state).samples(x, count)
    else:
        # With no data to find a period in, a wave of four cycles stands in.
        wave = np.sin(np.linspace(0, 8 * np.pi, len(x)))
        process = GaussianProcess.bind(prior, schema, x, wave)
        draws = process.sample(np.random.default_rng(random_state), count)(x)[:, 0]
    ax = new_axes(ax)
    ax.plot(along, draws, linewidth=1.3)
    return label(ax, schema.columns[position].name, "draws from the prior")


def plot_effect(
    model: Estimator,
    column: str | int = 0,
    coverage: float = 0.9,
    margin: float = 0.1,
    ax: Axes | None = None,
    *,
    target: str | int | None = None,
) -> Axes:
    """The prediction and its band along `column`, with the other columns at typical values.

    A number or a date is followed past the training rows by `margin` of their range. A classifier
    gives each class's chance. Of several targets, it draws the one named, or else the first.
    """
    joint, ax = model.joint_, new_axes(ax)
    if target not in (None, *joint.targets):
        raise InputError(f"There is no target {target!r}. The model has {listed(joint.targets)}.")
    fitted = joint.models[0 if target is None else joint.targets.index(target)]
    position = fitted.schema.position(column)
    cells, along = _sweep(fitted.schema, position, margin, points=200)
    curves, what = _curves(fitted, cells, coverage), fitted.summary.target
    colours = cycle([INK, ACCENT, *colormaps["Dark2"](range(8))])
    if fitted.schema.columns[position].kind == "category":
        places = np.arange(len(cells))
        shifts = 0.6 * (np.arange(len(curves)) - (len(curves) - 1) / 2) / len(curves)
        for (name, (mean, lower, upper)), shift, colour in zip(
            curves.items(), shifts, colours, strict=False
        ):
            ax.vlines(
                places + shift,
                lower,
                upper,
                color=colour,
                alpha=0.35,
                linewidth=6 / len(curves) ** 0.5,
            )
            ax.plot(places + shift, mean, "o", color=colour, label=name)
        names = [text[:16] for text in along]
        ax.set_xticks(places, names, rotation=40, ha="right", parse_math=False)
    else:
        for (name, curve), colour in zip(curves.items(), colours, strict=False):
            band(ax, along, *curve, coverage, colour, name)
        seen = fitted.schema.columns[position].values(fitted.tried[:300, position])
        foot = ax.get_xaxis_transform()
        ax.plot(seen, np.zeros(len(seen)), "|", color=MUTED, alpha=0.4, transform=foot)
    if fitted.summary.classes:
        what = f"chance of {what}"
        legend = ax.legend(ax.lines[: len(curves)], curves, frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
    return label(ax, fitted.schema.columns[position].name, what)


def _curves(
    model: Model, cells: Cells, coverage: float
) -> dict[str, tuple[Vector, Vector, Vector]]:
    """The mean and its interval, or the chances of the likeliest classes and theirs."""
    if not (classes := model.summary.classes):
        predictive = model.predictive(cells)
        return {"prediction": (predictive.mean(), *model.interval(predictive, coverage).T)}
    chances = model.chances(cells)
    mean, (lower, upper) = chances.mean(), chances.interval(coverage)
    shown = [1] if len(classes) == 2 else sorted(np.argsort(-mean.max(axis=0))[:_MOST_CLASSES])
    return {f"{classes[at]}"[:30]: (mean[:, at], lower[:, at], upper[:, at]) for at in shown}


def plot_training(model: Estimator, ax: Axes | None = None) -> Axes:
    """The SELBO and its two terms through training, with a line for each ensemble."""
    history, ax = model.history_, new_axes(ax)
    if history.empty:
        raise InputError("The model has no record of training any networks.")
    history["penalty"] = history["selbo"] - history["expected_log_likelihood"]
    terms = {"selbo": "SELBO", "expected_log_likelihood": "expected log-likelihood"}
    terms["penalty"] = "−λ · KL / batch size"
    for (term, name), colour in zip(terms.items(), (INK, MUTED, ACCENT), strict=True):
        lines = ax.plot(history.pivot(index="step", columns="ensemble", values=term), color=colour)
        lines[0].set_label(name)
    ax.legend(frameon=False)
    return label(ax, "step", "nats a row")


def plot_forecast(forecast: pd.DataFrame, data: Any, ax: Axes | None = None) -> Axes:
    """What `sbnn.forecast` returned, after the end of the history in `data`. Of several series, the
    first few each get a panel; `ax` gets the first alone."""
    first = next(at for at, name in enumerate(forecast) if f"{name}"[:-4] + "model_std" in forecast)
    (*by, time), target = forecast.columns[:first], forecast.columns[first].removesuffix("_mean")
    with warnings.catch_warnings(action="ignore", category=SbnnWarning):
        history = read_history(table_of(data, time), time, target, by)[0]
    times = history.columns.code.read(forecast[time])
    owners = known_owners(history, forecast[by], times)
    shown = pd.unique(owners)[: 1 if ax else _MOST_PANELS]
    columns = 1 + (len(shown) > 3)
    rows = -(-len(shown) // columns)
    figure = Figure((9 + 4 * (columns - 1), 1.5 + 2.5 * rows), layout="constrained")
    panels = [ax] if ax else [figure.add_subplot(rows, columns, at + 1) for at in range(len(shown))]
    for owner, panel in zip(shown, map(new_axes, panels), strict=True):
        own = owners == owner
        past = history.series[owner].take(slice(-max(5 * own.sum(), 400 // len(shown)), None))
        panel.plot(past.times, past.y, color=MUTED, linewidth=1, label="history")
        mean, lower, upper = (
            forecast[f"{target}_{n}"].to_numpy()[own] for n in ("mean", "lower", "upper")
        )
        band(panel, times[own], mean, lower, upper, forecast.attrs["coverage"])
        if isinstance(times, pd.DatetimeIndex):
            panel.xaxis.set_major_formatter(
                ConciseDateFormatter(panel.xaxis.get_major_locator(), times.tz)
            )
        title = ", ".join(map(str, history.keys[owner]))[:60]
        label(panel, time, target).set_title(title, loc="left", parse_math=False)
    panels[0].legend(frameon=False)
    return panels[0]


def new_axes(ax: Axes | None = None, size: tuple[float, float] = (7, 4)) -> Axes:
    """On a figure of its own, which needs no screen and leaves pyplot's state alone."""
    ax = ax or Figure(size, layout="constrained").subplots()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def check_picture(path: Path) -> None:
    if check_writable(path).suffix.lower() not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
        raise InputError(f"Cannot draw to {path}: name a .png, .svg, .pdf or .jpg file.")


def save_picture(ax: Axes, path: Path) -> None:
    with atomic_path(path) as scratch:
        ax.figure.savefig(scratch, dpi=130)  # type: ignore[union-attr]


def band(
    ax: Axes,
    along: Any,
    mean: Vector,
    lower: Vector,
    upper: Vector,
    coverage: float,
    colour: Any = INK,
    name: str = "prediction",
) -> None:
    interval = f"{100 * coverage:g}% interval"
    ax.fill_between(along, lower, upper, color=colour, alpha=0.2, linewidth=0, label=interval)
    ax.plot(along, mean, color=colour, label=name)


def label(ax: Axes, x: str, y: str) -> Axes:
    """Users' names stay text: a dollar sign starts no formula."""
    ax.set_xlabel(x[:60], parse_math=False)
    ax.set_ylabel(y[:60], parse_math=False)
    return ax


def predicted_against_observed(
    ax: Axes, y: Vector, mean: Vector, interval: Intervals, target: str
) -> Axes:
    lower, upper = interval.T
    inside = (lower <= y) & (y <= upper)
    for rows, colour, name in ((inside, INK, "inside"), (~inside, ACCENT, "outside")):
        ax.vlines(y[rows], lower[rows], upper[rows], color=colour, alpha=0.2, linewidth=1)
        ax.plot(y[rows], mean[rows], ".", color=colour, label=f"{name} its 90% interval")
    ax.axline((y[0], y[0]), slope=1, color=MUTED, linewidth=1)
    ax.legend(frameon=False)
    return label(ax, f"observed {target}", f"predicted {target}")


def _sweep(schema: Schema, position: int, margin: float, points: int) -> tuple[Cells, pd.Series]:
    """Typical rows that differ in one column, and that column in the user's units."""
    column = schema.columns[position]
    if isinstance(column, CategoryColumn):
        values = np.union1d(column.typical, np.arange(min(len(column.levels), _MOST_LEVELS - 4)))
        values = np.arange(len(column.levels)) if len(column.levels) <= _MOST_LEVELS else values
    elif column.kind == "text":
        raise InputError(f"Column {column.name!r} is free text: there is nothing to plot along.")
    elif column.low == column.high:
        raise InputError(f"Column {column.name!r} has one value: there is nothing to plot along.")
    else:
        reach = margin * (column.high - column.low)
        low = max(column.low - reach, 0) if column.kind == "exposure" else column.low - reach
        values = np.linspace(low, column.high + reach, points)
    typical = [
        pd.Series(c.typical).mode()[0] if c.kind == "category" else np.median(c.typical)
        for c in schema.columns
    ]
    cells = np.tile(np.array(typical, float), (len(values), 1))
    cells[:, position] = values
    return cells, column.values(cells[:, position])
