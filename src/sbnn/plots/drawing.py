"""What all the pictures share."""

from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sbnn.errors import InputError
from sbnn.files import atomic_path, check_writable
from sbnn.shapes import Intervals, Vector

INK, ACCENT, MUTED = "#1f5fa8", "#c8551b", "#555555"


def new_axes(ax: Axes | None = None, size: tuple[float, float] = (7, 4)) -> Axes:
    """`ax`, or axes on a new figure, which needs no screen and leaves pyplot's state alone."""
    ax = ax or Figure(size, layout="constrained").subplots()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def check_picture(path: Path) -> None:
    if check_writable(path).suffix.lower() not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
        raise InputError(f"Cannot draw to {path}: name a .png, .svg, .pdf or .jpg file.")


def save_picture(ax: Axes, path: Path) -> None:
    # Commands overwrite only pictures tagged as Matplotlib's, and JPEG has no tag by default.
    maker = {"pil_kwargs": {"comment": "Matplotlib"}} if "j" in path.suffix.lower() else {}
    with atomic_path(path) as scratch:
        ax.figure.savefig(scratch, dpi=130, **maker)  # type: ignore[union-attr, arg-type]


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
    """Labels the axes in plain text, so that a dollar sign in a name starts no formula."""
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
