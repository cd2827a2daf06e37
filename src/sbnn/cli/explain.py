from pathlib import Path
from typing import TYPE_CHECKING, Any

from sbnn.cli.options import Data, ModelIn, Names, Overwrite, Plot, Reading, TableOut, option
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
    baseline: Path | None = option("A table of the rows to compare with.", "FILE"),
    group: Names = option("Columns that count as one. Repeatable.", "NAME=COLUMN,..."),
    plot: Plot = None,
    reading: Reading,
    overwrite: Overwrite = False,
) -> None:
    """Say how much each column adds to each row's prediction.

    Writes each row's line in the file, its cells, its prediction, the base and the contributions.
    """
    import pandas as pd

    from sbnn import explain
    from sbnn.loading import load_estimator
    from sbnn.questions.predicting import make_room
    from sbnn.reading.table import explained, open_table
    from sbnn.reading.writing import write_table

    protect(output, is_untouched, [model, data, baseline], overwrite)
    protect(plot, is_picture, [model, data, baseline], overwrite)
    estimator = load_estimator(model)
    schema = estimator.joint_.schema

    def read(path: Path) -> tuple[Any, pd.DataFrame, pd.DataFrame]:
        with open_table(path, schema.inputs, reading.file_options()) as table:
            typed = table.whole(schema.readable(table.names), schema.expected_spellings)
            return table, typed.reindex(columns=schema.names), pd.concat(table.verbatim())

    (table, rows, written), others = read(data), read(baseline)[1] if baseline else None
    groups: dict[str, list[str]] = {}
    for name, members in map(_group, group or ()):
        groups.setdefault(name.strip(), []).extend(table.split([members]))
    if row is not None and row not in rows.index:
        raise InputError(
            f"{data} has no row {row}. Its rows are {rows.index[0]} to {rows.index[-1]}."
        )
    rows = rows if row is None else rows.loc[[row]]
    # Explain zero rows first, so that a faulty option is refused before the slow work.
    _one(explain(estimator, rows[:0], others, groups), of)
    with explained(data):
        found = _one(explain(estimator.set_params(verbose=True), rows, others, groups), of)
    added = found.add_suffix("_contribution").rename(columns={"base_contribution": "base"})
    added.insert(0, "prediction", found.sum(axis=1))
    kept = make_room(table.names, ["row", *added])
    cells = written.loc[rows.index].set_axis(kept, axis=1)
    whole = pd.concat([rows.index.to_series(name="row"), cells, added], axis=1)
    unchanged = kept if table.raw.separator else ()
    write_table([whole], output, unchanged, table.conventions.numbers_in_text)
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


def _group(text: str) -> tuple[str, str]:
    name, _, members = text.partition("=")
    if not (name and members):
        raise InputError(f"--group takes NAME=COLUMN,..., such as size=area,rooms, not {text!r}.")
    return name, members


def _one(found: "pd.DataFrame | dict[object, pd.DataFrame]", wanted: str | None) -> "pd.DataFrame":
    from sbnn.parsing.frames import loose

    if not isinstance(found, dict):
        if wanted:
            raise InputError("--of is for a model with several targets, or three or more classes.")
        return found
    for name, own in found.items():
        if wanted and loose(str(name)) == loose(wanted):
            return own
    raise InputError(f"Say which to explain with --of: {listed(found)}.")
