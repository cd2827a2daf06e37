"""The evaluation as one HTML page, with its pictures inside it."""

import base64
import io
from collections.abc import Iterator
from functools import partial
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from sbnn import plots
from sbnn.files import FilePath, atomic_path
from sbnn.model.model import Model
from sbnn.predictive import COVERAGE
from sbnn.rows import Rows
from sbnn.shapes import Cells

OURS = "sbnn"
_MOST_COLUMNS, _MOST_RANKED, _MOST_POINTS, _SURPRISES = 6, 40, 1500, 10


def write_report(evaluation: Any, rows: Rows, lines: pd.DataFrame, path: FilePath) -> None:
    """`lines` has each method's held-out prediction of each row."""
    model = evaluation.model.model_
    ours = lines[lines["method"] == OURS].reset_index(drop=True)
    ours["observed"] = rows.y[ours["row"], 0]
    cells = model.schema.cells_of_typed(rows.x)
    importance = _importance(model, cells)
    text = files(__package__).joinpath("report.html").read_text("utf-8")
    names, target, seen = importance.index[:_MOST_COLUMNS], model.summary.target, cells[ours["row"]]
    leading = list(map(model.schema.position, names))
    regions = (list(_regions(model, at, seen[:, at], ours)) for at in leading)
    effect = partial(plots.plot_effect, evaluation.model, margin=0)
    page = jinja2.Template(text, autoescape=True).render(
        evaluation=evaluation,
        target=target,
        rows=rows.size,
        scatter=_picture(_scatter(ours, target)),
        calibration=_picture(_calibration_curve(lines)),
        regions=zip(names, regions, strict=True),
        importance=_picture(_importance_bars(importance.iloc[:15], target)),
        effects=[(name, _picture(effect(name, ax=plots.new_axes(size=(4, 3))))) for name in names],
        surprise_columns=list(names[:4]),
        surprises=list(_surprises(model, ours, cells, leading[:4], rows.x.index)),
    )
    with atomic_path(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _scatter(ours: pd.DataFrame, target: str) -> Axes:
    some = ours.sample(min(len(ours), _MOST_POINTS), random_state=0)
    ax = plots.new_axes(size=(5.4, 4.4))
    y, mean, interval = (some[part].to_numpy() for part in ("observed", "mean", ["lower", "upper"]))
    return plots.predicted_against_observed(ax, y, mean, interval, target)


def _importance(model: Model, cells: Cells) -> pd.Series:
    """How far predictions move, as a root mean square, when one column is shuffled."""
    rng, schema = np.random.default_rng(0), model.schema
    some = cells[rng.permutation(len(cells))[:300]]
    pull = np.bincount(schema.owner, model.novelty.weights) / np.bincount(schema.owner)
    mean, moves = model.predictive(some).mean(), {}
    for at in np.argsort(-pull, kind="stable")[:_MOST_RANKED]:
        if model.novelty.low[at] < model.novelty.high[at]:
            shuffled = some.copy()
            shuffled[:, at] = rng.permutation(some[:, at])
            moved = model.predictive(shuffled).mean() - mean
            moves[schema.columns[at].name] = np.sqrt(np.mean(moved**2))
    return pd.Series(moves, dtype=float).sort_values(ascending=False)


def _importance_bars(importance: pd.Series, target: str) -> Axes:
    ax, places = plots.new_axes(size=(7, 1 + 0.3 * len(importance))), -np.arange(len(importance))
    ax.barh(places, importance, color=plots.INK)
    ax.set_yticks(places, [name[:40] for name in importance.index], parse_math=False)
    return plots.label(ax, f"change in predicted {target}", "")


def _calibration_curve(lines: pd.DataFrame) -> Axes:
    ax, levels = plots.new_axes(size=(5.4, 4.4)), np.linspace(0, 1, 51)
    ax.plot(levels, levels, color=plots.MUTED, linewidth=1, linestyle=":")
    for method, own in lines.groupby("method", sort=False):
        below, at_most = (own[name].to_numpy()[:, None] for name in ("below", "at_most"))
        # A value on a bound is spread evenly over the probability that the bound holds.
        reach = np.multiply.outer([-0.5, 0.5], levels)[:, None]
        ends = np.clip((0.5 + reach - below) / (at_most - below + 1e-12), 0, 1)
        (line,) = ax.plot(levels, (ends[1] - ends[0]).mean(axis=0), label=method, linewidth=1)
        if method == OURS:
            line.set(linewidth=2.5, zorder=3)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False)
    return plots.label(ax, "coverage promised", "coverage observed")


def _regions(
    model: Model, position: int, values: np.ndarray, ours: pd.DataFrame
) -> Iterator[dict[str, Any]]:
    """Quarters of a number column, or the commonest levels, and the gaps."""
    column, series = model.schema.columns[position], pd.Series(values)
    if column.kind == "category":
        keys = series.where(series.isin(series.value_counts().index[:6]))
    else:
        keys = series if series.nunique() <= 4 else pd.qcut(series, 4, False, duplicates="drop")
    for key, own in series.groupby(keys.fillna(np.inf)):
        ends = dict.fromkeys(map(column.show, [] if np.isinf(key) else [own.min(), own.max()]))
        coverage = ours["coverage"][own.index].mean()
        short = coverage < COVERAGE - 2.5 * np.sqrt(COVERAGE * (1 - COVERAGE) / len(own))
        rest = "other or missing" if column.kind == "category" else "missing"
        name = " to ".join(ends) or rest
        yield {"name": name, "rows": len(own), "coverage": coverage, "short": short}


def _surprises(
    model: Model, ours: pd.DataFrame, cells: Cells, shown: list[int], labels: pd.Index
) -> Iterator[dict[str, Any]]:
    tail = np.minimum(ours["at_most"], 1 - ours["below"])
    for line in ours.assign(tail=tail).nsmallest(_SURPRISES, "tail").to_dict("records"):
        row = cells[line["row"]]
        inputs = ["" if np.isnan(row[c]) else model.schema.columns[c].show(row[c]) for c in shown]
        yield line | {"label": labels[line["row"]], "inputs": inputs}


def _picture(ax: Axes) -> str:
    buffer = io.BytesIO()
    ax.figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})  # type: ignore[union-attr]
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
