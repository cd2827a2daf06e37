"""Options, reading and writing that are shared by the commands which use a forecaster."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sbnn.cli.options import Group, Names, Plot, Reading, option
from sbnn.cli.replacing import is_picture, is_predictions, is_untouched, protect, remember
from sbnn.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from sbnn.forecasting.forecaster import Forecaster


@dataclass(frozen=True)
class Ahead(Group):
    horizon: int | None = option("How many steps to forecast.", "STEPS")
    future: Path | None = option("A table of the coming times, with --by and --inputs.", "FILE")
    sum_by: Names = option(
        "Also sum the series by these columns of --by; 'all' sums them all. Repeatable.", "COLUMNS"
    )
    total: bool = option("Write the sums over the horizon in place of the steps.", None, False)
    totals: Path | None = option("Also write the sums over the horizon.", "FILE")
    components: Path | None = option("Also write what each season and input adds.", "FILE")
    plot: Plot = None

    def checked(
        self, output: Path | None, inputs: list[Path], overwrite: bool, *others: Path | None
    ) -> int:
        """Check that every output can be written, and return the horizon."""
        from sbnn.reading.writing import check_output

        if self.horizon is None:
            raise InputError("Say how many steps to forecast, with --horizon.")
        named = [
            own.resolve()
            for own in (output, self.totals, self.components, self.plot, *others)
            if own
        ]
        if len(set(named)) < len(named):
            raise InputError("Each output needs a file of its own.")
        tables = {
            output: is_predictions,
            self.totals: is_predictions,
            self.components: is_untouched,
        }
        for path, is_ours in tables.items():
            check_output(path)
            protect(path, is_ours, [*inputs, self.future], overwrite)
        protect(self.plot, is_picture, [*inputs, self.future], overwrite)
        return self.horizon

    def levels(self, forecaster: "Forecaster") -> list[list[str]]:
        """Check the sums that were asked for, and return the columns that each `--sum-by` keeps."""
        from sbnn.forecasting.request import names_of

        if self.total or self.totals:
            forecaster.level(None, self.horizon or 0)
        by, levels = names_of(forecaster.by), []
        for text in self.sum_by or ():
            names = [text] if text in by else [] if text.lower() == "all" else text.split(",")
            levels.append(forecaster.level(names, self.horizon or 0))
        return levels


def write_forecast(
    forecaster: "Forecaster", ahead: Ahead, future: Any, coverage: float, output: Path | None
) -> dict[str, Any]:
    """Write the series' forecasts with their sums below, and return the forecast's `attrs`."""
    import pandas as pd

    from sbnn.forecasting.answers import ALL
    from sbnn.forecasting.components import components
    from sbnn.reading.writing import write_table

    answers = forecaster.answers(ahead.horizon or 0, future, coverage)
    by, sums = list(answers.history.columns.by), list(map(answers.sums, ahead.levels(forecaster)))

    def stacked(first: "pd.DataFrame", rest: list["pd.DataFrame"]) -> "pd.DataFrame":
        full = [own.assign(**{name: ALL for name in by if name not in own}) for own in rest]
        return pd.concat([first, *full], ignore_index=True)

    steps = stacked(answers.steps, [own for own, _ in sums])
    if ahead.plot:
        from sbnn import plots

        plots.save_picture(plots.plot_forecast(steps, answers.history), ahead.plot)
    written = {output: steps}
    if ahead.total or ahead.totals:
        totals = stacked(answers.sums(by)[1], [own for _, own in sums])
        written |= dict.fromkeys(
            [output] * ahead.total + [ahead.totals] * bool(ahead.totals), totals
        )
    if ahead.components:
        written[ahead.components] = components(answers)
    for path, table in written.items():
        write_table(table, path)
        remember(path)
    return answers.steps.attrs


def read_for(
    forecaster: "Forecaster", path: Path, valued: bool, reading: Reading
) -> "pd.DataFrame":
    """Read later rows or a future table, in the date and number formats of the history."""
    columns = forecaster.fitted_.history.columns
    roles = columns.time, columns.target if valued else None, list(columns.by), list(columns.inputs)
    return read_series(path, *roles, reading, None, columns.spellings)[0]


def read_series(
    path: Path,
    time: str,
    target: str | None,
    by: list[str],
    inputs: list[str],
    reading: Reading,
    timezone: str | None,
    known: dict[str, Any] | None = None,
) -> tuple["pd.DataFrame", list[str], list[str]]:
    """Return the table, and `by` and `inputs` as it spells them. Only the time, the target and the
    inputs are parsed, so that a label such as 007 keeps its zeros."""
    import pandas as pd

    from sbnn.encoding.targets import with_limits
    from sbnn.forecasting.reading import in_zone
    from sbnn.parsing.spelling import Spelling
    from sbnn.reading.table import open_table, side_of

    with open_table(path, [time, *filter(None, [target])], reading.file_options()) as table:
        by, inputs = (table.find(table.split(names)) for names in (by, inputs))
        time, *targets = table.find([time, *filter(None, [target])])
        typed = list(dict.fromkeys([time, *targets, *inputs]))
        spellings = dict.fromkeys(targets, Spelling("number")) | (known or {})
        frame = table.with_targets(targets).whole(typed, spellings)
        for name in targets:
            frame[name] = with_limits(frame[name], frame.pop(side_of(name)).to_numpy())
        if others := [name for name in table.names if name not in typed]:
            frame = pd.concat([frame, table.as_written()[others]], axis=1)[table.names]
        settled = table.spellings([time, *inputs], spellings)
    frame.attrs["spellings"] = {
        n: own for n, own in settled.items() if own.kind in ("date", "number")
    }
    if timezone:
        frame[time] = in_zone(frame[time], timezone, frame[by])
    return frame, by, inputs
