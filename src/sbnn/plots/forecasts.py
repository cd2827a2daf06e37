"""The pictures of a forecast."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from sbnn.errors import muted
from sbnn.forecasting.answers import ALL
from sbnn.forecasting.history import History
from sbnn.forecasting.reading import read_history, table_of
from sbnn.parsing.frames import label_of
from sbnn.plots.drawing import MUTED, band, label, new_axes

_MOST_PANELS = 6


def plot_forecast(forecast: pd.DataFrame, data: Any, ax: Axes | None = None) -> Axes:
    """Plot a table from `sbnn.forecast` after the end of the history in `data`. The first few
    series each get a panel, with the broadest sums first. Given `ax`, only the first is drawn."""
    first = next(at for at, name in enumerate(forecast) if f"{name}"[:-4] + "model_std" in forecast)
    (*by, time), target = forecast.columns[:first], forecast.columns[first].removesuffix("_mean")
    if not isinstance(history := data, History):
        with muted():
            history = read_history(
                table_of(data, time), time, target, forecast.attrs.get("by", by)
            )[0]
    ahead = sorted(_series(forecast, by).items(), key=lambda each: -each[0].count(ALL))
    ahead = ahead[: 1 if ax else _MOST_PANELS]
    for (key, rows), panel in zip(ahead, panels := _panels(len(ahead), ax), strict=True):
        past = _past(history, dict(zip(by, key, strict=True)), forecast.attrs.get("adds_up", False))
        past = past.iloc[-max(5 * len(rows), 400 // len(ahead)) :]
        panel.plot(past.index, past.to_numpy(), color=MUTED, linewidth=1, label="history")
        times = history.columns.code.read(rows[time])
        mean, lower, upper = (rows[f"{target}_{n}"].to_numpy() for n in ("mean", "lower", "upper"))
        band(panel, times, mean, lower, upper, forecast.attrs["coverage"])
        _finish(panel, times, time, target, key)
    panels[0].legend(frameon=False)
    return panels[0]


def plot_components(components: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the first series of a table from `Forecaster.components`. Each part gets a panel, or a
    line if `ax` is given."""
    first = list(components).index("level itself" if "level itself" in components else "level")
    (*by, time), parts = components.columns[:first], components.columns[first:]
    key, rows = next(iter(_series(components, by).items()))
    panels = [new_axes(ax)] * len(parts) if ax else _panels(len(parts), None)
    for part, panel in zip(parts, panels, strict=True):
        panel.plot(rows[time], rows[part], label=part.replace("$", r"\$"))
        _finish(panel, pd.Index(rows[time]), time, "" if ax else part, key)
    if ax:
        ax.legend(frameon=False)
    return panels[0]


def _series(table: pd.DataFrame, by: list[str]) -> dict[tuple[Any, ...], pd.DataFrame]:
    return dict(iter(table.groupby(by, sort=False))) if by else {(): table}


def _past(history: History, labels: dict[str, Any], adds_up: bool) -> pd.Series:
    """The sum of the series that have these labels."""
    keys = pd.DataFrame(list(history.keys), columns=history.columns.by).map(label_of)
    wanted = {name: label_of(own) for name, own in labels.items() if own != ALL}
    rows = (
        keys[list(wanted)]
        .eq(pd.Series(wanted, dtype=object))
        .all(axis=1)
        .to_numpy()[history.owners]
    )
    values = pd.Series(history.y[rows]).groupby([history.times[rows], history.owners[rows]])
    return (values.sum(min_count=1) if adds_up else values.mean()).groupby(level=0).sum(min_count=1)


def _panels(count: int, ax: Axes | None) -> list[Axes]:
    columns = 1 + (count > 3)
    rows = -(-count // columns)
    figure = Figure((9 + 4 * (columns - 1), 1.5 + 2.5 * rows), layout="constrained")
    return [new_axes(ax or figure.add_subplot(rows, columns, at + 1)) for at in range(count)]


def _finish(panel: Axes, times: pd.Index, time: str, name: str, key: tuple[Any, ...]) -> None:
    if isinstance(times, pd.DatetimeIndex):
        panel.xaxis.set_major_formatter(
            ConciseDateFormatter(panel.xaxis.get_major_locator(), times.tz)
        )
    label(panel, time, name).set_title(", ".join(map(str, key))[:60], loc="left", parse_math=False)
