from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sbnn.cli.options import Coverage, Json, ModelIn, Reading, Seed
from sbnn.cli.output import print_json, print_table


def command(
    model: ModelIn,
    candidates: Annotated[
        Path, Argument(metavar="CANDIDATES", help="A table of settings that could be tried.")
    ],
    *,
    n: Annotated[int, Option("-n", help="How many rows to suggest.")] = 1,
    goal: Annotated[
        str,
        Option(
            metavar="max|min|learn", help="The highest target, the lowest, or to learn the most."
        ),
    ] = "max",
    pending: Annotated[
        Path | None, Option(metavar="FILE", help="Rows under way, which are not repeated.")
    ] = None,
    coverage: Coverage = 0.9,
    seed: Seed = 0,
    reading: Reading,
    as_json: Json = False,
) -> None:
    """Print the rows to try next.

    Each comes with its prediction, its interval, and its chance of beating the best row seen.
    """
    import pandas as pd

    from sbnn import load, suggest
    from sbnn.decisions.suggestions import chance_of_beating
    from sbnn.tables.labelled import renamed_frames
    from sbnn.tables.reading import Table, open_table

    estimator, goal, options = load(model), goal.lower(), reading.file_options()
    schema, target = estimator._fitted.schema, estimator._fitted.summary.target
    names, under_way = [column.name for column in schema.columns], None

    def typed(table: Table) -> pd.DataFrame:
        if next(table.verbatim(), None) is None:
            return pd.DataFrame()
        return pd.concat(renamed_frames(table, names, schema.expected_spellings)).reindex(
            columns=schema.names
        )

    if pending:
        with open_table(pending, names, options) as table:
            under_way = typed(table)
    with open_table(candidates, names, options) as table:
        offered = typed(table)
        positions = suggest(estimator, offered, n, goal, under_way, seed)
        chosen = offered.iloc[positions]
        shown = pd.concat(chunk[chunk.index.isin(chosen.index)] for chunk in table.verbatim()).loc[
            chosen.index
        ]
    lower, upper = estimator.predict_interval(chosen, coverage).T
    figures = pd.DataFrame({"mean": estimator.predict(chosen), "lower": lower, "upper": upper})
    figures["chance_of_best"] = chance_of_beating(estimator, chosen, goal)
    lines = zip(
        positions.tolist(),
        shown.fillna("").to_dict("records"),
        figures.to_dict("records"),
        strict=True,
    )
    if as_json:
        return print_json([{"position": at, "row": row, **own} for at, row, own in lines])
    best = "lowest" if goal == "min" else "highest"
    header = [
        "file row",
        *shown.columns,
        *(f"{target}_{name}" for name in ("mean", "lower", "upper")),
        f"chance of new {best}",
    ]
    return print_table(
        header,
        (
            [
                offered.index[at],
                *row.values(),
                *list(own.values())[:3],
                f"{own['chance_of_best']:.1%}",
            ]
            for at, row, own in lines
        ),
    )
