"""Pictures of a prior and of a fit."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from sbnn.distributions import Link
from sbnn.encoding.categories import CategoryColumn
from sbnn.encoding.learning import learn_schema
from sbnn.encoding.schema import Schema
from sbnn.encoding.source import memory_source
from sbnn.errors import InputError, check_count, listed
from sbnn.estimators import Estimator
from sbnn.model.model import Model
from sbnn.plots.drawing import ACCENT, INK, MUTED, band, label, new_axes
from sbnn.priors import Formula, Stated
from sbnn.priors.gaussian_process import GaussianProcess
from sbnn.priors.simulator import SimulatedProcess, Simulator
from sbnn.shapes import Cells, Vector

_MOST_LEVELS, _MOST_CLASSES = 12, 8


def plot_prior(
    prior: Stated,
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
    elif isinstance(prior, Formula):
        scores = np.random.default_rng(random_state).standard_normal((count, len(prior.ranges)))
        columns = [cells[:, [schema.position(name)]] for name in prior.columns]
        draws = prior(columns, scores) + np.zeros((len(cells), 1))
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

    A number or a date is followed past the training rows by `margin` of their range, but not across
    zero. A classifier gives each class's chance. With several targets, it draws `target` or else
    the first.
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
        seen = fitted.schema.columns[position].values(fitted.novelty.made_up_rows[:300, position])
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
    """The mean, or the chances of the likeliest classes, each with its interval."""
    if not (classes := model.summary.classes):
        predictive = model.predictive(cells)
        return {"prediction": (predictive.mean(), *model.interval(cells, predictive, coverage).T)}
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
        low, high = column.low - reach, column.high + reach
        if column.kind != "date":
            # Stay clear of zero: the sign may be a constraint, and a simulator may fail at zero.
            low = max(low, column.low / 2) if column.low >= 0 else low
            high = min(high, column.high / 2) if column.high <= 0 else high
        values = np.linspace(low, high, points)
    typical = [
        pd.Series(c.typical).mode()[0] if c.kind == "category" else np.median(c.typical)
        for c in schema.columns
    ]
    cells = np.tile(np.array(typical, float), (len(values), 1))
    cells[:, position] = values
    return cells, column.values(cells[:, position])
