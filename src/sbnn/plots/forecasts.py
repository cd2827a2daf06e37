"""The picture of a forecast."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from sbnn.errors import muted
from sbnn.forecasting.reading import known_owners, read_history, table_of
from sbnn.plots.drawing import MUTED, band, label, new_axes

_MOST_PANELS = 6


def plot_forecast(forecast: pd.DataFrame, data: Any, ax: Axes | None = None) -> Axes:
    """What `sbnn.forecast` returned, after the end of the history in `data`. Of several series, the
    first few each get a panel; `ax` gets the first alone."""
    first = next(at for at, name in enumerate(forecast) if f"{name}"[:-4] + "model_std" in forecast)
    (*by, time), target = forecast.columns[:first], forecast.columns[first].removesuffix("_mean")
    with muted():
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
