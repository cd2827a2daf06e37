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

from sbnn import plots
from sbnn.evaluation import pictures
from sbnn.evaluation.pictures import OURS
from sbnn.files import FilePath, atomic_path
from sbnn.model.model import Model
from sbnn.rows import Rows
from sbnn.shapes import Cells

_SURPRISES = 10


def write_report(evaluation: Any, rows: Rows, lines: pd.DataFrame, path: FilePath) -> None:
    """`lines` has each method's held-out prediction of each row and target."""
    sections = [
        _section(evaluation, at, rows, own.reset_index(drop=True))
        for at, own in lines.groupby("target")
    ]
    text = files(__package__).joinpath("report.html").read_text("utf-8")
    page = jinja2.Template(text, autoescape=True).render(
        evaluation=evaluation, rows=rows.size, sections=sections
    )
    with atomic_path(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _section(evaluation: Any, at: int, rows: Rows, lines: pd.DataFrame) -> dict[str, Any]:
    joint, ours = evaluation.model.joint_, lines[lines["method"] == OURS].reset_index(drop=True)
    model, cells = joint.models[at], joint.schema.cells_of_typed(rows.x)
    importance, regions = evaluation.regions[at]
    target = model.summary.target
    classes = model.summary.classes
    names = list(regions)
    leading = list(map(model.schema.position, names))
    effect = partial(plots.plot_effect, evaluation.model, margin=0, target=joint.targets[at])
    tables = {"scores": evaluation.scores, "edge": evaluation.extrapolation}
    for name, table in tables.items() if joint.targets[1:] else ():
        tables[name] = table.loc[target] if table is not None and target in table.index else None
    if classes:
        drawn = {"reliability": pictures.reliability_curve(lines, classes)}
        confusion = np.zeros((len(classes), len(classes)))
        np.add.at(confusion, (ours["observed"].astype(int), ours["predicted"]), ours["weight"])
        tables["confusion"] = confusion
    else:
        drawn = {
            "scatter": pictures.scatter(ours, target),
            "calibration": pictures.calibration_curve(lines),
        }
        if np.any(ours["at_most"] - ours["below"] > 1e-6):
            drawn["pit"] = pictures.pit_histogram(ours)
    drawn["importance"] = pictures.importance_bars(
        importance.iloc[:15], "chances" if classes else target
    )
    return {
        **tables,
        **{name: _picture(ax) for name, ax in drawn.items()},
        "target": target,
        "classes": classes,
        "regions": regions.items(),
        "effects": [
            (name, _picture(effect(name, ax=plots.new_axes(size=(4, 3))))) for name in names
        ],
        "surprise_columns": names[:4],
        "surprises": list(_surprises(model, ours, cells, leading[:4], rows.x.index)),
    }


def _surprises(
    model: Model, ours: pd.DataFrame, cells: Cells, shown: list[int], labels: pd.Index
) -> Iterator[dict[str, Any]]:
    tail = ours["ll"] if model.summary.classes else np.minimum(ours["at_most"], 1 - ours["below"])
    for line in ours.assign(tail=tail).nsmallest(_SURPRISES, "tail").to_dict("records"):
        row = cells[line["row"]]
        inputs = ["" if np.isnan(row[c]) else model.schema.columns[c].show(row[c]) for c in shown]
        yield line | {"label": labels[line["row"]], "inputs": inputs}


def _picture(ax: Axes) -> str:
    buffer = io.BytesIO()
    ax.figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})  # type: ignore[union-attr]
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
