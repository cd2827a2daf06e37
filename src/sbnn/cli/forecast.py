from pathlib import Path
from typing import Annotated

from typer import Option

from sbnn.cli.options import Coverage, Data, Json, Reading, TableOut, Target, option, protect
from sbnn.cli.output import print_json, say, score_lines, tell
from sbnn.errors import InputError


def command(
    data: Data,
    time: Annotated[str, Option(metavar="COLUMN", help="Dates or numbers.")],
    target: Target,
    horizon: Annotated[int, Option(metavar="STEPS", help="How many steps to forecast.")],
    *,
    output: TableOut = None,
    plot: Path | None = option("Draw the history and the forecast.", "FILE"),
    period: list[float] | None = option("A season: for dates in steps, else in units. Repeatable."),
    timezone: str | None = option("Such as Europe/Paris: a file holds offsets only.", "ZONE"),
    coverage: Coverage = 0.9,
    reading: Reading,
    as_json: Json = False,
) -> None:
    """Forecast a series. Trend and seasons are found from it, and checked by backtests."""
    from sbnn import forecast, plots
    from sbnn.forecasting.history import in_zone
    from sbnn.tables.reading import open_table
    from sbnn.tables.spelling import Spelling
    from sbnn.tables.writing import check_output, inert, write_table

    if as_json and not output:
        raise InputError("--json takes standard output, so name a file for the forecast with -o.")
    check_output(output)
    for path in (output, plot):
        protect(path, data)
    if plot:
        plots.check_picture(plot)
    with open_table(data, [time, target], reading.file_options()) as table:
        time, target = table.find([time, target])
        history = table.whole(list(dict.fromkeys([time, target])), {target: Spelling("number")})
        history = history.reindex(columns=table.names)
    if timezone:
        history[time] = in_zone(history[time], timezone)
    future = forecast(history, time, target, horizon, period=period, coverage=coverage)
    if plot:
        plots.save_picture(plots.plot_forecast(future, history), plot)
    write_table([future.rename(columns=inert)], output, {})
    if as_json:
        return print_json(future.attrs)
    scores = future.attrs["backtest"]
    backtest = ["", *score_lines("backtest", scores)] if scores else []
    for line in (*future.attrs["description"], *backtest):
        (say if output else tell)(line)
    return None
