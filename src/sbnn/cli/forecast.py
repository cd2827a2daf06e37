from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from sbnn.cli import options
from sbnn.cli.options import (
    Coverage,
    Data,
    Json,
    Names,
    Overwrite,
    Plot,
    Reading,
    Seed,
    TableOut,
    Target,
    option,
)
from sbnn.cli.output import print_json, say, score_lines, tell
from sbnn.cli.replacing import is_picture, is_predictions, protect, remember
from sbnn.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def command(
    data: Data,
    time: Annotated[str, Option(metavar="COLUMN", help="Dates or numbers.")],
    target: Target,
    horizon: Annotated[int, Option(metavar="STEPS", help="How many steps to forecast.")],
    *,
    output: TableOut = None,
    by: Names = option("Tells the series apart. Repeatable, or with commas.", "COLUMN"),
    inputs: Names = option("Known ahead, such as a price. Repeatable, or with commas.", "COLUMN"),
    future: Path | None = option("The time, --by and --inputs of the steps ahead.", "FILE"),
    holidays: str | None = option("A country's code, such as US or DE-BY.", "COUNTRY"),
    target_range: str | None = option("Bounds, such as 0,1 or 0,none.", "LOW,HIGH"),
    fill: float | None = option("The value of a step that has no row.", "VALUE"),
    total: Annotated[bool, Option("--total", help="Write each series' sum instead.")] = False,
    plot: Plot = None,
    period: list[float] | None = option("A season: for dates in steps, else in units. Repeatable."),
    timezone: str | None = option("Such as Europe/Paris: a file holds offsets only.", "ZONE"),
    coverage: Coverage = 0.9,
    seed: Seed = 0,
    reading: Reading,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Forecast one series or many. Trend and seasons are found, and checked by a backtest."""
    from sbnn import Forecaster
    from sbnn.forecasting.forecaster import fit_and_test
    from sbnn.reading.writing import write_table

    if as_json and not output:
        raise InputError("--json takes standard output, so name a file for the forecast with -o.")
    protect(output, is_predictions, [data, future], overwrite)
    protect(plot, is_picture, [data, future], overwrite)
    history, by, inputs = _read(data, time, target, by or [], inputs or [], reading, timezone)
    ahead = future and _read(future, time, None, by, inputs, reading, timezone)[0]
    bounds = options.parse_bounds(target_range) if target_range else None
    known: dict[str, Any] = {"holidays": holidays, "target_range": bounds, "fill": fill}
    forecaster = Forecaster(
        time, target, by=by, inputs=inputs, period=period, random_state=seed, **known
    )
    steps = fit_and_test(forecaster, history, horizon, ahead, coverage)
    if plot:
        from sbnn import plots

        plots.save_picture(plots.plot_forecast(steps, history), plot)
    write_table(forecaster.total(horizon, ahead, coverage) if total else steps, output)
    remember(output)
    if as_json:
        return print_json(steps.attrs)
    scores = steps.attrs["backtest"]
    backtest = ["", *score_lines("backtest", scores)] if scores else []
    for line in (*steps.attrs["description"], *backtest):
        (say if output else tell)(line)
    return None


def _read(
    path: Path,
    time: str,
    target: str | None,
    by: list[str],
    inputs: list[str],
    reading: Reading,
    timezone: str | None,
) -> tuple["pd.DataFrame", list[str], list[str]]:
    """The table, and its own names for `by` and `inputs`. Columns other than the time,
    the target and the inputs stay as they are written, so that a label keeps its zeros."""
    import pandas as pd

    from sbnn.forecasting.reading import in_zone
    from sbnn.parsing.spelling import Spelling
    from sbnn.reading.table import open_table

    with open_table(path, [time, *filter(None, [target])], reading.file_options()) as table:
        by, inputs = (table.find(table.split(names)) for names in (by, inputs))
        time, *targets = table.find([time, *filter(None, [target])])
        typed = list(dict.fromkeys([time, *targets, *inputs]))
        table.check_unmerged(targets)
        frame = table.whole(typed, dict.fromkeys(targets, Spelling("number")))
        if others := [name for name in table.names if name not in typed]:
            texts = table.as_written()[others]
            frame = pd.concat([frame, texts], axis=1)[table.names]
    if timezone:
        frame[time] = in_zone(frame[time], timezone, frame[by])
    return frame, by, inputs
