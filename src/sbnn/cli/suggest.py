from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sbnn.cli.options import Coverage, Json, ModelIn, Overwrite, Reading, Seed, option
from sbnn.cli.output import print_json, print_table
from sbnn.cli.replacing import is_untouched, protect, remember


def command(
    model: ModelIn,
    candidates: Annotated[Path, Argument(metavar="CANDIDATES", help="A table of settings to try.")],
    *,
    n: Annotated[int, Option("-n", help="How many rows to suggest.")] = 1,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Also write them, to fill in.")
    ] = None,
    overwrite: Overwrite = False,
    goal: str = option("Maximise the target, minimise it, or learn.", "max|min|learn", "max"),
    pending: Path | None = option("Rows under way, which are not repeated.", "FILE"),
    coverage: Coverage = 0.9,
    seed: Seed = 0,
    reading: Reading,
    as_json: Json = False,
) -> None:
    """Print the rows to try next.

    Each comes with its prediction, its interval, and its chance of beating the best row seen.
    """
    import pandas as pd

    from sbnn import suggest
    from sbnn.experiments.suggestions import chance_of_beating, notes_on
    from sbnn.loading import load_estimator
    from sbnn.parsing.frames import loose
    from sbnn.reading.table import Table, open_table
    from sbnn.reading.writing import check_output, write_table

    check_output(output)
    protect(output, is_untouched, [model, candidates, pending], overwrite)
    estimator, goal, options = load_estimator(model), goal.lower(), reading.file_options()
    schema, target = estimator.model_.schema, estimator.model_.summary.target
    names, under_way = list(schema.inputs), None

    def typed(table: Table) -> pd.DataFrame:
        if next(table.verbatim(), None) is None:
            return pd.DataFrame()
        rows = table.whole(schema.readable(table.names), schema.expected_spellings)
        return rows.reindex(columns=schema.names)

    if pending:
        with open_table(pending, names, options) as table:
            under_way = typed(table)
    with open_table(candidates, names, options) as table:
        offered = typed(table)
        positions = suggest(estimator, offered, n, goal, under_way, seed)
        chosen = offered.iloc[positions]
        shown = pd.concat(chunk[chunk.index.isin(chosen.index)] for chunk in table.verbatim())
    numbers = estimator.with_rows_.only.as_numbers()
    predictive = numbers.predictive(cells := schema.cells(chosen))
    lower, upper = numbers.interval(cells, predictive, coverage).T
    figures = pd.DataFrame({"mean": predictive.mean(), "lower": lower, "upper": upper})
    figures["chance_of_best"] = chance_of_beating(estimator, chosen, goal)
    figures["note"] = notes_on(numbers, schema.select(chosen))
    shown = shown.loc[chosen.index].reset_index(drop=True)
    if output:
        # The target is blank until it is measured, whatever the candidates had there.
        own = shown.drop(columns=[name for name in shown if loose(name) == loose(target)])
        added = figures.add_prefix(f"{target}_")
        sheet = own.assign(**{target: None}).assign(**added)
        write_table(sheet, output, numbers_in_text=table.conventions.numbers_in_text)
        remember(output)
    rows = (
        shown.astype(object)
        .map(lambda cell: "" if pd.isna(cell) is True else str(cell))
        .to_dict("records")
    )
    lines = zip(positions.tolist(), rows, figures.to_dict("records"), strict=True)
    if as_json:
        return print_json([{"position": at, "row": row, **own} for at, row, own in lines])
    best = "lowest" if goal == "min" else "highest"
    header = ["file row", *shown.columns, *figures.add_prefix(f"{target}_").columns[:3]]
    figures["chance_of_best"] = figures["chance_of_best"].map("{:.1%}".format)
    cells = zip(chosen.index, rows, figures.to_numpy().tolist(), strict=True)
    body = ([label, *row.values(), *own] for label, row, own in cells)
    return print_table([*header, f"chance of new {best}", "note"], body)
