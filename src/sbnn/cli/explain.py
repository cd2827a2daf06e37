from typing import TYPE_CHECKING

from sbnn.cli.options import Data, ModelIn, Overwrite, Plot, Reading, TableOut, option
from sbnn.cli.output import say, table_lines, tell
from sbnn.cli.replacing import is_picture, is_untouched, protect, remember
from sbnn.errors import InputError, listed

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = 15


def command(
    model: ModelIn,
    data: Data,
    *,
    output: TableOut = None,
    row: int | None = option("Only the row on this line of the file."),
    of: str | None = option("Which of several targets or classes.", "NAME"),
    plot: Plot = None,
    reading: Reading,
    overwrite: Overwrite = False,
) -> None:
    """Say how much each column adds to each row's prediction."""

    from sbnn import explain
    from sbnn.loading import load_estimator
    from sbnn.reading.table import explained, open_table
    from sbnn.reading.writing import write_table

    protect(output, is_untouched, [model, data], overwrite)
    protect(plot, is_picture, [model, data], overwrite)
    estimator = load_estimator(model)
    schema = estimator.joint_.schema
    with open_table(data, schema.inputs, reading.file_options()) as table:
        rows = table.whole(schema.readable(table.names), schema.expected_spellings)
    if row is not None and row not in rows.index:
        raise InputError(
            f"{data} has no row {row}. Its rows are {rows.index[0]} to {rows.index[-1]}."
        )
    rows = (rows if row is None else rows.loc[[row]]).reindex(columns=schema.names)
    # On no rows first, so that a faulty --of is refused before the work.
    _one(explain(estimator, rows[:0]), of)
    with explained(data):
        found = _one(explain(estimator, rows), of)
    write_table(found, output)
    remember(output)
    if plot:
        from sbnn import plots

        plots.save_picture(plots.plot_explanation(found, rows), plot)
    parts = found.iloc[:, 1:]
    sizes = parts.iloc[0] if len(found) == 1 else parts.abs().mean()
    largest = sizes[sizes.abs().nlargest(_SHOWN).index]
    what = "contribution" if len(found) == 1 else "mean size of its contribution"
    for line in table_lines(["column", what], [("(base)", found.iat[0, 0]), *largest.items()]):
        (say if output else tell)(line)


def _one(found: "pd.DataFrame | dict[object, pd.DataFrame]", wanted: str | None) -> "pd.DataFrame":
    from sbnn.parsing.frames import loose

    if not isinstance(found, dict):
        if wanted:
            raise InputError("--of is for a model with several targets, or over two classes.")
        return found
    for name, own in found.items():
        if wanted and loose(str(name)) == loose(wanted):
            return own
    raise InputError(f"Say which to explain with --of: {listed(found)}.")
