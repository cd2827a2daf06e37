from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sbnn.cli.forecasts import Ahead, read_series, write_forecast
from sbnn.cli.options import (
    Coverage,
    Data,
    Json,
    Names,
    Overwrite,
    Reading,
    Seed,
    TableOut,
    Target,
    option,
    parse_bounds,
)
from sbnn.cli.output import print_json, say, score_lines, tell
from sbnn.cli.replacing import is_model, protect
from sbnn.errors import InputError


def command(
    data: Data,
    time: Annotated[str, Option(metavar="COLUMN", help="The column of dates or other times.")],
    target: Target,
    *,
    ahead: Ahead,
    output: TableOut = None,
    by: Names = option("Tells the series apart. Repeatable, or with commas.", "COLUMN"),
    inputs: Names = option("Known ahead, such as a price. Repeatable, or with commas.", "COLUMN"),
    holidays: str | None = option("A country's code, such as US or DE-BY.", "COUNTRY"),
    target_range: str | None = option("Bounds, such as 0,1 or 0,none.", "LOW,HIGH"),
    fill: float | None = option("The value of a step that has no row.", "VALUE"),
    repeats: str | None = option("How to treat a series' rows at the same time.", "sum|mean"),
    calendar: str = option(
        "Forecast from the table's end, or from each series' own.", "shared|own", "shared"
    ),
    period: list[float] | None = option("A season's length, in steps for dates. Repeatable."),
    timezone: str | None = option("The time zone, such as Europe/Paris.", "ZONE"),
    save: Path | None = option("Also save the forecaster, for update and predict.", "FILE"),
    backtest: bool = option("Also score forecasts of the past, by a second fit.", None, False),
    coverage: Coverage = 0.9,
    seed: Seed = 0,
    reading: Reading,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Forecast one series or many, and their sums. Trend and seasons are found."""
    from sbnn import Forecaster
    from sbnn.forecasting.forecaster import checked_fit

    if as_json and not output:
        raise InputError("--json takes standard output, so name a file for the forecast with -o.")
    horizon = ahead.checked(output, [data], overwrite, save)
    protect(save, is_model, [data, ahead.future], overwrite)
    history, by, inputs = read_series(data, time, target, by or [], inputs or [], reading, timezone)
    future = (
        ahead.future and read_series(ahead.future, time, None, by, inputs, reading, timezone)[0]
    )
    known: dict[str, Any] = {"holidays": holidays, "fill": fill, "period": period}
    known |= {"repeats": repeats and repeats.lower(), "calendar": calendar.lower()}
    known |= {"target_range": parse_bounds(target_range) if target_range else None}
    forecaster = Forecaster(time, target, by=by, inputs=inputs, random_state=seed, **known)
    ahead.levels(forecaster)
    checked_fit(forecaster, history, horizon, future, coverage)
    if save:
        forecaster.save(save)
    facts = write_forecast(forecaster, ahead, future, coverage, output)
    scores = forecaster.backtest(horizon) if backtest else {}
    if as_json:
        return print_json(facts | ({"backtest": scores} if backtest else {}))
    for line in (
        *facts["description"],
        *(["", *score_lines("backtest", scores)] if scores else []),
    ):
        (say if output else tell)(line)
    return None
